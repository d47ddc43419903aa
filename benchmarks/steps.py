"""One metric alone in a training loop, updated or called at every step."""

import gc
import os
import re
import statistics
import time
import warnings
from functools import partial
from importlib import import_module

import torch

import torchmetrics_lite as tml
from benchmarks.classification import logits
from benchmarks.curves import binary_batches
from benchmarks.harness import Race, assert_agree, epoch, run_race, workload
from benchmarks.peers import Torcheval, torchmetrics_jobs
from tests.detection.reference import random_scene
from tests.detection.shapes import mask_scene
from tests.laws.table import all_rows
from torchmetrics_lite.core.results import map_tensors

STEPS = 1000


def register_step(name, about, make, torcheval, draw, goal):
    """`torcheval` names that library's class. Of the others, only classification has checks to turn off."""
    for suffix, step, verb in (("update", "update", "updated"), ("call", "__call__", "called")):

        def race(device, step=step):
            import torchmetrics

            batches = draw(device)
            if hasattr(make(torchmetrics), "validate_args"):
                peers = torchmetrics_jobs(make, batches, step)
            else:
                peers = {"torchmetrics": epoch(make(torchmetrics).to(device), batches, step)}
            flat = [[tensor.flatten() if tensor.ndim > 2 else tensor for tensor in batch] for batch in batches]
            peers["torcheval"] = epoch(Torcheval(torcheval, device), flat, step)
            least = goal if device.type == "cpu" else 5 if step == "update" else 3
            return Race(epoch(make(tml).to(device), batches, step), peers, least, 1e-5)

        race.__doc__ = f"{about}, {verb} at each step."
        workload(f"step-{name}-{suffix}")(race)


def pairs(steps, *shape):
    return lambda device: [tuple(torch.randn(2, *shape, device=device)) for _ in range(steps)]


register_step(
    "accuracy",
    "Accuracy; 1000 batches of 64 x 10 logits",
    lambda library, **options: library.Accuracy("multiclass", num_classes=10, **options),
    "MulticlassAccuracy",
    partial(logits, STEPS, 64, 10),
    4,
)
register_step(
    "f1",
    "Binary F1; 1000 batches of 256",
    lambda library, **options: library.F1Score("binary", **options),
    "BinaryF1Score",
    partial(binary_batches, 256 * STEPS, STEPS),
    4,
)
register_step(
    "mse",
    "MSE; 1000 batches of 256",
    lambda library: library.MeanSquaredError(),
    "MeanSquaredError",
    pairs(STEPS, 256),
    4,
)
register_step(
    "mean",
    "MeanMetric; 1000 losses",
    lambda library: library.MeanMetric(),
    "Mean",
    lambda device: [(loss,) for loss in torch.rand(STEPS, device=device)],
    4,
)
register_step(
    "mean-samples",
    "MeanMetric; 1000 batches of 64 losses",
    lambda library: library.MeanMetric(),
    "Mean",
    lambda device: [(losses,) for losses in torch.rand(STEPS, 64, device=device)],
    4,
)
register_step(
    "mse-images",
    "MSE; 10 batches of 8 x 3 x 512 x 512",
    lambda library: library.MeanSquaredError(),
    "MeanSquaredError",
    pairs(10, 8, 3, 512, 512),
    1.5,
)


@workload("step-accuracy-swept")
def swept(device):
    """Accuracy; 200 batches of 64 x 10 logits, with 128 MB written between the steps, as a model sweeps the caches."""
    import torchmetrics

    task, batches, memory = {"task": "multiclass", "num_classes": 10}, logits(200, 64, 10, "cpu"), torch.zeros(2**25)
    metrics = {
        "ours": tml.Accuracy(**task),
        "torcheval": Torcheval("MulticlassAccuracy", torch.device("cpu")),
        "torchmetrics, checks off": torchmetrics.Accuracy(**task, validate_args=False),
    }
    for step in ("update", "__call__"):
        times = {name: [] for name in metrics}
        for batch in batches:
            for name, metric in metrics.items():
                feed = getattr(metric, step)
                memory.add_(1)
                start = time.perf_counter()
                feed(*batch)
                times[name].append(time.perf_counter() - start)
        ours, *peers = (statistics.mean(seconds[5:]) for seconds in times.values())
        verdict = "met" if min(peers) >= 3 * ours else "MISSED"
        ratios = ", ".join(f"{name} {theirs / ours:.2f}x" for name, theirs in zip([*metrics][1:], peers, strict=True))
        print(f"  {step:<10}ours {ours * 1e6:.0f} us a step; {ratios}; goal of 3x {verdict}")
    for name, metric in metrics.items():
        assert_agree(metrics["ours"].compute(), metric.compute(), 1e-6, name)


