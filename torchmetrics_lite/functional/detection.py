"""The overlap of boxes, and mean average precision, as functions with torchmetrics' arguments."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.detection.mean_ap import MeanAveragePrecision
from torchmetrics_lite.detection.ops.boxes import box_iou, check_boxes
from torchmetrics_lite.detection.ops.iou_variants import complete_box_iou, distance_box_iou, generalized_box_iou
from torchmetrics_lite.signatures.bases import Data, Images
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.inputs import number, on_one_device, one_of

__all__ = [
    "complete_intersection_over_union",
    "distance_intersection_over_union",
    "generalized_intersection_over_union",
    "intersection_over_union",
    "mean_average_precision",
]


def intersection_over_union(
    preds: Data, target: Data, iou_threshold: float | None = None, replacement_val: float = 0, aggregate: bool = True
) -> Tensor:
    """The mean IoU of each of `preds` [n, 4] (xyxy) with the box in the same row of `target` [m, 4].

    Rows that only one side has do not count, and the mean of none is NaN. Without `aggregate`, the result is the IoU
    [n, m] of all pairs. A value below `iou_threshold` becomes `replacement_val`. It is differentiable.

    >>> intersection_over_union([[0, 0, 10, 6], [0, 0, 10, 2]], [[0, 0, 10, 10]] * 2, iou_threshold=0.5)
    tensor(0.3000, dtype=torch.float64)
    """
    return _overlap("intersection_over_union", box_iou, preds, target, iou_threshold, replacement_val, aggregate)


def generalized_intersection_over_union(
    preds: Data, target: Data, iou_threshold: float | None = None, replacement_val: float = 0, aggregate: bool = True
) -> Tensor:
    """As `intersection_over_union`, by `generalized_box_iou`.

    `preds`, `target`, `iou_threshold`, `replacement_val` and `aggregate` are as there.

    >>> generalized_intersection_over_union([[30, 0, 40, 10]], [[0, 0, 10, 10]])
    tensor(-0.5000, dtype=torch.float64)
    """
    caller = "generalized_intersection_over_union"
    return _overlap(caller, generalized_box_iou, preds, target, iou_threshold, replacement_val, aggregate)


def distance_intersection_over_union(
    preds: Data, target: Data, iou_threshold: float | None = None, replacement_val: float = 0, aggregate: bool = True
) -> Tensor:
    """As `intersection_over_union`, by `distance_box_iou`.

    `preds`, `target`, `iou_threshold`, `replacement_val` and `aggregate` are as there.

    >>> distance_intersection_over_union([[10, 0, 20, 10]], [[0, 0, 10, 10]])
    tensor(-0.2000, dtype=torch.float64)
    """
    caller = "distance_intersection_over_union"
    return _overlap(caller, distance_box_iou, preds, target, iou_threshold, replacement_val, aggregate)


def complete_intersection_over_union(
    preds: Data, target: Data, iou_threshold: float | None = None, replacement_val: float = 0, aggregate: bool = True
) -> Tensor:
    """As `intersection_over_union`, by `complete_box_iou`.

    `preds`, `target`, `iou_threshold`, `replacement_val` and `aggregate` are as there.

    >>> complete_intersection_over_union([[0, 0, 10, 6]], [[0, 0, 10, 10]])
    tensor(0.5786, dtype=torch.float64)
    """
    caller = "complete_intersection_over_union"
    return _overlap(caller, complete_box_iou, preds, target, iou_threshold, replacement_val, aggregate)


def mean_average_precision(
    preds: Images,
    target: Images,
    box_format: str = "xyxy",
    iou_type: str | tuple[str, ...] = "bbox",
    iou_thresholds: Sequence[float] | None = None,
    rec_thresholds: Sequence[float] | None = None,
    max_detection_thresholds: Sequence[int] | None = None,
    class_metrics: bool = False,
    extended_summary: bool = False,
    average: str = "macro",
    backend: str = "pycocotools",
    warn_on_many_detections: bool = True,
    **kwargs: Any,
) -> dict[str, Tensor]:
    """The value of `MeanAveragePrecision` on `preds` and `target` alone.

    `box_format`, `iou_type`, `iou_thresholds`, `rec_thresholds`, `max_detection_thresholds`, `class_metrics`,
    `extended_summary`, `average`, `backend` and the other keywords, such as `protocol`, are those of the class. Without
    `warn_on_many_detections`, nothing is said of detections beyond the limit.

    >>> preds = [{"boxes": [[0, 0, 10, 6]], "scores": [0.9], "labels": [1]}]
    >>> mean_average_precision(preds, [{"boxes": [[0, 0, 10, 10]], "labels": [1]}])["map"]
    tensor(0.3000, dtype=torch.float64)
    """
    thresholds = iou_thresholds, rec_thresholds, max_detection_thresholds
    details = class_metrics, extended_summary
    metric = MeanAveragePrecision(box_format, iou_type, *thresholds, *details, average, backend, **kwargs)
    if one_of("warn_on_many_detections", warn_on_many_detections, (False, True)):
        return metric.evaluate(preds, target)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*detections beyond the limit")
        return metric.evaluate(preds, target)


def _overlap(
    caller: str,
    measure: Callable[..., Tensor],
    preds: Data,
    target: Data,
    iou_threshold: float | None,
    replacement_val: float,
    aggregate: bool,
) -> Tensor:
    found, true = on_one_device(check_boxes(caller, "preds", preds), check_boxes(caller, "target", target))
    if found.ndim != 2 or true.ndim != 2:
        raise ValueError(f"{caller}: expected [n, 4] and [m, 4], but got {list(found.shape)} and {list(true.shape)}")
    if one_of("aggregate", aggregate, (False, True)):
        rows = min(found.shape[0], true.shape[0])
        found, true = found[:rows], true[:rows]
        if not rows:
            warn(f"{caller}: `preds` or `target` has no box, so the mean is NaN. Leave such images out.")
    values = measure(widen(found), widen(true), aligned=aggregate)
    if iou_threshold is not None:
        values = values.masked_fill(values < number("iou_threshold", iou_threshold, -math.inf, 1), replacement_val)
    return as_chosen(values.mean() if aggregate else values)
