"""`--against`: a second model's results, on the same images and classes as the first one's."""

import warnings
from typing import Any

import torch

from torchmetrics_lite.command.evaluation import FileMetric
from torchmetrics_lite.comparison.compare import Compare
from torchmetrics_lite.comparison.result import Comparison
from torchmetrics_lite.detection import MeanAveragePrecision
from torchmetrics_lite.detection.files import DataSet
from torchmetrics_lite.detection.files.data_set import Images, ordered


def compared(a: FileMetric, b: FileMetric, findings: dict[str, Any], resamples: int) -> Comparison:
    """B against A, in those figures of A's `findings` that the command prints and that are defined."""
    limits = a.max_detection_thresholds if a.limited else None
    sigmas = a.statistic.sigmas if a.iou_type == ("keypoints",) else None
    plain = MeanAveragePrecision(
        a.box_format, a.iou_type, max_detection_thresholds=limits, protocol=a.protocol, keypoint_sigmas=sigmas
    )
    versus = Compare(plain, resamples)
    versus.update(*_paired(a.data, b.data))
    with warnings.catch_warnings():  # each model's own figures have given them already
        warnings.simplefilter("ignore", UserWarning)
        result = versus.compute()
        keys = [row["metric"] for row in result.rows if findings[row["metric"]] >= 0 or row["metric"] == "map"]
    return result.only(*keys[: 1 if a.protocol.startswith("voc") else None])


def by_class(a: FileMetric, b: FileMetric) -> list[dict[str, Any]]:
    """The AP of both models for each class that has an object, B's greatest loss first."""
    of_a, of_b = (_precisions(metric) for metric in (a, b))
    thresholds = a.score_thresholds()
    rows = []
    for label, objects in zip(thresholds["classes"].tolist(), thresholds["objects_per_class"].tolist(), strict=True):
        if objects:
            first, second = of_a[a.data.class_ids[label]], of_b[a.data.class_ids[label]]
            name = a.data.names[label]
            rows.append({"name": name, "objects": objects, "a": first, "b": second, "difference": second - first})
    return sorted(rows, key=lambda row: row["difference"])


def _precisions(metric: FileMetric) -> dict[Any, float]:
    labels, values = (metric.result[key].flatten().tolist() for key in ("classes", "map_per_class"))
    return {metric.data.class_ids[label]: value for label, value in zip(labels, values, strict=True)}


def _paired(a: DataSet, b: DataSet) -> tuple[Images, Images, Images]:
    """Both models' detections and the truth. An image or a class with no true object may be known to only one."""
    preds_b = b.preds if a.class_ids == b.class_ids else _relabelled(b, a)
    if a.image_ids == b.image_ids:
        return a.preds, preds_b, a.target
    of_a, of_b = dict(zip(a.image_ids, a.preds, strict=True)), dict(zip(b.image_ids, preds_b, strict=True))
    truth = dict(zip([*b.image_ids, *a.image_ids], [*b.target, *a.target], strict=True))
    ids = ordered(truth)
    nothing = {one: {key: value[:0] for key, value in image.items()} for one, image in (of_a | of_b).items()}
    preds_a, preds_b = ([own.get(one, nothing[one]) for one in ids] for own in (of_a, of_b))
    return preds_a, preds_b, [truth[one] for one in ids]


def _relabelled(data: DataSet, like: DataSet) -> Images:
    """The detections of `data` with the labels of `like`, and an unused one for each class that it lacks."""
    known = {written: label for label, written in reversed(like.class_ids.items())}
    unused = (label for label in range(len(like.class_ids) + len(data.class_ids)) if label not in like.class_ids)
    new = {label: known[written] if written in known else next(unused) for label, written in data.class_ids.items()}
    return [
        {**image, "labels": torch.tensor([new[label] for label in image["labels"].tolist()], dtype=torch.int64)}
        for image in data.preds
    ]
