"""What only a GPU can show: how near a large batch comes to the card's bandwidth, and whether each twin wins.

On the CPU these are rehearsals with smaller batches, in which the compiled loops stand for Triton's twins.
"""

import os
import re
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import torch

import torchmetrics_lite as tml
from benchmarks.detection_boxes import THRESHOLD, candidates
from benchmarks.harness import assert_agree, timed, workload
from torchmetrics_lite.kernels import dispatch

BEYOND_CACHES = 2**28  # bytes that an epoch reads, from distinct batches
HALF = torch.bfloat16


def scores(rows, classes, *rest, dtype=torch.float32):
    return lambda n, device: (
        torch.randn(n(rows), classes, *rest, dtype=dtype, device=device),
        torch.randint(classes, (n(rows), *rest), device=device),
    )


def flags(rows, *rest):
    return lambda n, device: (
        torch.rand(n(rows), *rest, device=device),
        torch.randint(2, (n(rows), *rest), device=device),
    )


def reals(rows, *rest, dtype=torch.float32, sides=2):
    return lambda n, device: torch.rand(sides, n(rows), *rest, dtype=dtype, device=device).unbind()


def tokens(n, device):
    return tuple(side[None] for side in scores(8 * 2048, 128_000, dtype=HALF)(n, device))


def maps(n, device):
    return scores(2, 19, n(512), 512)(int, device)


def multiclass(cls, classes, **options):
    return partial(cls, task="multiclass", num_classes=classes, **options)


LARGE = {
    "accuracy, 16,384 x 128,000 bf16": (multiclass(tml.Accuracy, 128_000), scores(16_384, 128_000, dtype=HALF)),
    "top-5, the same": (multiclass(tml.Accuracy, 128_000, top_k=5), scores(16_384, 128_000, dtype=HALF)),
    "perplexity, the same": (tml.Perplexity, tokens),
    "MSE, 64 x 3 x 512 x 512 bf16": (tml.MeanSquaredError, reals(64 * 3 * 512, 512, dtype=HALF)),
    "R2, 32 M": (tml.R2Score, reals(2**25)),
    "Pearson, 32 M": (tml.PearsonCorrCoef, reals(2**25)),
    "mean, 64 M": (tml.MeanMetric, reals(2**26, sides=1)),
    "Dice, 2 x 19 x 512 x 512": (partial(tml.segmentation.DiceScore, 19), maps),
    "mIoU, the same": (multiclass(tml.JaccardIndex, 19), maps),
    "multilabel F1, 1 M x 20": (partial(tml.F1Score, "multilabel", num_labels=20), flags(2**20, 20)),
    "binned AUROC, 22,000 x 1000": (multiclass(tml.AUROC, 1000, thresholds=200), scores(22_000, 1000)),
    "binned binary AUROC, 16 M": (partial(tml.AUROC, "binary", thresholds=200), flags(2**24)),
    "calibration, 22,000 x 1000": (multiclass(tml.CalibrationError, 1000), scores(22_000, 1000)),
}
SMALL = {
    "accuracy, 256 x 1000": (multiclass(tml.Accuracy, 1000), scores(256, 1000)),
    "top-5, the same": (multiclass(tml.Accuracy, 1000, top_k=5), scores(256, 1000)),
    "binary F1, 256": (partial(tml.F1Score, "binary"), flags(256)),
    "binned binary AUROC, 256": (partial(tml.AUROC, "binary", thresholds=200), flags(256)),
    "calibration, 256 x 1000": (multiclass(tml.CalibrationError, 1000), scores(256, 1000)),
    "MSE, 256": (tml.MeanSquaredError, reals(256)),
    "R2, 256": (tml.R2Score, reals(256)),
    "mean, 256": (tml.MeanMetric, reals(256, sides=1)),
}


