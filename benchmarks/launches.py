"""What an accelerator would be asked to do: launches, host waits and bytes. These are counts, and need no GPU."""

import os
import warnings
from contextlib import nullcontext
from importlib.util import find_spec
from unittest import mock

import torch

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


LOGITS, PIXELS = scored((256, 1000), 1000, (256,)), scored((2, 19, 512, 512), 19, (2, 512, 512))
# The metric from a library, its batch, and the most launches for `update` and for a call.
SMALL = {
    "accuracy, 256 x 1000": (lambda lib: lib.Accuracy(**WIDE), LOGITS, 3, 6),
    "top-5 accuracy": (lambda lib: lib.Accuracy(**WIDE, top_k=5), LOGITS, 3, 6),
    "macro F1, 256 x 1000": (lambda lib: lib.F1Score(**WIDE, average="macro"), LOGITS, 3, 12),
    "five counting metrics": (lambda lib: five_metrics(lib, 1000), LOGITS, 3, 20),
    "binary F1, 256": (lambda lib: lib.F1Score("binary"), scored((256,)), 3, 12),
    "multilabel F1, 256 x 20": (lambda lib: lib.classification.MultilabelF1Score(20), scored((256, 20)), 3, 12),
    "exact AUROC": (lambda lib: lib.AUROC("binary"), scored((256,)), 3, 41),
    "binned AUROC": (lambda lib: lib.AUROC("binary", thresholds=200), scored((256,)), 3, 40),
    "MSE": (lambda lib: lib.MeanSquaredError(), real(256), 3, 6),
    "R2": (lambda lib: lib.R2Score(), real(256), 3, 15),
    "MCC, 256 x 1000": (lambda lib: lib.MatthewsCorrCoef(**WIDE), LOGITS, 3, 32),
    "calibration, 256 x 1000": (lambda lib: lib.CalibrationError(**WIDE), LOGITS, 6, 15),
    "Pearson": (lambda lib: lib.PearsonCorrCoef(), real(256), 3, 13),
    "MeanMetric of a loss": (lambda lib: lib.MeanMetric(), loss, 2, 6),
}


def verdict(met):
    return "met" if met else "MISSED"


def counting(triton):
    """A context in which Triton's twins are launched but not run, if they are wanted and Triton is installed."""
    if not (triton and find_spec("triton")):
        return nullcontext()
    from tests.triton_kernels.harness import Launches

    return Launches(dry=True)


def steps_of_ours(make, draw, step, triton=True, steps=STEPS):
    """The meter of all steps of a new metric, with the last flush. Meta tensors take an accelerator's way."""
    metric, batch = make(tml), draw("meta")
    with counting(triton), Meter() as meter:
        for _ in range(steps):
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
    """Operators that launch a kernel, and host waits: a mean over 256 steps, flushes included."""
    for name, (make, draw, *budgets) in SMALL.items():
        for step, budget in zip(("update", "forward"), budgets, strict=True):
            ours, theirs = steps_of_ours(make, draw, step), step_of_theirs(make, draw, step)
            mean, plain = ours.launches / STEPS, steps_of_ours(make, draw, step, triton=False).launches / STEPS
            print(
                f"  {name:<26}{step:<9}{mean:>6.1f} launches {len(ours.waits)} waits   without Triton {plain:>5.1f}"
                f"   torchmetrics {theirs.launches:>4} launches {len(theirs.waits):>2} waits"
                f"   goal {budget:>2} {verdict(mean <= budget and not ours.waits)}"
            )


def tokens(dtype, classes_at=1):
    def draw(device):
        logits = torch.empty(8, 2048, 128_000, dtype=dtype, device=device)
        return logits.movedim(-1, classes_at), torch.zeros(8, 2048, dtype=torch.int64, device=device)

    return draw


VOCABULARY = {"task": "multiclass", "num_classes": 128_000, "ignore_index": -100}
# The metric, its batch, and the most launches for an update.
LARGE = {
    "MSE, 2 x 3 x 512 x 512": (tml.MeanSquaredError, real(2, 3, 512, 512), 8),
    "MSE, 64 x 3 x 512 x 512 bf16": (tml.MeanSquaredError, real(64, 3, 512, 512, dtype=torch.bfloat16), 8),
    "mIoU, 2 x 19 x 512 x 512": (lambda: tml.JaccardIndex("multiclass", num_classes=19, ignore_index=255), PIXELS, 8),
    "Dice, 2 x 19 x 512 x 512": (lambda: tml.segmentation.DiceScore(19, ignore_index=255), PIXELS, 8),
    "binary F1, 16 x 512 x 512": (lambda: tml.F1Score("binary"), scored((16, 512, 512)), 8),
    "accuracy, 8 x 2048 x 128,000": (lambda: tml.Accuracy(**VOCABULARY), tokens(torch.bfloat16), 6),
    "top-5, 8 x 2048 x 128,000": (lambda: tml.Accuracy(**VOCABULARY, top_k=5), tokens(torch.bfloat16), 6),
    "perplexity, 8 x 2048 x 128,000": (lambda: tml.Perplexity(-100), tokens(torch.bfloat16, -1), 6),
    "binned AUROC, 22,000 x 1000": (
        lambda: tml.AUROC(**WIDE, thresholds=200),
        scored((22_000, 1000), 1000, (22_000,)),
        8,
    ),
}


def large_update(make, draw, triton=True):
    """The meter of a second update, and the bytes that it writes, as a share of the batch's."""
    metric, batch = make(), draw("meta")
    with counting(triton):
        metric.update(*batch)
        with Meter() as meter:
            metric.update(*batch)
    written = meter.written + (meter.blank if triton else 0)
    return meter, written / sum(tensor.nbytes for tensor in batch)


@workload("launches-large")
def launches_large(device):
    """One update of a large batch. Beside the launches, the goals are no wait and a tenth of the input written."""
    for name, (make, draw, budget) in LARGE.items():
        (meter, written), (plain, plain_written) = (large_update(make, draw, triton) for triton in (True, False))
        print(
            f"  {name:<32}{meter.launches:>3} launches {len(meter.waits)} waits {written:>6.3f}x the input written"
            f"   without Triton {plain.launches:>4} launches {plain_written:>5.1f}x {plain.peak / 1e6:>4.0f} MB held"
            f"   goal {budget} {verdict(meter.launches <= budget and written < 0.1 and not meter.waits)}"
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
