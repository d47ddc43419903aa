"""What a code base written for torchmetrics does, with nothing but the import changed."""

import torch

import torchmetrics_lite as tml
from benchmarks.classification import logits
from benchmarks.harness import Race, epoch, workload
from benchmarks.steps import STEPS, pairs


def squared_error(library):
    """A user's metric, on either library's base class."""

    class SquaredError(library.Metric):
        full_state_update = False

        def __init__(self):
            super().__init__()
            self.add_state("errors", torch.tensor(0.0), "sum")
            self.add_state("total", torch.tensor(0), "sum")

        def update(self, preds, target):
            self.errors += (preds - target).square().sum()
            self.total += target.numel()

        def compute(self):
            return self.errors / self.total

    return SquaredError()


def mixed(library):
    import torchmetrics

    members = [library.MeanSquaredError(), library.MeanAbsoluteError(), library.R2Score(), squared_error(library)]
    return library.MetricCollection([*members, torchmetrics.TweedieDevianceScore()])


def losses(device):
    return [(loss,) for loss in torch.rand(STEPS, device=device)]


def register(name, about, make, draw, steps=("update", "call"), tolerance=1e-5):
    for step in steps:

        def race(device, step=step):
            import torchmetrics

            batches, method = draw(device), "__call__" if step == "call" else step
            ours, theirs = (epoch(make(library).to(device), batches, method) for library in (tml, torchmetrics))
            return Race(ours, {"torchmetrics": theirs}, 1, tolerance)

        race.__doc__ = f"{about}; by `{step}`."
        workload(f"idiom-{name}-{step}")(race)


register("add-state", "A metric made with add_state; 1000 batches of 256", squared_error, pairs(STEPS, 256))
register("mixed", "Three of ours, that one and one of torchmetrics, as a collection", mixed, pairs(STEPS, 256))
register("running", "RunningMean over 100 of 1000 losses", lambda library: library.RunningMean(100), losses)
register(
    "outputs",
    "MultioutputWrapper of MAE; 200 batches of 256 x 8",
    lambda library: library.MultioutputWrapper(library.MeanAbsoluteError(), 8),
    pairs(200, 256, 8),
)
register(
    "bootstrap",
    "100 resamples of accuracy, which agree only as random draws do; 20 batches of 256 x 1000 logits",
    lambda library: library.BootStrapper(library.Accuracy("multiclass", num_classes=1000), 100),
    lambda device: logits(20, 256, 1000, device),
    ["update"],
    tolerance=0.01,
)


@workload("idiom-running-read")
def running_read(device):
    """RunningMean over 100 of 200 losses, updated and computed at each step, as for a progress bar."""
    import torchmetrics

    batches = losses(device)[:200]

    def job(metric):
        def run():
            metric.reset()
            return [metric.update(*batch) or metric.compute() for batch in batches]

        return run

    ours, theirs = (job(library.RunningMean(100).to(device)) for library in (tml, torchmetrics))
    return Race(ours, {"torchmetrics": theirs}, 1, 1e-5)
