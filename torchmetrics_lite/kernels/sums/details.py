"""Sums of regression errors with weights, and all that is kept beside them: moments, extremes and other terms."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.kernels.sums.moments import moments_of, pair_moments_of
from torchmetrics_lite.tensors.devices import Constants, widen
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen

LEAST_TARGET = 2.0**-52  # what a smaller target counts as in a relative error, as in scikit-learn

# The loop in errors.cpp takes a bit for each of these parts that is wanted. "least" brings "greatest", and "relative"
# brings "zeros".
LOOP_DETAILS = ("target", "least", "pairs", "relative", "symmetric", "scale", "log_cosh", "squared_log", "powers")


class Wanted(NamedTuple):
    """The parts beside "sums", for rows of `columns`."""

    columns: int
    moments: bool = False  # "target"
    extremes: bool = False  # "least" and "greatest"
    pairs: bool = False
    terms: tuple[str, ...] = ()
    power: float = 1.0


class Elements(NamedTuple):
    """What a term is made of, as wide tensors."""

    preds: Tensor
    target: Tensor
    size: Tensor  # of the error
    power: float


def _symmetric(x: Elements) -> Tensor:
    both = abs(x.preds) + abs(x.target)
    return 2 * x.size / (both + (both == 0))


def _log_cosh(x: Elements) -> Tensor:
    """It keeps its digits near 0, and beyond 20 it is a straight line."""
    near = x.size.clip(max=20)
    grown = torch.expm1(near)
    return torch.log1p(grown * grown / (2 * grown + 2)) + (x.size - near)


def _squared_log(x: Elements) -> Tensor:
    """One logarithm of a ratio, since two would cancel far from the origin. It is not finite from -1 down."""
    return torch.log1p(x.size / (1 + torch.minimum(x.preds, x.target)).clip(min=0)) ** 2


TERMS: dict[str, Callable[[Elements], Tensor]] = {
    "relative": lambda x: x.size / abs(x.target).clip(min=LEAST_TARGET),
    "zeros": lambda x: abs(x.target) < LEAST_TARGET,
    "symmetric": _symmetric,
    "scale": lambda x: abs(x.target),
    "log_cosh": _log_cosh,
    "squared_log": _squared_log,
    "powers": lambda x: x.size**x.power,
}


def sum_details(preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants) -> Parts:
    """For inputs that are not empty: "sums", what is `wanted`, and the faults."""
    screen = Screen(constants)
    weight = screen.weights(weight)
    for name, values in (("bad_preds", preds), ("bad_target", target)):
        if "squared_log" in wanted.terms:
            screen.require(name, (widen(values) > -1) & values.isfinite(), values.detach())
        else:
            screen.finite(name, values)
    preds, target = (widen(screen.masked(values)).reshape(-1, wanted.columns) for values in (preds, target))
    size = (preds - target).abs()
    keep = torch.ones_like(size) if screen.keep is None else widen(screen.keep).reshape(size.shape)
    weight = keep if weight is None else screen.masked(weight).reshape(size.shape)
    weighted = size * weight
    parts = {"sums": torch.stack([keep.sum(0), weight.sum(0), weighted.sum(0), (weighted * size).sum(0)])}
    if wanted.pairs:
        parts["pairs"] = pair_moments_of(preds, target, weight)
    if wanted.moments:
        parts["target"] = parts["pairs"][:4, 1] if wanted.pairs else moments_of(target, weight)
    if wanted.extremes:
        left_out = keep == 0
        parts["least"] = target.masked_fill(left_out, math.inf).amin(0)
        parts["greatest"] = target.masked_fill(left_out, -math.inf).amax(0)
    elements = Elements(preds, target, size, wanted.power)
    return {**parts, **{name: (TERMS[name](elements) * weight).sum(0) for name in wanted.terms}, **screen.parts()}
