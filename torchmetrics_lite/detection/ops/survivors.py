"""The part of suppression that reads values, and so can only run: it cannot be recorded as a graph.

Shapes are those of the kernel `suppress`. The callers have checked them, and the options.
"""

from typing import NoReturn

import torch
from torch import Tensor

from torchmetrics_lite.detection.ops.boxes import result_float, working_float
from torchmetrics_lite.kernels.boxes.nms import suppress
from torchmetrics_lite.kernels.boxes.nms_soft import decay
from torchmetrics_lite.kernels.boxes.order import best_first
from torchmetrics_lite.kernels.boxes.overlap import as_columns
from torchmetrics_lite.tensors.devices import send


def survivors(
    caller: str,
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    least: float,
    limit: int | None,
) -> tuple[Tensor, list[int]]:
    """The results of `suppress`, for scores from `least` up. A bad value raises."""
    candidates = scores.shape[1] * scores.shape[2]
    limit = candidates if limit is None else min(limit, candidates)
    labels = None if labels is None else _class_ids(caller, labels)
    kept, counts = suppress(_readable(boxes), _readable(scores), labels, iou_threshold, least, limit)
    lengths = counts.tolist()
    if -1 in lengths:
        image = lengths.index(-1)
        where = f" of image {image}" * (caller == "multiclass_nms")
        if scores[image].isnan().any():
            _refuse(caller, "`scores` holds NaN", scores[image].isnan(), where)
        _refuse(caller, "`boxes` holds NaN or infinity", ~boxes[image].isfinite(), where)
    return kept, lengths


def soft_survivors(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    least: float,
    limit: int | None,
    sigma: float,
) -> tuple[Tensor, Tensor]:
    """The results of `soft_nms`, for `boxes` [n, 4], `scores` [n] and `labels` [n]. `sigma` is as in `decay`."""
    device, dtype = scores.device, result_float(scores)
    boxes, scores = boxes.detach().cpu().double(), scores.detach().cpu().double()
    if not (finite := boxes.isfinite()).all():
        _refuse("soft_nms", "`boxes` holds NaN or infinity", ~finite)
    if not (finite := scores.isfinite()).all():
        _refuse("soft_nms", "`scores` holds NaN or infinity", ~finite)
    if (negative := scores < 0).any():
        _refuse("soft_nms", "`scores` is negative", negative, remedy="a decay would raise it, so pass probabilities")
    groups = torch.zeros_like(scores, dtype=torch.int64) if labels is None else _class_ids("soft_nms", labels.cpu())
    groups, order = groups.sort(stable=True)
    sizes = groups.unique_consecutive(return_counts=True)[1]
    least = max(torch.tensor(least, dtype=dtype, device="cpu").item(), 0.0)  # rounded as the scores were
    limit = len(scores) if limit is None else min(limit, len(scores))
    decayed = torch.empty_like(scores)
    decayed[order] = decay(as_columns(boxes[order]), scores[order], sizes, iou_threshold, sigma, least, limit)
    # Scores only fall, so the order in which boxes were kept is that of their scores.
    kept = (decayed >= 0).nonzero()[:, 0]
    kept = kept[best_first(decayed[kept])[:limit]]
    return send(kept, device), send(decayed[kept].to(dtype), device)


def as_float(values: Tensor) -> Tensor:
    """The values in float32 or float64, with no gradient."""
    plain = values.dtype == torch.float32 and not values.requires_grad
    return values if plain else values.detach().to(working_float(values))


def _readable(values: Tensor) -> Tensor:
    """An accelerator's kernel reads floats of 16 bits as they are."""
    return (
        values.detach() if not values.is_cpu and values.dtype in (torch.float16, torch.bfloat16) else as_float(values)
    )


def _class_ids(caller: str, labels: Tensor) -> Tensor:
    if labels.is_floating_point():  # detectors often carry the class in a column of their float output
        if labels.isnan().any():
            raise ValueError(f"{caller}: `idxs` holds NaN")
        labels = labels.unique(return_inverse=True)[1]
    return labels.long()


def _refuse(
    caller: str, fault: str, faulty: Tensor, where: str = "", remedy: str = "check the model's output"
) -> NoReturn:
    raise ValueError(f"{caller}: {fault} at box {int(faulty.nonzero()[0, 0])}{where}; {remedy}")
