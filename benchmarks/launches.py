"""What an accelerator would be asked to do: launches, host waits and bytes. These are counts, and need no GPU."""

import os
import warnings
from contextlib import nullcontext
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import torchmetrics_lite as tml
from benchmarks.classification import five_metrics
from benchmarks.detection_boxes import THRESHOLD, candidates
from benchmarks.harness import workload
from tests.accelerator.meter import Meter
from tests.accelerator.stand_in import StandIn

STEPS = 256
WIDE = {"task": "multiclass", "num_classes": 1000}


def scored(shape, classes=2, labels=None):
    """Builds a batch of scores and labels on a device."""
    return lambda device: (torch.rand(shape, device=device), torch.randint(classes, labels or shape, device=device))


def real(*shape, dtype=torch.float32):
    return lambda device: tuple(torch.rand(shape, dtype=dtype, device=device) for _ in range(2))


def loss(device):
    return (torch.rand((), device=device),)


LOGITS = scored((256, 1000), 1000, (256,))
# The metric from a library, its batch, and the most launches for `update` and for a call.
SMALL = {
    "accuracy, 256 x 1000": (lambda lib: lib.Accuracy(**WIDE), LOGITS, 4, 18),
    "top-5 accuracy": (lambda lib: lib.Accuracy(**WIDE, top_k=5), LOGITS, 10, 27),
    "five counting metrics": (lambda lib: five_metrics(lib, 1000), LOGITS, 4, 79),
    "binary F1, 256": (lambda lib: lib.F1Score("binary"), scored((256,)), 4, 26),
    "multilabel F1, 256 x 20": (lambda lib: lib.classification.MultilabelF1Score(20), scored((256, 20)), 4, 26),
    "exact AUROC": (lambda lib: lib.AUROC("binary"), scored((256,)), 4, 41),
    "binned AUROC": (lambda lib: lib.AUROC("binary", thresholds=200), scored((256,)), 4, 40),
    "MSE": (lambda lib: lib.MeanSquaredError(), real(256), 4, 13),
    "R2": (lambda lib: lib.R2Score(), real(256), 4, 71),
    "MCC, 256 x 1000": (lambda lib: lib.MatthewsCorrCoef(**WIDE), LOGITS, 4, 47),
    "calibration, 256 x 1000": (lambda lib: lib.CalibrationError(**WIDE), LOGITS, 4, 70),
    "Pearson": (lambda lib: lib.PearsonCorrCoef(), real(256), 4, 60),
    "MeanMetric of a loss": (lambda lib: lib.MeanMetric(), loss, 4, 18),
}


def verdict(met):
    return "met" if met else "MISSED"


def steps_of_ours(make, draw, step):
    """The meter of all steps of a new metric, with the last flush."""
    with FakeTensorMode():
        metric, batch = make(tml), draw("cuda")
        with Meter() as meter:
            for _ in range(STEPS):
                getattr(metric, step)(*batch)
            for member in metric.values() if isinstance(metric, tml.MetricCollection) else [metric]:
                member._tally._catch_up()
    return meter


def step_of_theirs(make, draw, step):
    """torchmetrics reads values back, so it is counted on the CPU. Its checks are off, which spares it some."""
    import torchmetrics

    metric, batch = make(torchmetrics), draw("cpu")
    for module in metric.modules():
        module.validate_args = False
    metric.update(*batch)
    with Meter(cpu=True) as meter, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        getattr(metric, step)(*batch)
    return meter


@workload("launches")
def launches(device):
    """Operators that launch a kernel, and host waits: a mean over 256 steps on fake CUDA tensors, flushes included."""
    for name, (make, draw, *budgets) in SMALL.items():
        for step, budget in zip(("update", "forward"), budgets, strict=True):
            ours, theirs = steps_of_ours(make, draw, step), step_of_theirs(make, draw, step)
            mean = ours.launches / STEPS
            print(
                f"  {name:<26}{step:<9}{mean:>6.1f} launches {len(ours.waits)} waits"
                f"   torchmetrics {theirs.launches:>4} launches {len(theirs.waits):>2} waits"
                f"   goal {budget:>2} {verdict(mean <= budget and not ours.waits)}"
            )


def tokens(dtype, classes_at=1):
    def draw(device):
        logits = torch.empty(8, 2048, 128_000, dtype=dtype, device=device)
        return logits.movedim(-1, classes_at), torch.zeros(8, 2048, dtype=torch.int64, device=device)

    return draw


