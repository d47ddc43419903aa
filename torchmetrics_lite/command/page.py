"""`--html`: the report, with what only the files can add to it."""

import argparse
import math
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from torchmetrics_lite.collections import MetricCollection
from torchmetrics_lite.command.display import printable
from torchmetrics_lite.command.evaluation import FileMetric, confusion_plot
from torchmetrics_lite.command.photographs import Photographs
from torchmetrics_lite.comparison.page import Picture, Section, Table
from torchmetrics_lite.comparison.reporting import report
from torchmetrics_lite.comparison.result import Comparison
from torchmetrics_lite.detection import box_convert
from torchmetrics_lite.plots.matches import Mark, plot_matches

_DRAWN = 8  # images
_MASK_SIDE = 600  # about the most pixels along a mask that is drawn


def write_page(
    metric: FileMetric, comparison: Comparison | None, findings: dict[str, Any], args: argparse.Namespace
) -> None:
    """It is about the first model, after the comparison if there is one. It names files, and not their folders."""
    title = f"{_name(args.results)} on {_name(args.ground_truth)}"
    subjects: list[Any] = [MetricCollection({"Mean average precision": metric})]
    if comparison is not None:
        a, b = _told_apart(args.results, args.against)
        title = f"{b} (B) against {a} (A)"
        keys = {"name": "Class", "objects": "Objects", "a": "A", "b": "B", "difference": "B - A"}
        classes = Table([*keys.values()], [[*map(row.get, keys)] for row in findings["comparison_per_class"]])
        caution = "These differences are not tested. With few objects, a large one is often chance."
        rest = Section("Model A", [f"All that follows is about {a}, on {_name(args.ground_truth)}."])
        subjects = [comparison, Section("AP of both, by class", [caution, classes]), rest, *subjects]
    figure = confusion_plot(metric)
    sections = [Section("Confusion matrix", [] if figure is None else [Picture(figure)])]
    sections += [_worst_images(metric, args.images)] if args.images else []
    report(subjects, args.html, title=printable(title), labels=metric.printable_names(), sections=sections)


def _name(path: str) -> str:
    return Path(path).absolute().name


def _told_apart(first: str, second: str) -> tuple[str, str]:
    """The shortest ends of two paths that differ, such as "a/results.json" and "b/results.json"."""
    one, other = (Path(path).absolute().parts for path in (first, second))
    count = next((n for n in range(1, len(one)) if one[-n:] != other[-n:]), 1)
    return "/".join(one[-count:]), "/".join(other[-count:])


def _worst_images(metric: FileMetric, folder: str) -> Section:
    data, threshold = metric.data, float(metric.score_thresholds()["best_score_threshold"])
    threshold = -math.inf if math.isnan(threshold) else threshold
    table, rows = metric.matches(score_threshold=threshold), defaultdict(list)
    for place, image in enumerate(table["image"]):
        rows[image].append(place)
    photographs, pictures, faults = Photographs(folder, data.image_names), [], []
    for one in metric.worst_images(_DRAWN, score_threshold=threshold):
        image, name = one["index"], printable(one["name"])
        try:
            pixels, size = photographs.read(image, data.sizes[image])
        except ValueError as error:
            warnings.warn(f"{folder}: {name} is not drawn: {error}", stacklevel=1)
            faults.append(f"{name} is not drawn: {error}.")
            continue
        matches = ({key: column[place] for key, column in table.items()} for place in rows[image])
        marks = [_mark(metric, match) for match in matches if match["outcome"] != "ignored"]
        pictures.append(Picture(plot_matches(pixels, size, marks), name, "jpeg"))
    return Section("The worst images, drawn", [*faults, *pictures] or ["No image has an error."])


def _mark(metric: FileMetric, match: dict[str, Any]) -> Mark:
    data, missed = metric.data, match["outcome"] == "miss"
    objects, row = (data.target, match["object"]) if missed else (data.preds, match["detection"])
    objects, text = objects[match["image"]], printable(data.names[match["class"]])
    text += "" if missed else f" {match['score']:.2f}"
    if metric.iou_type == ("segm",):
        masks = objects["masks"][row : row + 1]
        step = max(max(masks.shape) // _MASK_SIDE, 1)
        return Mark(match["outcome"], text, masks.boxes()[0], mask=masks[0][::step, ::step].numpy().copy())
    if metric.iou_type == ("keypoints",):
        points = objects["keypoints"][row].numpy()
        points = points[points[:, 2] > 0, :2] if missed else points[:, :2]
        box = [*points.min(0), *np.ptp(points, axis=0)] if len(points) else [0] * 4
        return Mark(match["outcome"], text, box, points=points)
    return Mark(
        match["outcome"], text, box_convert(objects["boxes"][row : row + 1], metric.box_format, "xywh")[0].tolist()
    )
