"""Generalised, distance and complete IoU, and their losses.

Each is the IoU less a penalty, which still tells near from far where boxes do not overlap.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.detection.ops.boxes import check_pair, is_recording, share, shared_and_union
from torchmetrics_lite.kernels.dispatch import loops, uses_loops, wants_gradient
from torchmetrics_lite.tensors.inputs import number, one_of

_EPS = 1e-7
_GENERALIZED, _DISTANCE, _COMPLETE = range(3)  # the penalties, as kernels/boxes/iou_variants.cpp numbers them


class _Measure(NamedTuple):
    """The IoU less a penalty."""

    penalty: int
    eps: float = 0.0  # added to the squared diagonal
    weight_eps: float = 0.0  # added to the divisor of the aspect ratios' weight
    loss_eps: float | None = None  # see `_iou_and_union`

    def of(self, a: Tensor, b: Tensor) -> Tensor:
        """The definition, for corners [..., 4] that broadcast."""
        a, b = _upright(a), _upright(b)
        if self.penalty == _GENERALIZED:
            return _generalized(a, b, self.loss_eps)
        if self.penalty == _DISTANCE:
            return _distance(a, b, self.eps, self.loss_eps)
        return _complete(a, b, self.eps, self.weight_eps, self.loss_eps)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor, *, aligned: bool = False) -> Tensor:
    """The IoU, less the share of the least enclosing box that neither box covers. It runs from -1 to 1.

    `boxes1` [..., n, 4] and `boxes2` [..., m, 4] are corners (xyxy), and give [..., n, m]. `aligned` and the type of
    the result are as in `box_iou`. An inverted side counts as one of no length.

    >>> generalized_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [30, 0, 40, 10]]))
    tensor([[ 0.6000, -0.5000]])
    """
    return _compare("generalized_box_iou", _Measure(_GENERALIZED), boxes1, boxes2, aligned)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = _EPS, *, aligned: bool = False) -> Tensor:
    """The IoU, less the squared distance between the centres over the squared diagonal of the least enclosing box.

    It runs from -1 to 1. `eps` is added to the squared diagonal. `boxes1`, `boxes2` and `aligned` are as in
    `generalized_box_iou`.

    >>> distance_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [10, 0, 20, 10]]))
    tensor([[ 0.5800, -0.2000]])
    """
    return _compare("distance_box_iou", _Measure(_DISTANCE, _checked(eps)), boxes1, boxes2, aligned)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = _EPS, *, aligned: bool = False) -> Tensor:
    """`distance_box_iou`, less a penalty for unlike aspect ratios. It runs from -1.5 to 1. A point counts as a square.

    `boxes1`, `boxes2`, `eps` and `aligned` are as there.

    >>> complete_box_iou(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6], [10, 0, 20, 10]]))
    tensor([[ 0.5786, -0.2000]])
    """
    measure = _Measure(_COMPLETE, _checked(eps), _checked(eps))
    return _compare("complete_box_iou", measure, boxes1, boxes2, aligned)


def generalized_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `generalized_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. `eps` is added to each area that divides.

    >>> generalized_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[30, 0, 40, 10]]))
    tensor([1.5000])
    """
    measure = _Measure(_GENERALIZED, loss_eps=_checked(eps))
    return _loss("generalized_box_iou_loss", measure, boxes1, boxes2, reduction)


def distance_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `distance_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. `eps` is added to the union and to the squared
    diagonal.

    >>> distance_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[10, 0, 20, 10]]), "mean")
    tensor(1.2000)
    """
    measure = _Measure(_DISTANCE, _checked(eps), loss_eps=_checked(eps))
    return _loss("distance_box_iou_loss", measure, boxes1, boxes2, reduction)


def complete_box_iou_loss(boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = _EPS) -> Tensor:
    """1 - `complete_box_iou` of each of `boxes1` [..., 4] with its counterpart in `boxes2` [..., 4].

    `reduction` is "none", "mean" or "sum"; the mean of no boxes is 0. As in torchvision, `eps` goes only into the
    weight of the aspect ratios' penalty, and the union and the squared diagonal always get 1e-7.

    >>> complete_box_iou_loss(torch.tensor([[0, 0, 10, 10]]), torch.tensor([[0, 0, 10, 6]]))
    tensor([0.4214])
    """
    measure = _Measure(_COMPLETE, _EPS, _checked(eps), loss_eps=_EPS)
    return _loss("complete_box_iou_loss", measure, boxes1, boxes2, reduction)


def _checked(eps: float) -> float:
    return number("eps", eps, 0, math.inf)


def _compare(caller: str, measure: _Measure, boxes1: Tensor, boxes2: Tensor, aligned: bool) -> Tensor:
    a, b, dtype = check_pair(caller, boxes1, boxes2, "xyxy", aligned)
    if not aligned:
        return measure.of(a.unsqueeze(-2), b.unsqueeze(-3)).to(dtype)
    values = loops.iou_measures(a, b, *measure) if _may_loop() and not wants_gradient((a, b)) else NotImplemented
    return (measure.of(a, b) if values is NotImplemented else values).to(dtype)


def _loss(caller: str, measure: _Measure, boxes1: Tensor, boxes2: Tensor, reduction: str) -> Tensor:
    one_of("reduction", reduction, ("none", "mean", "sum"))
    a, b, dtype = check_pair(caller, boxes1, boxes2, "xyxy", aligned=True)
    values = loops.iou_measures(a, b, *measure) if a.is_cpu and _may_loop() else NotImplemented
    if values is NotImplemented:
        losses = 1 - measure.of(a, b).to(dtype)
    else:
        losses = _WithGradient.apply(a, b, (1 - values.to(dtype), measure))
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" and losses.numel() else losses.sum()


def _may_loop() -> bool:
    """Forward mode, `torch.func` and whatever records the operations follow the definition."""
    return not is_recording() and uses_loops() and not torch._C._are_functorch_transforms_active()


class _WithGradient(torch.autograd.Function):
    """Gives losses that a loop has computed the gradient of another loop, or for a double backward the definition's."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, computed: tuple[Tensor, _Measure]) -> Tensor:
        losses, ctx.measure = computed
        ctx.save_for_backward(a, b)
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), twice = ctx.saved_tensors, torch.is_grad_enabled()
        if not twice and _may_loop():
            gradients = loops.iou_loss_gradients(a, b, *ctx.measure, gradient)
            if gradients is not NotImplemented:
                return *gradients, None
        with torch.enable_grad():  # the views keep the two gradients apart, even if `a` is `b` or was made from it
            a, b = (
                boxes.view_as(boxes) if boxes.requires_grad else boxes.detach().requires_grad_() for boxes in (a, b)
            )
            losses = 1 - ctx.measure.of(a, b).to(gradient.dtype)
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


def _generalized(a: Tensor, b: Tensor, loss_eps: float | None) -> Tensor:
    iou, union = _iou_and_union(a, b, loss_eps)
    width, height = _enclosing_sides(a, b)
    enclosing = width * height
    return iou - share(enclosing - union, enclosing + loss_eps if loss_eps else enclosing)


def _distance(a: Tensor, b: Tensor, eps: float, loss_eps: float | None) -> Tensor:
    return _iou_and_union(a, b, loss_eps)[0] - _apartness(a, b, eps)


def _complete(a: Tensor, b: Tensor, eps: float, weight_eps: float, loss_eps: float | None) -> Tensor:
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
