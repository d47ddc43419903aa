"""Non-maximum suppression: of one class, of labelled boxes, and of a detector's output for a whole batch."""

import math
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.detection.boxes import check_boxes, working_float
from torchmetrics_lite.inputs import as_tensor, integer, number
from torchmetrics_lite.kernels.boxes.nms import suppress

__all__ = ["batched_nms", "multiclass_nms", "nms"]


def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_detections: int | None = None,
) -> Tensor:
    """The indices of the `boxes` [n, 4] (xyxy) that survive greedy suppression, by falling `scores` [n].

    Boxes that score below `score_threshold` are dropped. Then the best remaining box is kept, those whose IoU with it
    is above `iou_threshold` are dropped, and so on, until `max_detections` are kept. Ties go to the lower index.

    >>> boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30]])
    >>> nms(boxes, torch.tensor([0.8, 0.9, 0.7]), 0.5)
    tensor([1, 2])
    """
    return _one_image("nms", boxes, scores, None, iou_threshold, score_threshold, max_detections)


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_detections: int | None = None,
) -> Tensor:
    """As `nms`, but a box suppresses only boxes with the same class id in `idxs` [n]. Any ids will do.

    `boxes` [n, 4], `scores` [n], `iou_threshold`, `score_threshold` and `max_detections` are as there.

    >>> boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 8]])
    >>> batched_nms(boxes, torch.tensor([0.9, 0.8, 0.7]), torch.tensor([3, 3, 10**12]), 0.5)
    tensor([0, 2])
    """
    labels = as_tensor(idxs, "idxs")
    if labels.is_floating_point():  # detectors often carry the class in a column of their float output
        if labels.isnan().any():
            raise ValueError("batched_nms: `idxs` holds NaN")
        labels = labels.unique(return_inverse=True)[1]
    return _one_image("batched_nms", boxes, scores, labels.long(), iou_threshold, score_threshold, max_detections)


def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float | None = 0.05,
    iou_threshold: float = 0.5,
    max_detections: int | None = 100,
    class_agnostic: bool = False,
) -> list[dict[str, Tensor]]:
    """Class-wise `nms` of a whole batch, giving the predictions that `MeanAveragePrecision` takes.

    `scores` is [images, n, classes], with no background column. `boxes` (xyxy) is [images, n, 4], or
    [images, n, classes, 4] where each class has its own. Every pair of a box and a class is a candidate. With
    `class_agnostic`, candidates suppress those of other classes too. Each image gets its best `max_detections`
    survivors, as "boxes", "scores" and "labels" (the column of `scores`). `score_threshold` and `iou_threshold` are
    as in `nms`.

    >>> boxes = torch.tensor([[[0.0, 0, 10, 10], [0, 0, 10, 9]]])
    >>> (image,) = multiclass_nms(boxes, torch.tensor([[[0.9, 0.0], [0.8, 0.3]]]))
    >>> image["labels"], image["scores"]
    (tensor([0, 1]), tensor([0.9000, 0.3000]))
    """
    caller = "multiclass_nms"
    boxes, scores = check_boxes(caller, "boxes", boxes), as_tensor(scores, "scores")
    if scores.ndim != 3 or boxes.shape[:-1] not in (scores.shape, scores.shape[:2], (*scores.shape[:2], 1)):
        raise ValueError(
            f"{caller}: expected `boxes` [images, n, 4] or [images, n, classes, 4] and `scores` [images, n, classes], "
            f"but got {list(boxes.shape)} and {list(scores.shape)}"
        )
    images, n, classes = scores.shape
    boxes = boxes[:, :, None] if boxes.ndim == 3 else boxes
    labels = torch.zeros(images, n, dtype=torch.int64, device=scores.device) if class_agnostic else None
    kept, counts = _suppress(caller, boxes, scores, labels, iou_threshold, score_threshold, max_detections)

    image, place = (kept[:, : max(counts, default=0)] >= 0).nonzero(as_tuple=True)
    chosen = kept[image, place]
    row, label = chosen // max(classes, 1), chosen % max(classes, 1)
    columns = boxes.expand(images, n, classes, 4)[image, row, label], scores[image, row, label], label
    per_image = zip(*(column.split(counts) for column in columns), strict=True)
    return [dict(zip(("boxes", "scores", "labels"), found, strict=True)) for found in per_image]


def _one_image(caller: str, boxes: Tensor, scores: Tensor, labels: Tensor | None, *options: Any) -> Tensor:
    boxes, scores = check_boxes(caller, "boxes", boxes), as_tensor(scores, "scores")
    if boxes.ndim != 2:
        raise ValueError(f"{caller}: `boxes` must be [n, 4], but got {list(boxes.shape)}; see `multiclass_nms`")
    n = boxes.shape[0]
    for name, column in (("scores", scores), ("idxs", labels)):
        if column is not None and column.shape != (n,):
            raise ValueError(f"{caller}: `{name}` must be [{n}], one for each box, but got {list(column.shape)}")
    labels = None if labels is None else labels.to(boxes.device).view(1, n)
    kept, (count,) = _suppress(caller, boxes.view(1, n, 1, 4), scores.view(1, n, 1), labels, *options)
    return kept[0, :count]


def _suppress(
    caller: str,
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    score_threshold: float | None,
    max_detections: int | None,
) -> tuple[Tensor, list[int]]:
    iou_threshold = number("iou_threshold", iou_threshold, 0, 1)
    least = -math.inf if score_threshold is None else number("score_threshold", score_threshold, -math.inf, math.inf)
    limit = scores.shape[1] * scores.shape[2]
    if max_detections is not None:
        limit = min(limit, integer("max_detections", max_detections, 0))
    if boxes.device != scores.device:
        raise ValueError(f"{caller}: `boxes` is on {boxes.device} but `scores` on {scores.device}")
    kept, counts = suppress(_prepared(boxes), _prepared(scores), labels, iou_threshold, least, limit)
    lengths = counts.tolist()
    if -1 in lengths:
        image = lengths.index(-1)
        name, faulty = (
            ("scores", scores[image].isnan()) if scores[image].isnan().any() else ("boxes", ~boxes[image].isfinite())
        )
        where = f"box {int(faulty.nonzero()[0, 0])}" + f" of image {image}" * (caller == "multiclass_nms")
        fault = "NaN" if name == "scores" else "NaN or infinity"
        raise ValueError(f"{caller}: `{name}` holds {fault} at {where}; check the model's output")
    return kept, lengths


def _prepared(values: Tensor) -> Tensor:
    plain = values.dtype == torch.float32 and not values.requires_grad
    return values if plain else values.detach().to(working_float(values))
