"""Arithmetic whose value and gradient stay finite at zero, and that NumPy's settings cannot stop."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from torch import Tensor

from torchmetrics_lite.tensors.devices import has_derivative, widen

F = TypeVar("F", bound=Callable[..., Any])


def quiet(function: F) -> F:
    """The function with torch's rules for floats in NumPy too: nothing warns or raises, whatever `np.seterr` says."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):  # as a decorator, it is not safe in threads before NumPy 2
            return function(*args, **kwargs)

    return cast(F, run)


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
