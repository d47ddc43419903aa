"""Sorting scores, and ranking one sorted list in another."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops


@kernel(cpu=loops.ascending)
def ascending(values: Tensor) -> Tensor:
    """One list of floats, sorted."""
    return values.sort().values


def _apart_loop(scores: Tensor, labels: Tensor, scratch: bool = False) -> list[tuple[Tensor, Tensor]]:
    if (found := loops.sort_apart(scores.contiguous(), labels.contiguous(), scratch)) is NotImplemented:
        return found
    size, counts = scores.shape[1], found[1].tolist()
    lengths = [length for hits, misses in counts for length in (hits, size - hits - misses, misses)]
    pieces = found[0].view(-1).split_with_sizes(lengths)
    return list(zip(pieces[::3], pieces[2::3], strict=True))


@kernel(cpu=_apart_loop)
def sort_apart(scores: Tensor, labels: Tensor, scratch: bool = False) -> list[tuple[Tensor, Tensor]]:
    """For each row, the ascending scores of label 1 and those of label 0. Apart, they need no permutation.

    With `scratch`, the scores may be overwritten.
    """
    rows = zip(scores, labels, strict=True)
    return [(values[kinds == 1].sort().values, values[kinds == 0].sort().values) for values, kinds in rows]


@kernel(cpu=loops.rank_in)
def rank_in(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    """For each needle, how many of the haystack are less, and how many are less or equal. Both are ascending."""
    return torch.searchsorted(haystack, needles), torch.searchsorted(haystack, needles, right=True)


def _levels_loop(negative: Tensor, positive: Tensor) -> tuple[Tensor, ...]:
    if (found := loops.levels_of(negative, positive)) is NotImplemented:
        return found
    levels, columns = found[0], found[1:]
    return columns if levels == columns[0].numel() else tuple(column[:levels] for column in columns)


@kernel(cpu=_levels_loop)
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
