"""Ways to sort float32 or float64 scores in place, and which of them suits this processor.

NumPy's vectorised sort is the quickest by far on most. Where it has no vectors it is ten times slower, and on AMD Zen 4
its AVX-512 path is several times slower than its AVX2 one. A radix sort takes the same time on all. No flag tells these
cases apart, so they are told apart by a trial of a few milliseconds. Every way gives the same order.
"""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

Sorter = Callable[[np.ndarray], None]

RADIX_FROM = 2**15  # torch sorts fewer integers than this by comparing them
_WORTH_A_TRIAL = 2**18
_SLOW = 1.6  # times the yardstick; a good vectorised sort takes under 1, and the others about 3 or more


def radix_pays(scores: Tensor) -> bool:
    """Whether a radix sort is quicker than NumPy's for these scores."""
    return scores.numel() >= _WORTH_A_TRIAL and _numpy_is_slow(scores.element_size())


def sort_as_integers(values: np.ndarray) -> None:
    """torch sorts integers by radix. Floats order as their bits do, once the magnitudes of the negative are flipped."""
    if len(values) < RADIX_FROM:
        values.sort()
        return
    bits = values.view(f"i{values.itemsize}")
    flip_negative(bits)
    bits[:] = torch.from_numpy(bits).sort().values.numpy()
    flip_negative(bits)


def flip_negative(bits: np.ndarray) -> None:
    """In place, flip all bits but the sign of each negative number. Floats then order as these integers do."""
    bits ^= (bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max


@cache
def _numpy_is_slow(itemsize: int) -> bool:
    """The yardstick is NumPy's own radix sort of the same bytes, which it has for 16-bit integers.

    torch's would not do: it starts threads, and on a busy machine waits far longer for them than the trial takes.
    """
    sample = np.random.default_rng(0).standard_normal(RADIX_FROM).astype(f"f{itemsize}")

    def seconds(sort: Sorter) -> float:
        values, start = sample.copy(), time.perf_counter()
        sort(values)
        return time.perf_counter() - start

    def by_radix(values: np.ndarray) -> None:
        values.view(np.uint16).sort(kind="stable")

    numpy, radix = (min(seconds(sort) for _ in range(3)) for sort in (np.ndarray.sort, by_radix))
    return numpy > _SLOW * radix
