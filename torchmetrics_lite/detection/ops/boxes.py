"""Box formats and intersection over union."""

import math
import operator
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.kernels.boxes.overlap import pairwise_iou
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.tensors.devices import on_host, wide
from torchmetrics_lite.tensors.inputs import as_tensor, one_of

FORMATS = ("xyxy", "xywh", "cxcywh")


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Convert `boxes` [..., 4] from `in_fmt` to `out_fmt`.

    Each is "xyxy" (corners), "xywh" (a corner and the size) or "cxcywh" (the centre and the size).
    Half-precision boxes become float32. Integer boxes become int64, or float32 where a size is halved.

    >>> box_convert(torch.tensor([[10, 20, 30, 60]]), "xyxy", "cxcywh")
    tensor([[20., 40., 20., 40.]])
    """
    one_of("in_fmt", in_fmt, FORMATS)
    one_of("out_fmt", out_fmt, FORMATS)
    boxes = check_boxes("box_convert", "boxes", boxes, in_fmt)
    if in_fmt == out_fmt:
        return boxes.to(working_float(boxes) if boxes.is_floating_point() else torch.int64, copy=True)
    whole = not boxes.is_floating_point() and "cxcywh" not in (in_fmt, out_fmt)
    point, other = boxes.to(torch.int64 if whole else working_float(boxes)).split(2, dim=-1)
    if in_fmt == "xyxy":
        parts = (point if out_fmt == "xywh" else (point + other) / 2), other - point
    elif in_fmt == "xywh":
        parts = (point, point + other) if out_fmt == "xyxy" else (point + other / 2, other)
    else:
        parts = point - other / 2, (point + other / 2 if out_fmt == "xyxy" else other)
    converted = torch.cat(parts, dim=-1)
    return converted if whole else converted.to(result_float(boxes))


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy", *, aligned: bool = False) -> Tensor:
    """The IoU [..., n, m] of each of `boxes1` [..., n, 4] with each of `boxes2` [..., m, 4]. It is differentiable.

    `fmt` is as in `box_convert`.
    With `aligned=True`, each box meets only its counterpart: [..., 4] and [..., 4] give [...]. Leading dimensions
    broadcast. An empty or inverted box has IoU 0 with every box, itself included. The result is float64 if either
    input is, and otherwise float32.

    >>> box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [5, 5, 5, 5]]))
    tensor([[0.6000, 0.0000]])
    """
    one_of("fmt", fmt, FORMATS)
    a, b, dtype = check_pair("box_iou", boxes1, boxes2, fmt, aligned)
    if aligned:
        result = _iou(a, b)
    elif not is_recording() and _repays_kernel(a, b) and _plain(a) and _plain(b):
        batch = _leading(a, b, 2)
        a, b = (boxes.expand(*batch, -1, 4).reshape(-1, *boxes.shape[-2:]) for boxes in (a, b))
        result = pairwise_iou(a, b).view(*batch, a.shape[1], b.shape[1])
    else:
        result = _iou(a.unsqueeze(-2), b.unsqueeze(-3))
    return result.to(dtype)


def check_pair(caller: str, boxes1: Any, boxes2: Any, fmt: str, aligned: bool) -> tuple[Tensor, Tensor, torch.dtype]:
    """The arguments of `box_iou` as corners of one floating type, and the type of the result."""
    boxes1, boxes2 = check_boxes(caller, "boxes1", boxes1, fmt), check_boxes(caller, "boxes2", boxes2, fmt)
    if not aligned and min(boxes1.ndim, boxes2.ndim) < 2:
        raise ValueError(f"{caller}: expected [..., n, 4] and [..., m, 4], but got {_shapes(boxes1, boxes2)}")
    try:
        _leading(boxes1, boxes2, 1 if aligned else 2)
    except RuntimeError:
        raise ValueError(f"{caller}: the leading dimensions of {_shapes(boxes1, boxes2)} do not broadcast") from None
    dtype = working_float(boxes1, boxes2)
    a, b = boxes1.to(dtype), boxes2.to(dtype)
    if fmt != "xyxy":
        a, b = box_convert(a, fmt, "xyxy"), box_convert(b, fmt, "xyxy")
    return a, b, result_float(boxes1, boxes2)


def _leading(a: Tensor, b: Tensor, own: int) -> tuple[int, ...]:
    """The shape to which all but the last `own` dimensions broadcast."""
    first, second = shape_of(a)[:-own], shape_of(b)[:-own]
    same = len(first) == len(second) and first == second
    return first if same else torch.broadcast_shapes(first, second)


def _repays_kernel(a: Tensor, b: Tensor) -> bool:
    return a.shape[-2] * b.shape[-2] * math.prod(_leading(a, b, 2)) >= (1 if has_twins(a) else 2**14)


def shared_and_union(a: Tensor, b: Tensor, touch_has_slope: bool = True) -> tuple[Tensor, Tensor]:
    """The areas [...] of the intersection and of the union of the corners `a` and `b` [..., 4], which broadcast.

    Where boxes just touch, the gradient is that of overlapping boxes if `touch_has_slope`, or else of parted ones.
    """
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    width = (torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)).clamp_min(0)
    height = (torch.minimum(ay2, by2) - torch.maximum(ay1, by1)).clamp_min(0)
    shared = width * height if touch_has_slope else (width * height).relu()
    return shared, (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared


def share(part: Tensor, whole: Tensor) -> Tensor:
    """`part / whole`, where a `whole` of nothing has a `part` of nothing."""
    return part / whole.masked_fill(whole <= 0, 1)  # dividing by zero first would make the gradient NaN


def _iou(a: Tensor, b: Tensor) -> Tensor:
    return share(*shared_and_union(a, b))


def _plain(boxes: Tensor) -> bool:
    """Whether nothing follows the operations on `boxes`: no autograd of either mode, and no transform."""
    if not on_host(boxes) or boxes.requires_grad:
        return False
    try:
        boxes.data_ptr()  # raises inside `torch.func` transforms
    except RuntimeError:
        return False
    return torch.autograd.forward_ad.unpack_dual(boxes).tangent is None


def _shapes(*tensors: Tensor) -> str:
    return " and ".join(str(list(shape_of(tensor))) for tensor in tensors)


def result_float(*tensors: Tensor) -> torch.dtype:
    """float64 if any of the tensors is, and else float32."""
    return torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32


def working_float(*tensors: Tensor) -> torch.dtype:
    """The narrowest of float32 and float64 that holds the values of all `tensors`."""
    for tensor in tensors:
        if tensor.dtype.itemsize >= 4 and tensor.dtype != torch.float32:
            return wide(tensor.device)
    return torch.float32


def check_boxes(caller: str, name: str, boxes: Any, fmt: str = "xyxy") -> Tensor:
    """`boxes` as a tensor of real numbers [..., 4], to be read as `fmt`."""
    if type(boxes) is not Tensor:
        check_format(f"{caller}: `{name}`", boxes, fmt)
    boxes = as_tensor(boxes, name)
    shape = shape_of(boxes)
    if len(shape) == 1 and shape[0] == 0:
        return boxes.view(0, 4)
    if not shape or shape[-1] != 4 or boxes.dtype == torch.bool:
        raise ValueError(f"{caller}: `{name}` must be numbers [..., 4], but got {boxes.dtype} {list(shape)}")
    return boxes


def check_format(what: str, boxes: Any, fmt: str) -> None:
    """torchvision's `BoundingBoxes` know their format. Read as another, they are often still valid boxes."""
    own = getattr(getattr(boxes, "format", None), "name", fmt).lower()
    if own != fmt:
        raise ValueError(f"{what} is marked as {own!r} but would be read as {fmt!r}; convert it with `box_convert`")


def is_recording() -> bool:
    """Whether `torch.compile`, `torch.export`, `torch.jit.trace` or an ONNX exporter is following the operations."""
    return is_compiling() or torch.jit.is_tracing()


def shape_of(tensor: Tensor) -> tuple[int, ...]:
    """The shape, for checks only. Under `torch.jit.trace` sizes are tensors, and to compare one would warn."""
    return tuple(map(operator.index, tensor.shape)) if torch.jit.is_tracing() else tensor.shape
