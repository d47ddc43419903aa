"""Sorting scores, and ranking one sorted list in another."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorters import radix_pays
from torchmetrics_lite.kernels.dispatch import kernel

__all__ = ["rank_in", "sort_apart"]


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
