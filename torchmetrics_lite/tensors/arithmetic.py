"""Arithmetic whose value and gradient stay finite at zero."""

import math

from torch import Tensor

from torchmetrics_lite.tensors.devices import has_derivative, widen


def divide(numerator: Tensor, denominator: Tensor, if_zero: float = math.nan) -> Tensor:
    """The wide quotient, and `if_zero` where the denominator is zero. The gradient is finite there too."""
    zero = denominator == 0
    if numerator.requires_grad or denominator.requires_grad:
        denominator = denominator.masked_fill(zero, 1)
    return (widen(numerator) / denominator).masked_fill_(zero, if_zero)


def root(squares: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0 instead of infinity."""
    if not has_derivative(squares):
        return squares.sqrt()
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)
