"""Generalised, distance and complete IoU, and their losses.

Each is the IoU less a penalty, which still tells near from far where boxes do not overlap.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.detection.ops.boxes import check_pair, is_recording, share, shared_and_union
from torchmetrics_lite.kernels.dispatch import loops, uses_loops
from torchmetrics_lite.tensors.inputs import number, one_of

_EPS = 1e-7
_Measure = Callable[[Tensor, Tensor], Tensor]  # corners [..., 4] that broadcast, to [...]
_GENERALIZED, _DISTANCE, _COMPLETE = range(3)  # the penalties, as kernels/boxes/losses.cpp numbers them


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor, *, aligned: bool = False) -> Tensor:
    """The IoU, less the share of the least enclosing box that neither box covers. It runs from -1 to 1.

    `boxes1` [..., n, 4] and `boxes2` [..., m, 4] are corners (xyxy), and give [..., n, m]. `aligned` and the type of
    the result are as in `box_iou`. An inverted side counts as one of no length.

    >>> generalized_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [30, 0, 40, 10]]))
    tensor([[ 0.6000, -0.5000]])
    """
    return _compare("generalized_box_iou", _generalized, boxes1, boxes2, aligned)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = _EPS, *, aligned: bool = False) -> Tensor:
    """The IoU, less the squared distance between the centres over the squared diagonal of the least enclosing box.

    It runs from -1 to 1. `eps` is added to the squared diagonal. `boxes1`, `boxes2` and `aligned` are as in
    `generalized_box_iou`.

    >>> distance_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [10, 0, 20, 10]]))
    tensor([[ 0.5800, -0.2000]])
    """
    return _compare("distance_box_iou", partial(_distance, eps=_checked(eps)), boxes1, boxes2, aligned)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = _EPS, *, aligned: bool = False) -> Tensor:
    """`distance_box_iou`, less a penalty for unlike aspect ratios. It runs from -1.5 to 1. A point counts as a square.

    `boxes1`, `boxes2`, `eps` and `aligned` are as there.

    >>> complete_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [10, 0, 20, 10]]))
    tensor([[ 0.5786, -0.2000]])
    """
    measure = partial(_complete, eps=_checked(eps), weight_eps=_checked(eps))
    return _compare("complete_box_iou", measure, boxes1, boxes2, aligned)


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `generalized_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. `eps` is added to each area that divides.

    >>> generalized_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[30, 0, 40, 10]]))
    tensor([1.5000])
    """
    return _loss("generalized_box_iou_loss", boxes1, boxes2, reduction, _GENERALIZED, _checked(eps), 0.0)


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `distance_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. `eps` is added to the union and to the squared
    diagonal.

    >>> distance_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[10, 0, 20, 10]]), "mean")
    tensor(1.2000)
    """
    return _loss("distance_box_iou_loss", boxes1, boxes2, reduction, _DISTANCE, _checked(eps), 0.0)


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `complete_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. As in torchvision, `eps` goes only into the
    weight of the aspect ratios' penalty, and the union and the squared diagonal always get 1e-7.

    >>> complete_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6]]))
    tensor([0.4214])
    """
    return _loss("complete_box_iou_loss", boxes1, boxes2, reduction, _COMPLETE, _EPS, _checked(eps))


def _checked(eps: float) -> float:
    return number("eps", eps, 0, math.inf)


def _compare(caller: str, measure: _Measure, boxes1: Tensor, boxes2: Tensor, aligned: bool) -> Tensor:
    a, b, dtype = check_pair(caller, boxes1, boxes2, "xyxy", aligned)
    a, b = _upright(a), _upright(b)
    return (measure(a, b) if aligned else measure(a.unsqueeze(-2), b.unsqueeze(-3))).to(dtype)


def _loss(caller: str, boxes1: Tensor, boxes2: Tensor, reduction: str, *options: Any) -> Tensor:
    one_of("reduction", reduction, ("none", "mean", "sum"))
    a, b, dtype = check_pair(caller, boxes1, boxes2, "xyxy", aligned=True)
    losses = _losses_by_loop(a, b, options) if a.dtype == dtype and not is_recording() else NotImplemented
    if losses is NotImplemented:
        losses = 1 - _measure_of_loss(a, b, *options).to(dtype)
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def _measure_of_loss(a: Tensor, b: Tensor, penalty: int, eps: float, weight_eps: float) -> Tensor:
    a, b = _upright(a), _upright(b)
    if penalty == _GENERALIZED:
        return _generalized(a, b, eps)
    return _distance(a, b, eps, eps) if penalty == _DISTANCE else _complete(a, b, eps, weight_eps, eps)


def _losses_by_loop(a: Tensor, b: Tensor, options: tuple[Any, ...]) -> Any:
    """The losses, or NotImplemented. Forward mode and `torch.func` follow the definition."""
    if not uses_loops() or torch._C._are_functorch_transforms_active():
        return NotImplemented
    losses = loops.iou_losses(a.detach(), b.detach(), *options)
    if losses is NotImplemented or not (a.requires_grad or b.requires_grad):
        return losses
    return _WithGradient.apply(a, b, (losses, *options))


class _WithGradient(torch.autograd.Function):
    """Gives losses that a loop has computed the gradient of another loop, or for a double backward the definition's."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, computed: tuple[Any, ...]) -> Tensor:
        losses, *ctx.options = computed
        ctx.save_for_backward(a, b)
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), twice = ctx.saved_tensors, torch.is_grad_enabled()
        if not twice and uses_loops():
            gradients = loops.iou_loss_gradients(a.detach(), b.detach(), *ctx.options, gradient)
            if gradients is not NotImplemented:
                return *gradients, None
        with torch.enable_grad():  # the views keep the two gradients apart, even if `a` is `b` or was made from it
            a, b = (boxes.view_as(boxes) if boxes.requires_grad else boxes.detach().requires_grad_() for boxes in (a, b))
            losses = 1 - _measure_of_loss(a, b, *ctx.options)
        return *torch.autograd.grad(losses, (a, b), gradient, create_graph=twice), None


