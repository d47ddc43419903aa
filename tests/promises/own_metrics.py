"""Metrics as users write them. Saved pickles name this module, its classes and their attributes: keep them all."""

import torch

import torchmetrics_lite as tml


class Spread(tml.Statistic):
    """It has every kind of field that a user is offered."""

    scale: float

    def fields(self):
        extremes = {"least": tml.Min(), "greatest": tml.Max()}
        stored = {"moments": tml.Moments(1), "rows": tml.Rows(dtype=torch.float64)}
        return {"total": tml.Sum(), **extremes, **stored, "negative": tml.Fault("{count} values are negative.")}

    def measure(self, values):
        values = self.scale * torch.as_tensor(values, dtype=torch.float64)
        extremes = {"least": values.min(), "greatest": values.max()}
        stored = {"moments": tml.Moments.of(values[:, None]), "rows": values}
        return {"total": values.sum(), **extremes, **stored, "negative": tml.Fault.of(values < 0, values)}


class Summary(tml.Metric):
    def __init__(self, scale):
        super().__init__(Spread(scale))

    def formula(self, statistic):
        plain = {name: statistic[name] for name in ("total", "least", "greatest", "rows")}
        return {**plain, "squared deviations": statistic["moments"][3, 0]}


class Added(tml.Metric):
    full_state_update = False

    def __init__(self):
        super().__init__()
        self.add_state("total", torch.tensor(0.0), "sum", persistent=True)
        self.add_state("seen", [], "cat", persistent=True)

    def update(self, values):
        self.total += sum(values)
        self.seen.append(torch.tensor(values))

    def compute(self):
        return {"total": self.total, "seen": torch.cat(self.seen)}


class Doubled(tml.wrappers.WrapperMetric):
    def __init__(self, metric):
        super().__init__()
        self.metric = metric

    def update(self, values):
        self.metric.update([2 * value for value in values])

    def compute(self):
        return self.metric.compute()
