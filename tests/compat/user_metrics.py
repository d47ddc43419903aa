"""Custom metrics of every kind, as users write them for torchmetrics. Each takes `(preds, target)`, both `[N]`."""

import torch
from torchmetrics import MeanMetric, Metric
from torchmetrics.aggregation import BaseAggregator
from torchmetrics.classification import BinaryConfusionMatrix, BinaryStatScores
from torchmetrics.regression.mse import MeanSquaredError
from torchmetrics.utilities.data import dim_zero_cat
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.wrappers.abstract import WrapperMetric


class Summed(Metric):
    is_differentiable = True
    higher_is_better = False

    def __init__(self, power=1, persistent=False, **kwargs):
        super().__init__(**kwargs)
        self.power = power
        self.add_state("errors", default=torch.tensor(0.0), dist_reduce_fx="sum", persistent=persistent)
        self.add_state("total", default=torch.tensor(0), dist_reduce_fx="sum", persistent=persistent)

    def update(self, preds, target):
        self.errors += ((preds - target).abs() ** self.power).sum()
        self.total += target.numel()

    def compute(self):
        return self.errors / self.total


class SummedOnce(Summed):
    full_state_update = False


class SummedTwice(Summed):
    full_state_update = True


class Extended(SummedOnce):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("signed", torch.zeros(1), "sum")

    def update(self, preds, target):
        super().update(preds, target)
        self.signed += (preds - target).sum()

    def compute(self):
        return {"error": super().compute(), "bias": self.signed / self.total, "steps": self.update_count}


class Averaged(Metric):
    full_state_update = False

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("last", torch.tensor(0.0), dist_reduce_fx="mean")

    def update(self, preds, target):
        self.last = preds.mean()

    def compute(self):
        return self.last


class Range(Metric):
    full_state_update = False

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("low", torch.full((2,), torch.inf), dist_reduce_fx="min")
        self.add_state("high", torch.full((2,), -torch.inf), dist_reduce_fx="max")

    def update(self, preds, target):
        both = torch.stack([preds, target], 1)
        self.low, self.high = self.low.minimum(both.amin(0)), self.high.maximum(both.amax(0))

    def compute(self):
        return self.high - self.low


class Median(Metric):
    def __init__(self, persistent=False, **kwargs):
        super().__init__(**kwargs)
        self.add_state("errors", default=[], dist_reduce_fx="cat", persistent=persistent)

    def update(self, preds, target):
        self.errors.append(preds - target)

    def compute(self):
        errors = dim_zero_cat(self.errors)
        return errors.median(), errors


class MedianOnce(Median):
    full_state_update = False


class Batches(Metric):
    full_state_update = False

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("batches", default=[], dist_reduce_fx=None)

    def update(self, preds, target):
        self.batches.append(preds)

    def compute(self):
        return torch.stack([batch.max() for batch in self.batches])


class ByRank(Metric):
    full_state_update = True

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("smoothed", torch.zeros(1), dist_reduce_fx=None)

    def update(self, preds, target):
        self.smoothed = 0.9 * self.smoothed + 0.1 * preds.mean()

    def compute(self):
        return self.smoothed


def log_sum(stacked):
    return stacked.logsumexp(0)


class LogSum(Metric):
    full_state_update = False

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("total", torch.tensor(-torch.inf), dist_reduce_fx=log_sum)

    def update(self, preds, target):
        self.total = self.total.logaddexp(preds.logsumexp(0))

    def compute(self):
        return self.total


class OwnForward(SummedOnce):
    def forward(self, preds, target):
        return 100 * super().forward(preds.clamp(max=0.5), target)


class OwnReset(Summed):
    def reset(self):
        super().reset()
        self.errors = torch.ones((), device=self.device)


class OwnSync(Summed):
    def _sync_dist(self, dist_sync_fn=gather_all_tensors, process_group=None):
        super()._sync_dist(dist_sync_fn, process_group)
        self.errors = self.errors + len(self._reductions)


class Doubling:
    def update(self, preds, target):
        super().update(2 * preds, target)


class WithMixin(Doubling, Summed):
    pass


class Squares(BaseAggregator):
    def __init__(self, **kwargs):
        super().__init__("sum", torch.tensor(0.0), "ignore", **kwargs)

    def update(self, preds, target):
        value, weight = self._cast_and_nan_check_input(preds, target)
        self.value += (weight * value.square()).sum()


class Youden(BinaryStatScores):
    def compute(self):
        tp, fp, tn, fn = self._final_state()
        return (tp / (tp + fn) - fp / (fp + tn) + 0 * self.tp).squeeze()


class Agreement(BinaryConfusionMatrix):
    def compute(self):
        return self.confmat.diag().sum() / self.confmat.sum()


class Relative(MeanSquaredError):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.add_state("squares", torch.tensor(0.0), "sum")

    def update(self, preds, target):
        super().update(preds, target)
        self.squares += target.square().sum()

    def compute(self):
        return self.sum_squared_error / self.squares + super().compute() / self.total


class OfResiduals(WrapperMetric):
    def __init__(self, **kwargs):
        super().__init__()
        self.mean = MeanMetric(**kwargs)

    def update(self, preds, target):
        self.mean.update(preds - target)

    def forward(self, preds, target):
        self._forward_cache = self.mean(preds - target)
        return self._forward_cache

    def compute(self):
        return self.mean.compute()

    def reset(self):
        self.mean.reset()


KINDS = [
    *(Summed, SummedOnce, SummedTwice, Extended, Averaged, Range, Median, MedianOnce, Batches, ByRank, LogSum),
    *(OwnForward, OwnReset, OwnSync, WithMixin, Squares, Youden, Agreement, Relative, OfResiduals),
]
NAMES = [kind.__name__ for kind in KINDS]


def batches(count, seed=0):
    """Of uneven sizes, each with both classes."""
    generator = torch.Generator().manual_seed(seed)
    sizes = [4 + 3 * (seed + index) for index in range(count)]
    return [(torch.rand(size, generator=generator), (torch.arange(size) % 2).float()) for size in sizes]