def _upright(boxes: Tensor) -> Tensor:
    """Each inverted side shrunk to its middle. Or a box could lower its loss without end by turning inside out."""
    low, high = boxes.split(2, dim=-1)
    inverted, middle = high < low, (low + high) / 2
    return torch.cat([middle.where(inverted, low), middle.where(inverted, high)], dim=-1)


def _iou_and_union(a: Tensor, b: Tensor, loss_eps: float | None) -> tuple[Tensor, Tensor]:
    """torchvision's losses have an IoU of their own, with `loss_eps` in the divisor and no slope where boxes touch."""
    shared, union = shared_and_union(a, b, touch_has_slope=loss_eps is None)
    return share(shared, union + loss_eps if loss_eps else union), union


def _generalized(a: Tensor, b: Tensor, loss_eps: float | None = None) -> Tensor:
    iou, union = _iou_and_union(a, b, loss_eps)
    width, height = _enclosing_sides(a, b)
    enclosing = width * height
    return iou - share(enclosing - union, enclosing + loss_eps if loss_eps else enclosing)


def _distance(a: Tensor, b: Tensor, eps: float, loss_eps: float | None = None) -> Tensor:
    return _iou_and_union(a, b, loss_eps)[0] - _apartness(a, b, eps)


def _complete(a: Tensor, b: Tensor, eps: float, weight_eps: float, loss_eps: float | None = None) -> Tensor:
    iou, _ = _iou_and_union(a, b, loss_eps)
    unlikeness = (_slant(a) - _slant(b)).square() * (4 / math.pi**2)
    weight = share(unlikeness, 1 - iou + unlikeness + weight_eps).detach()  # Zheng et al. hold it constant
    return iou - _apartness(a, b, eps) - weight * unlikeness


def _enclosing_sides(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.unbind(-1), b.unbind(-1)
    return torch.maximum(ax2, bx2) - torch.minimum(ax1, bx1), torch.maximum(ay2, by2) - torch.minimum(ay1, by1)


def _apartness(a: Tensor, b: Tensor, eps: float) -> Tensor:
    """The squared distance between the centres, over the squared diagonal of the least enclosing box."""
    (ax, ay), (bx, by) = (((boxes[..., :2] + boxes[..., 2:]) / 2).unbind(-1) for boxes in (a, b))
    width, height = _enclosing_sides(a, b)
    return share((ax - bx).square() + (ay - by).square(), width.square() + height.square() + eps)


def _slant(boxes: Tensor) -> Tensor:
    """The angle between a box's diagonal and the vertical. That of a point is that of a square."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return torch.atan2(*sides.masked_fill((sides == 0).all(-1, keepdim=True), 1).unbind(-1))
