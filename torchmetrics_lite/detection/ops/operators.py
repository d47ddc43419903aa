"""Suppression as operators of PyTorch, so that a recorded graph holds it as one step whose result has no fixed length.

Saved programs name these operators, so their names and schemas must not change. A call through the dispatcher costs
more than a small suppression, and so only a recording makes one.
"""

from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.detection.ops.boxes import result_float
from torchmetrics_lite.detection.ops.survivors import as_float, soft_survivors, survivors
from torchmetrics_lite.kernels.boxes.nms_onnx import suppress_for_onnx

_OPERATORS = torch.ops.torchmetrics_lite
_OPTIONS = "Tensor boxes, Tensor scores, Tensor? labels, float iou_threshold, float least, SymInt? limit"


def recorded_survivors(
    caller: str, boxes: Tensor, scores: Tensor, labels: Tensor | None, *options: Any
) -> list[Tensor]:
    """The survivors of each image, for the arguments of `survivors`."""
    labels = None if labels is None else labels.detach()
    record = _nms_for_onnx if torch.onnx.is_in_onnx_export() else _OPERATORS.nms
    return record(caller, boxes.detach(), scores.detach(), labels, *options)


def recorded_soft_survivors(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, *options: Any
) -> tuple[Tensor, Tensor]:
    """As `soft_survivors`."""
    return _OPERATORS.soft_nms(boxes.detach(), scores.detach(), None if labels is None else labels.detach(), *options)


def _nms(*arguments: Any) -> list[Tensor]:
    """A composite operator, so that the choice is made again when an exported program is converted to ONNX."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    converting = get_proxy_mode() is not None and torch.onnx.is_in_onnx_export()  # and not just finding shapes
    return _nms_for_onnx(*arguments) if converting else _OPERATORS.run_nms(*arguments)


def _nms_for_onnx(caller: str, boxes: Tensor, scores: Tensor, labels: Tensor | None, *options: Any) -> list[Tensor]:
    if labels is not None:
        labels = as_float(labels) if labels.is_floating_point() else labels.long()
    return suppress_for_onnx(as_float(boxes), as_float(scores), labels, *options)


def _run_nms(caller: str, boxes: Tensor, scores: Tensor, *others: Any) -> list[Tensor]:
    _check_again(caller, boxes.shape[:-1] in (scores.shape, (*scores.shape[:2], 1)), boxes)
    kept, counts = survivors(caller, boxes, scores, *others)
    return [image[:count].clone() for image, count in zip(kept, counts, strict=True)]


def _run_soft_nms(boxes: Tensor, scores: Tensor, labels: Tensor | None, *options: Any) -> tuple[Tensor, Tensor]:
    fit = boxes.shape[:-1] == scores.shape and (labels is None or labels.shape == scores.shape)
    _check_again("soft_nms", fit, boxes)
    return soft_survivors(boxes, scores, labels, *options)


def _check_again(caller: str, fit: bool, boxes: Tensor) -> None:
    """`torch.jit.trace` keeps none of the checks that were made on its example."""
    if not fit or boxes.shape[-1] != 4:
        raise ValueError(f"{caller}: the inputs must have one row for each box, but their shapes do not agree")


def _nms_shapes(caller: str, boxes: Tensor, scores: Tensor, *others: Any) -> list[Tensor]:
    return [scores.new_empty(_some_of(scores), dtype=torch.int64) for _ in range(scores.shape[0])]


def _soft_nms_shapes(boxes: Tensor, scores: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    count = _some_of(scores)
    return scores.new_empty(count, dtype=torch.int64), scores.new_empty(count, dtype=result_float(scores))


def _some_of(scores: Tensor) -> int | torch.SymInt:
    """A length that each run decides. Of no candidates it is 0, or Inductor would refuse to index with the result."""
    candidates = scores.numel()
    return 0 if isinstance(candidates, int) and not candidates else torch.library.get_ctx().new_dynamic_size()


_LIBRARY = torch.library.Library("torchmetrics_lite", "FRAGMENT")
_LIBRARY.define(f"nms(str caller, {_OPTIONS}) -> Tensor[]")
_LIBRARY.impl("nms", _nms, "CompositeImplicitAutograd")
for _name, _schema, _run, _shapes in (
    ("run_nms", f"(str caller, {_OPTIONS}) -> Tensor[]", _run_nms, _nms_shapes),
    ("soft_nms", f"({_OPTIONS}, float sigma) -> (Tensor, Tensor)", _run_soft_nms, _soft_nms_shapes),
):
    torch.library.custom_op(f"torchmetrics_lite::{_name}", _run, mutates_args=(), schema=_schema).register_fake(_shapes)
