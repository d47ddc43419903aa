"""Our side of the metric workloads alone: against the floor, and at ten times as many batches."""

import compileall
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import torch

import torchmetrics_lite as tml
from benchmarks import classification, curves
from benchmarks.harness import epoch, peak_bytes, timed, workload


def read_once(batches):
    """The least that any metric must do."""
    if batches[0][0].is_cpu:
        arrays = [tensor.numpy() for batch in batches for tensor in batch]
        return lambda: [array.max() for array in arrays]
    return lambda: [tensor.max() for batch in batches for tensor in batch]


def sort_once(batches):
    """The least that an exact curve must do."""
    scores = torch.cat([scores for scores, _ in batches]).movedim(0, -1).contiguous()
    return (lambda: np.sort(scores.numpy())) if scores.is_cpu else scores.sort


def jobs(times, device):
    """(name, metric, batches, floor), built one at a time."""
    five, logits, binary = classification.five_metrics, classification.logits, curves.binary_batches
    yield "collection-small", five(tml, 10), logits(1000 * times, 64, 10, device), read_once
    yield "collection-wide", five(tml, 1000), logits(200, 256, 1000, device) * times, read_once
    matrix = tml.ConfusionMatrix("multiclass", num_classes=21, ignore_index=255)
    yield "segmentation", matrix, list(classification.label_maps(10, 21, device)) * times, read_once
    yield "auroc-exact", tml.AUROC("binary"), binary(10_000_000 * times, 100 * times, device), sort_once
    probabilities = [(scores.softmax(1), target) for scores, target in logits(100 * times, 500, 200, device)]
    yield "auroc-multiclass", tml.AUROC("multiclass", num_classes=200), probabilities, sort_once
    yield "auroc-binned", curves.binned_areas(tml), binary(1_000_000 * times, 100 * times, device), read_once
    yield "regression", curves.four_errors(tml), curves.regression_batches(1000 * times, device), read_once


@workload("growth")
def growth(device):
    """Time, the floor (reading the input once, or one sort) and peak memory, at 1 and at 10 times the size."""
    for times in (1, 10):
        for name, metric, batches, floor in jobs(times, device):
            job, bare = epoch(metric, batches), floor(batches)
            ours, least = (sorted(timed(run, device)[0] for _ in range(3))[1] for run in (job, bare))
            metric.reset()
            peak = peak_bytes(job, device)
            memory = "" if peak is None else f"   peak +{peak / 1e6:.1f} MB"
            print(f"  {name:<20}{times:>3}x {ours * 1e3:>9.1f} ms   floor {least * 1e3:>8.1f} ms{memory}", flush=True)


@workload("auroc-store")
def auroc_store(device):
    """Bytes held for each float32 sample by exact binary curves; 10 million in batches of 256. Goal: at most 6."""
    batches = curves.binary_batches(10_000_000, 10_000_000 // 256, device)
    metrics = tml.MetricCollection([getattr(tml, name)("binary") for name in ("AUROC", "AveragePrecision", "ROC")])
    metrics.update(*batches[0])
    peak = peak_bytes(lambda: any(metrics.update(*batch) for batch in batches), device)
    print("  not measurable here" if peak is None else f"  ours: {peak / 1e7:.2f} bytes a sample")


@workload("training-step")
def training_step(device):
    """What five counting metrics add to a training step of ResNet-18 on 64 images of 32 x 32, with 100 classes."""
    import torchmetrics
    import torchvision

    model = torchvision.models.resnet18(num_classes=100).to(device)
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    images, target = torch.randn(64, 3, 32, 32, device=device), torch.randint(100, (64,), device=device)

    def steps(update):
        for _ in range(3 if device.type == "cpu" else 100):
            optimiser.zero_grad()
            logits = model(images)
            torch.nn.functional.cross_entropy(logits, target).backward()
            optimiser.step()
            update(logits, target)

    updates = {"no metrics": lambda *_: None}
    updates.update(
        {lib.__name__: classification.five_metrics(lib, 100).to(device).update for lib in (tml, torchmetrics)}
    )
    rounds = [{name: timed(lambda u=update: steps(u), device)[0] for name, update in updates.items()} for _ in range(6)]
    medians = {name: sorted(times[name] for times in rounds[1:])[2] for name in updates}
    for name, seconds in medians.items():
        print(f"  {name:<40}{seconds * 1e3:>11.2f} ms {seconds / medians['no metrics'] - 1:>+8.1%}")


@workload("import")
def import_time(device):
    """What importing each package adds to `import torch`, in a new process. Goal: under 0.2 s."""
    for package in ("torchmetrics_lite", "profiler"):
        compileall.compile_dir(find_spec(package).submodule_search_locations[0], quiet=1)  # as pip does
        program = (
            f"import time, torch; start = time.perf_counter(); import {package}; print(time.perf_counter() - start)"
        )
        seconds = sorted(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(7))[3]
        print(f"  {package:<40}{seconds * 1e3:>11.2f} ms")
