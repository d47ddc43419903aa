"""Kernels as compiled CPU loops, with the `[fast]` extra.

The loops are serial and release the GIL: numba's own thread pool is unsafe in forked workers, and would not respect
torch's thread count.
"""

from collections.abc import Callable
from typing import Any

import numba

__all__ = ["jit"]


def jit(loop: Callable[..., Any]) -> Any:
    """Compile at the first call, and keep the result on disk if any cache folder can be written."""
    try:
        return numba.njit(nogil=True, cache=True)(loop)
    except RuntimeError:  # a read-only install and home
        return numba.njit(nogil=True)(loop)
