"""Sorting scores, and ranking one sorted list in another."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorters import radix_pays
from torchmetrics_lite.kernels.dispatch import kernel


@kernel("numba", "numpy", numba_from=2**22, numba_if=lambda scores, *_: radix_pays(scores))
def sort_apart(scores: Tensor, labels: Tensor, scratch: bool = False) -> list[tuple[Tensor, Tensor]]:
    """For each row, the ascending scores of label 1 and those of label 0. Apart, they need no permutation.

    With `scratch`, the scores may be overwritten.
    """
    rows = zip(scores, labels, strict=True)
    return [(values[kinds == 1].sort().values, values[kinds == 0].sort().values) for values, kinds in rows]


@kernel("numba", "numpy", numba_from=2**22)
def rank_in(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    """For each needle, how many of the haystack are less, and how many are less or equal. Both are ascending."""
    return torch.searchsorted(haystack, needles), torch.searchsorted(haystack, needles, right=True)


@kernel("numpy")
def levels_of(negative: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct scores of two ascending lists, and how many of the positive and of the negative lie below each."""
    # Each positive's rank among the negatives is its place in the union, so the two lists merge with no sort.
    place = rank_in(negative, positive)[0] + torch.arange(len(positive), device=positive.device)
    is_positive = positive.new_zeros(len(positive) + len(negative), dtype=torch.bool).index_fill_(0, place, True)
    union = positive.new_empty(is_positive.shape).scatter_(0, place, positive)
    cuts, lengths = union.masked_scatter_(~is_positive, negative).unique_consecutive(return_counts=True)
    below = lengths.cumsum(0) - lengths
    positives_below = (is_positive.cumsum(0) - is_positive.long())[below]
    return cuts, positives_below, below - positives_below