def peer_of(row):
    """torchmetrics' metric for a row of the law table or, where it has none, what its user would do instead."""
    import torchmetrics
    from torchmetrics import classification, detection, segmentation, text

    class RowMean(torchmetrics.MeanMetric):
        def update(self, preds, target):
            super().update(torch.linalg.vector_norm(preds - target, 1 if name[0] == "M" else 2, -1))

    class Ignoring(segmentation.MeanIoU):
        """The ignored pixels become one more class, on both sides."""

        def __init__(self, ignored, *args, **kwargs):
            super().__init__(*args, per_class=True, **kwargs)
            self.ignored = ignored

        def update(self, preds, target):
            ignored = target == self.ignored
            super().update(*(side.masked_fill(ignored, self.num_classes - 1) for side in (preds.argmax(1), target)))

    class Thresholded(segmentation.DiceScore):
        def update(self, preds, target):
            super().update((preds > 0).long(), target)

    ours = row.make()
    name, options = type(ours).__name__, {key: value for key, value in row.options.items() if key != "rows"}
    if name == "ClasswiseWrapper":
        return torchmetrics.ClasswiseWrapper(torchmetrics.Recall("multiclass", num_classes=4, average=None))
    if name == "RootMeanSquaredError":
        return torchmetrics.MeanSquaredError(squared=False)
    if name == "CosineDistance":
        return torchmetrics.CosineSimilarity("mean")
    if name in ("ManhattanDistance", "EuclideanDistance"):
        return RowMean()
    if name in ("MeanAveragePrecision", "DetectionConfusionMatrix"):
        options = options if {"class_metrics", "iou_type"} & {*options} else {"iou_thresholds": [0.5]}
        return detection.MeanAveragePrecision(**options, backend="faster_coco_eval")
    if name == "MeanIoU" and "ignore_index" in options:
        return Ignoring(options["ignore_index"], options["num_classes"] + 1, input_format="index")
    if name == "DiceScore" and options["num_classes"] == 1:
        return Thresholded(**options)
    module = next(
        module for module in (classification, detection, segmentation, text, torchmetrics) if hasattr(module, name)
    )
    return getattr(module, name)(**options)


def batches_of(row, large, device):
    """An epoch like the row's own data, in float32: 200 batches of 64 samples, or 3 of a million elements."""
    data = row.draw()
    if isinstance(data[0], list):
        scene_of = mask_scene if "iou_type" in row.options else random_scene
        scenes = [scene_of(seed, images=64 if large else 2) for seed in range(3 if large else 20)]
        on_device = partial(map_tensors, lambda t: t.to(device, torch.float32 if t.is_floating_point() else None))
        return [on_device(scene) for scene in scenes]
    samples = 2**20 // data[0][0].numel() if large else 64

    def jittered(values):
        moved = values + torch.randn(values.shape) / 10
        return moved.abs() if values.min() >= 0 else moved  # amounts stay amounts

    def batch():
        chosen = [tensor[torch.randint(len(tensor), (samples,))] for tensor in data]
        return [(jittered(t.float()) if t.is_floating_point() else t).to(device) for t in chosen]

    return [batch() for _ in range(3 if large else 200)]


@workload("grid")
def grid(device):
    """Every row of the law table beside torchmetrics: an epoch of small or large batches. Goal: no cell below 1x.

    The environment variable ROWS, a regular expression, picks some of them.
    """
    print(f"  {'':<62}{'small':>16}{'large':>16}\n  {'':<62}{'update    call':>16}{'update    call':>16}")
    cells = []
    import_module("torchmetrics.detection")
    gc.freeze()  # or each of the many collections between timings would walk all of both libraries
    for row in all_rows():
        has_no_peer = re.search("keypoints|lvis|Worst", str(row)) or "per_sample" in row.options
        if has_no_peer or not re.search(os.environ.get("ROWS", ""), str(row)):
            continue
        ratios = []
        for large in (False, True):
            batches = batches_of(row, large, device)
            for step in ("update", "__call__"):
                ours, theirs = (epoch(metric.to(device), batches, step) for metric in (row.make(), peer_of(row)))
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    # The law table holds the values to outside references; torchmetrics' differ on purpose in places.
                    seconds = run_race(Race(ours, {"torchmetrics": theirs}, tolerance=None), device, 5, 0.5)
                ratios.append(seconds["torchmetrics"] / seconds["ours"])
        print(f"  {row!s:<62}" + "".join(f"{ratio:>7.1f}x" for ratio in ratios), flush=True)
        cells += ratios
    below = sum(ratio < 1 for ratio in cells)
    print(
        f"  {len(cells)} cells: least {min(cells):.2f}x, median {sorted(cells)[len(cells) // 2]:.1f}x, {below} below 1x"
    )