VOCABULARY = {"task": "multiclass", "num_classes": 128_000, "ignore_index": -100}
# The metric, its batch, and whether the goals for launches and bytes written hold. That for temporaries always does.
LARGE = {
    "MSE, 2 x 3 x 512 x 512": (tml.MeanSquaredError, real(2, 3, 512, 512), True),
    "mIoU, 2 x 19 x 512 x 512": (
        lambda: tml.JaccardIndex("multiclass", num_classes=19, ignore_index=255),
        scored((2, 19, 512, 512), 19, (2, 512, 512)),
        True,
    ),
    "accuracy, 8 x 2048 x 128,000": (lambda: tml.Accuracy(**VOCABULARY), tokens(torch.bfloat16), True),
    "top-5, 8 x 2048 x 128,000": (lambda: tml.Accuracy(**VOCABULARY, top_k=5), tokens(torch.bfloat16), False),
    "perplexity, 8 x 2048 x 128,000": (lambda: tml.Perplexity(-100), tokens(torch.bfloat16, -1), False),
    "Dice, 2 x 19 x 512 x 512": (
        lambda: tml.segmentation.DiceScore(19, ignore_index=255),
        scored((2, 19, 512, 512), 19, (2, 512, 512)),
        False,
    ),
    "MSE, 64 x 3 x 512 x 512 bf16": (tml.MeanSquaredError, real(64, 3, 512, 512, dtype=torch.bfloat16), False),
    "binned AUROC, 22,000 x 1000": (
        lambda: tml.AUROC(**WIDE, thresholds=200),
        scored((22_000, 1000), 1000, (22_000,)),
        False,
    ),
}


@workload("launches-large")
def launches_large(device):
    """One update of a large batch on fake CUDA tensors. Goals: 20 launches, 4x the input written, 512 MB held."""
    for name, (make, draw, lean) in LARGE.items():
        with FakeTensorMode():
            metric, batch = make(), draw("cuda")
            metric.update(*batch)
            with Meter() as meter:
                metric.update(*batch)
        written = meter.written / sum(tensor.numel() * tensor.element_size() for tensor in batch)
        met = meter.peak < 512e6 and not meter.waits and (not lean or (meter.launches <= 20 and written <= 4))
        print(
            f"  {name:<32}{meter.launches:>6} launches {len(meter.waits)} waits {written:>6.2f}x the input written"
            f"{meter.peak / 1e6:>7.0f} MB of temporaries   {verdict(met)}{'' if lean else ' (temporaries alone)'}"
        )


def count_with_values(name, job, most_launches, most_waits):
    """Count `job(device)` on the stand-in accelerator, and in tensor operations on the CPU."""
    for place, context in (("accelerator", StandIn()), ("CPU", nullcontext())):
        with mock.patch.dict(os.environ, TORCHMETRICS_LITE_BACKEND="torch"), context as accelerator:
            torch.manual_seed(0)
            run = job("cpu" if accelerator is None else accelerator.device)
            with Meter(cpu=accelerator is None) as meter:
                run()
        met = meter.launches <= most_launches and len(meter.waits) <= most_waits
        print(
            f"  {name:<40}{place:<12}{meter.launches:>5} launches {len(meter.waits)} waits"
            f"   goal {most_launches} and {most_waits} {verdict(met)}"
        )


@workload("launches-compute")
def launches_compute(device):
    """Launches and waits where the work depends on values: exact AUROC's compute, and class-wise NMS."""

    def auroc(samples):
        def job(place):
            metric = tml.AUROC(**WIDE)
            for _ in range(samples // 1000):
                metric.update(torch.randn(1000, 1000).to(place), torch.randint(1000, (1000,)).to(place))
            return metric.compute

        return job

    def nms(classes):
        def job(place):
            inputs = [tensor.to(place) for tensor in candidates(2000, classes)]
            return lambda: tml.detection.batched_nms(*inputs, THRESHOLD)

        return job

    for samples in (5000, 50_000):
        count_with_values(f"exact AUROC, {samples} x 1000 logits", auroc(samples), 150, 3)
    for classes in (80, 20):
        count_with_values(f"NMS of 2000 boxes, {classes} classes", nms(classes), 60, 3)
