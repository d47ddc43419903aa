"""Compiling CPU loops, with the `[fast]` extra.

The loops are serial and release the GIL: numba's own thread pool is unsafe in forked workers, and would not respect
torch's thread count.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def jit(loop: Callable[..., Any], **options: Any) -> Any:
    """Compile at the first call, and keep the result on disk if any cache folder can be written."""
    try:
        return numba.njit(nogil=True, cache=True, **options)(loop)
    except RuntimeError:  # a read-only install and home
        return numba.njit(nogil=True, **options)(loop)


def summing(loop: Callable[..., Any]) -> Any:
    """As `jit`, but terms may be added in any order, which lets a sum use vectors, and x / 0 does not raise."""
    return jit(loop, fastmath={"reassoc", "contract"}, error_model="numpy")


def inlined(function: Callable[..., Any]) -> Any:
    """For arithmetic inside a `summing` loop, which must not be regrouped there."""
    return jit(function, fastmath={"contract"}, error_model="numpy", forceinline=True)


def template(loop: Callable[..., Any]) -> Any:
    """For a loop that takes a function. Its text becomes part of its caller's."""
    return numba.njit(inline="always")(loop)


def _difference(first: float, second: float) -> Any:
    return np.float64(first) - np.float64(second)


# For a `summing` loop, which must not regroup a subtraction: far from the origin that would cost digits.
difference = jit(_difference, fastmath=False)
