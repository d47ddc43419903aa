"""Pairing boxes off by their overlap alone, with no scores."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.box_tree import close_boxes
from torchmetrics_lite.kernels.boxes.candidates import HIGHEST_IOU, Side, close_pairs, rivals
from torchmetrics_lite.kernels.boxes.order import best_first, places_in_runs, runs, take
from torchmetrics_lite.kernels.boxes.overlap import tile_size
from torchmetrics_lite.kernels.dispatch import has_twins, kernel, loops

_BLOCK = 2**9  # pairs that `_greedy` sifts at once, before it looks at each that is left
_FEW_RIVALS = 8  # pairs for each box


def _few_pairs(order: Tensor, found: Side, true: Side, least: float) -> Any:
    """The columns of `box_pairs` by its loop, if groups are so small that all their pairs may be listed."""
    truths = true.area.numel()
    no_crowd = order.new_zeros(truths, dtype=torch.bool)
    return loops.box_pairs(order, found, true, no_crowd, least, _FEW_RIVALS * (order.numel() + truths))


def _pair_few(order: Tensor, found: Side, true: Side, threshold: float) -> Any:
    pairs = _few_pairs(order, found, true, min(threshold, HIGHEST_IOU))
    if pairs is NotImplemented:
        return pairs
    turn, truth, overlap = pairs
    return _pair_off(turn, truth, overlap, order.numel(), true.area.numel())[0]


@kernel(cpu=_pair_few)
def paired_iou(order: Tensor, found: Side, true: Side, threshold: float) -> Tensor:
    """The IoU of each true box with its partner, or NaN: in each group the best pair is taken, then the next best.

    The arguments are those of `box_pairs`. Pairs below the `threshold` are not taken.
    """
    least = min(max(threshold, torch.finfo(torch.float64).tiny), HIGHEST_IOU)
    pairs = close_boxes(order, found, true, torch.zeros_like(true.area, dtype=torch.bool), least)
    result, used = _pair_off(*pairs, len(order), len(true.area))
    if threshold == 0:  # what remains does not overlap, so it is enough to count each group's spare detections
        spare, single = found.group[order[~used]], result.isnan().nonzero()[:, 0]
        groups, by_group = true.group[single].sort(stable=True)
        partners = torch.searchsorted(spare, groups, right=True) - torch.searchsorted(spare, groups)
        result[single[by_group][places_in_runs(groups) < partners]] = 0
    return result


def paired_by(
    measure: Callable[[Tensor, Tensor], Tensor], order: Tensor, found: Side, true: Side, threshold: float
) -> Tensor:
    """As `paired_iou`, by a `measure` [n] of corners [n, 4] and [n, 4] that may be negative.

    Such a measure also ranks the boxes that lie apart, so every pair of a group is a candidate. To bound the memory,
    they are taken a tile of whole groups at a time.
    """
    few = order.numel() + true.area.numel() <= tile_size(order) // _FEW_RIVALS and has_twins(order)
    if few and (listed := _few_pairs(order, found, true, 0.0)) is not NotImplemented:
        turn, truth, _ = listed
        overlap = measure(found.geometry.index_select(0, order[turn]), true.geometry.index_select(0, truth))
        turn, truth, overlap = take(overlap >= threshold, turn, truth, overlap)
        return _pair_off(turn, truth, overlap, order.numel(), true.area.numel())[0]
    groups, by_group = true.group.sort(stable=True)
    starts, counts = rivals(order, found, true._replace(group=groups))
    group, first, _ = runs(groups)
    pairs_before_group = (counts.cumsum(0) - counts)[first][group]
    tiles = runs(pairs_before_group // tile_size(order))[1].tolist()

    def overlap_of(corners: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
        return measure(found.geometry.index_select(0, rows), corners.index_select(0, truth))

    result = torch.full_like(true.area, torch.nan)
    for low, high in pairwise([*tiles, len(groups)]):
        turns = order[starts[low] : starts[high - 1] + counts[high - 1]]
        some = Side(*(column[by_group[low:high]] for column in true))
        pairs = close_pairs(turns, found, some, partial(overlap_of, some.geometry), threshold)
        result[by_group[low:high]] = _pair_off(*pairs, len(turns), high - low)[0]
    return result


@kernel(cpu=loops.pair_off)
def _pair_off(turn: Tensor, truth: Tensor, overlap: Tensor, detections: int, truths: int) -> tuple[Tensor, Tensor]:
    """The overlap [truths] of each true box with its partner, or NaN; and which [detections] have a partner."""
    result = overlap.new_full((truths,), torch.nan)
    used = turn.new_zeros(detections, dtype=torch.bool)
    # A pair that is the best left for both its boxes is one that the greedy rule takes; each round takes all such.
    left = best_first(overlap)
    while count := len(left):
        merit = torch.arange(count, 0, -1, device=left.device)
        mutual = torch.ones_like(left, dtype=torch.bool)
        for boxes, size in ((turn[left], detections), (truth[left], truths)):
            mutual &= merit == merit.new_zeros(size).scatter_reduce_(0, boxes, merit, "amax")[boxes]
        taken = left[mutual]
        used[turn[taken]], result[truth[taken]] = True, overlap[taken]
        left = left[~used[turn[left]] & result[truth[left]].isnan()]
        if 4 * len(left) > 3 * count:  # where many boxes lie on one another, a round settles only one pair
            taken = left[_greedy(turn[left], truth[left])]
            used[turn[taken]], result[truth[taken]] = True, overlap[taken]
            break
    return result, used


def _greedy(first: Tensor, second: Tensor) -> Tensor:
    """The places of the pairs that are taken in turn, each if both its members are still free."""
    ones, others = first.cpu().numpy(), second.cpu().numpy()
    one_free, other_free = np.ones(ones.max() + 1, bool), np.ones(others.max() + 1, bool)
    taken = []
    for start in range(0, len(ones), _BLOCK):
        block = slice(start, start + _BLOCK)
        open_ = start + np.flatnonzero(one_free[ones[block]] & other_free[others[block]])
        for place, one, other in zip(open_.tolist(), ones[open_].tolist(), others[open_].tolist(), strict=True):
            if one_free[one] and other_free[other]:
                one_free[one] = other_free[other] = False
                taken.append(place)
    return torch.tensor(taken, dtype=torch.int64, device=first.device)
