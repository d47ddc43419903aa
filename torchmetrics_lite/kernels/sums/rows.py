"""Lengths of vectors, and distances between corresponding rows."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torchmetrics_lite.tensors.arithmetic import divide, root
from torchmetrics_lite.tensors.devices import Constants, wide, widen
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen

Dims = int | tuple[int, ...] | None

# The loop in rows.cpp takes a quantity's place here.
LOOP_QUANTITIES = (
    *("cosine_similarity", "cosine_distance", "manhattan_distance", "euclidean_distance"),
    *("kl_divergence", "kl_divergence_of_logs"),
)


def compare_rows(
    preds: Tensor, target: Tensor, weight: Tensor | None, quantity: str, stored: bool, constants: Constants
) -> Parts:
    """The faults, and for a quantity of each pair of rows "values" if they are `stored`, else "total" and "weight"."""
    screen = Screen(constants)
    weight = screen.weights(weight)
    screen.finite("bad_preds", preds, -1)
    screen.finite("bad_target", target, -1)
    scaled = not (_squares_fit(preds) and _squares_fit(target))
    preds, target = widen(preds), widen(target)
    if screen.keep is not None:  # before the arithmetic, or NaN would reach the gradient
        zero = constants.get(0, preds.dtype, preds.device)
        preds, target = preds.where(screen.keep.unsqueeze(-1), zero), target.where(screen.keep.unsqueeze(-1), zero)
    return row_parts(screen, _QUANTITIES[quantity](preds, target, scaled), weight, stored)


def row_parts(screen: Screen, values: Tensor, weight: Tensor | None, stored: bool) -> Parts:
    """From a value for each row, which must be finite for those that do not count."""
    if stored:
        return {"values": screen.masked(values, math.nan).flatten(), **screen.parts()}
    weight = screen.masked(torch.ones_like(values) if weight is None else weight)
    return {"total": (values * weight).sum(), "weight": weight.sum(), **screen.parts()}


def lengths(x: Tensor, dim: Dims, scaled: bool = True) -> Tensor:
    """`sqrt(sum(x ** 2))` of wide values. If they are `scaled` first, no square overflows or underflows."""
    if not scaled:
        return root(x.square().sum(dim))
    scale = _scale(x, dim)
    length = root((x / scale).square().sum(dim))
    return length * scale.reshape(length.shape)


def unit_rows(x: Tensor, scaled: bool = True) -> Tensor:
    """Wide vectors along the last dimension, of length 1; a zero vector stays zero."""
    x = x / _scale(x, -1) if scaled else x
    return divide(x, root(x.square().sum(-1, keepdim=True)), 0)


def _squares_fit(x: Tensor) -> bool:
    return x.dtype != torch.float64 and wide(x.device) == torch.float64


def _scale(x: Tensor, dim: Dims) -> Tensor:
    """A power of two near the greatest magnitude: dividing by it loses nothing."""
    size = x.detach().abs()
    greatest = size.amax(() if dim is None else dim, keepdim=True) if x.numel() else size.sum(dim, keepdim=True)
    exponent = greatest.log2().floor_().sub_(1).nan_to_num_(0, 0, 0)  # zero, inf and NaN are left as they are
    return exponent.exp2_().clamp_(min=torch.finfo(x.dtype).tiny)


def _cosine(first: Tensor, second: Tensor, scaled: bool) -> Tensor:
    return (unit_rows(first, scaled) * unit_rows(second, scaled)).sum(-1).clamp(-1, 1)


_QUANTITIES: dict[str, Callable[[Tensor, Tensor, bool], Tensor]] = {
    "cosine_similarity": _cosine,
    "cosine_distance": lambda first, second, scaled: 1 - _cosine(first, second, scaled),
    "manhattan_distance": lambda first, second, scaled: (first - second).abs().sum(-1),
    "euclidean_distance": lambda first, second, scaled: lengths(first - second, -1, scaled),
}