def shrunk(device):
    return int if device.type == "cuda" else lambda size: max(size // 512, 2)


def large_batches(draw, device):
    batches = [draw(shrunk(device), device)]
    size = sum(tensor.nbytes for tensor in batches[0])
    more = BEYOND_CACHES // size if device.type == "cuda" else 1
    return batches + [draw(shrunk(device), device) for _ in range(more)], size


def least_seconds(job, device, rounds=3):
    """And the result, of a first run that is not timed."""
    result = job()
    return min(timed(job, device)[0] for _ in range(rounds)), result


def steps(metric, batches, step="update"):
    """Gives what computes the value, so that this is not timed."""
    feed = getattr(metric, step)
    for batch in batches:
        feed(*batch)
    return metric.compute


def announce(device):
    if device.type != "cuda":
        print("  A rehearsal: each size is a 512th of that named.")


@workload("gpu-bandwidth")
def bandwidth(device):
    """The rate at which `update` reads a large batch, beside that at which a copy reads and writes. Goal: 70%."""
    announce(device)
    source, destination = torch.zeros(2, shrunk(device)(2**30), dtype=torch.uint8, device=device)
    copy = 10 * 2 * source.nbytes / least_seconds(lambda: [destination.copy_(source) for _ in range(10)], device)[0]
    print(f"  {'a copy':<36}{copy / 1e9:>22.0f} GB/s")
    for name, (make, draw) in LARGE.items():
        batches, size = large_batches(draw, device)
        seconds = least_seconds(partial(steps, make().to(device), batches * 3), device)[0] / (3 * len(batches))
        share = size / seconds / copy
        verdict = "" if device.type != "cuda" else "met" if share >= 0.7 else "MISSED"
        print(f"  {name:<36}{seconds * 1e3:>11.3f} ms{size / seconds / 1e9:>8.0f} GB/s{share:>6.0%} {verdict}")


def jobs_with_twins(device):
    """Each job's name, and what makes it anew."""

    def of_metric(make, batches, step):
        return lambda: partial(steps, make().to(device), batches, step)

    for name, (make, draw) in LARGE.items():
        yield f"updates of {name}", of_metric(make, large_batches(draw, device)[0] * 3, "update")
    for name, (make, draw) in SMALL.items():
        batches = [draw(int, device)] * shrunk(device)(200)
        yield f"200 calls of {name}", of_metric(make, batches, "__call__")
    for count in (1000, 10_000):
        boxes = [tensor.to(device) for tensor in candidates(shrunk(device)(count), 80)]
        yield f"NMS of {count} boxes", lambda boxes=boxes: partial(tml.detection.batched_nms, *boxes, THRESHOLD)


@workload("gpu-twins")
def twins(device):
    """Each twin beside its definition, which TORCHMETRICS_LITE_BACKEND=torch runs. A twin that loses should go."""
    announce(device)
    sources = Path(dispatch.__file__).parent.rglob("*_triton.py")
    unused = {name for path in sources for name in re.findall(r"^def (\w+)_trials\(", path.read_text(), re.MULTILINE)}
    for name, make in jobs_with_twins(device):
        with mock.patch.object(dispatch, "_passed", set()) as passed:
            twin, ours = least_seconds(make(), device)
        with mock.patch.dict(os.environ, TORCHMETRICS_LITE_BACKEND="torch"):
            definition, expected = least_seconds(make(), device)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what is undefined for random data
            assert_agree(*(result() if callable(result) else result for result in (ours, expected)), 1e-6, name)
        used = sorted({variant[0].__name__ for variant in passed})
        unused -= {*used}
        verdict = f"{', '.join(used)} {'wins' if twin < definition else 'LOSES'}" if used else "no Triton"
        times = f"{twin * 1e3:>9.2f} ms, defined {definition * 1e3:>9.2f} ms"
        print(f"  {name:<46}{times}{definition / twin:>7.1f}x  {verdict}")
    print(f"  twins that none of these ran: {', '.join(sorted(unused)) or 'none'}")
