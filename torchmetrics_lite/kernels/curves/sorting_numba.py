"""A radix sort of scores, and ranking by one merge of two sorted lists."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorting_numpy import apart
from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads

_DIGIT = 11  # bits; as many counters as that gives stay in the first cache


def sort_apart(scores: Tensor, labels: Tensor, scratch: bool = False) -> list[tuple[Tensor, Tensor]]:
    return apart(_sort, scores.numpy(), labels.numpy(), scratch)


def _sort(values: np.ndarray) -> None:
    if len(values) < 2**_DIGIT:
        values.sort()
    else:
        _radix_sort(values.view(f"u{values.itemsize}"))


@jit
def _radix_sort(bits: np.ndarray) -> None:
    """Floats order as their bits do, once all bits of the negative and the sign of the others are flipped."""
    unsigned, width = bits.dtype.type, 8 * bits.itemsize
    last, mask = unsigned(width - 1), unsigned(2**_DIGIT - 1)
    sign = unsigned(1) << last
    counts = np.zeros((-(-width // _DIGIT), 2**_DIGIT), np.uint64)
    for index in range(len(bits)):
        key = unsigned(bits[index] ^ (unsigned(0) - (bits[index] >> last) | sign))
        bits[index] = key
        for digit in range(len(counts)):
            counts[digit, (key >> unsigned(_DIGIT * digit)) & mask] += np.uint64(1)
    source, spare = bits, np.empty_like(bits)
    for digit in range(len(counts)):
        if counts[digit].max() < len(bits):  # or else all have the same digit
            places, shift = np.cumsum(counts[digit]) - counts[digit], unsigned(_DIGIT * digit)
            for key in source:
                spare[places[(key >> shift) & mask]] = key
                places[(key >> shift) & mask] += np.uint64(1)
            source, spare = spare, source
    for index in range(len(bits)):
        bits[index] = source[index] ^ (unsigned((source[index] >> last) - unsigned(1)) | sign)


def rank_in(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    hay, keys = haystack.contiguous().numpy(), needles.contiguous().numpy()
    if len(hay) > 16 * len(keys) or not len(keys):
        return NotImplemented  # bisection is quicker
    less, up_to = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    in_threads(lambda part: _merge(hay, keys[part], less[part], up_to[part]), len(keys), 2**17)
    return torch.from_numpy(less), torch.from_numpy(up_to)


@jit
def _merge(hay: np.ndarray, keys: np.ndarray, less: np.ndarray, up_to: np.ndarray) -> None:
    """Each step moves on in one of the lists by arithmetic: a branch there could not be predicted."""
    passed, key = np.searchsorted(hay, keys[0]), 0
    while key < len(keys) and passed < len(hay):
        less[key] = passed
        behind = hay[passed] < keys[key]
        passed += behind
        key += not behind
    less[key:] = passed
    passed = 0
    for key in range(len(keys)):
        passed = max(passed, less[key])
        while passed < len(hay) and hay[passed] == keys[key]:
            passed += 1
        up_to[key] = passed
