"""Greedy matching of detections to true boxes, for every image, class, area range and threshold at once."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.order import best_first, places, regroup, runs, spread
from torchmetrics_lite.kernels.boxes.overlap import intersection, tile_size
from torchmetrics_lite.kernels.dispatch import kernel

__all__ = ["match_boxes", "overlapping_pairs", "paired_iou"]

_BLOCK = 2**9  # pairs that `_greedy` sifts at once, before it looks at each that is left


@kernel("numba", "numpy", numba_from=2**17)
def match_boxes(
    order: Tensor,
    found: tuple[Tensor, Tensor, Tensor],
    true: tuple[Tensor, Tensor, Tensor],
    crowd: Tensor,
    reusable: Tensor,
    ignored: Tensor,
    thresholds: Tensor,
    nearest_only: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs that match: their detections [pairs], their true boxes [pairs], and where [pairs, ranges, thresholds].

    `found` and `true` are corners [n, 4], areas [n] and groups [n]; only boxes of one group can match. `order` lists
    the detections that take part, by rising group and then best first. At each of the rising `thresholds`, each in
    turn takes the free true box that it overlaps most, the later of two equals. It takes one that is `ignored`
    [ranges, true boxes] only for want of another. A `reusable` box stays free. With `nearest_only`, a detection may
    take nothing but the box that it overlaps most, the earlier of two equals. Pairs come in no particular order.
    """
    turn, truth, iou = overlapping_pairs(order, found, true, crowd, float(thresholds[0]))
    if nearest_only:
        highest = iou.new_zeros(len(order)).scatter_reduce_(0, turn, iou, "amax")
        rivals = truth.masked_fill(iou < highest[turn], len(crowd))
        first = torch.full_like(order, len(crowd)).scatter_reduce_(0, turn, rivals, "amin")
        turn, truth, iou = _take(truth == first[turn], turn, truth, iou)
    reach = torch.bucketize(iou, thresholds, right=True)  # a pair can match at this many of the lowest thresholds

    # Once a detection with no other choice has had its turn, its box is taken at all the thresholds that it reaches.
    # So a later pair of that box matters only if it reaches further, and of many duplicates few remain.
    certain = (_choices(turn, len(order)) == 1) & ~reusable.index_select(0, truth)
    floor = truth * (len(thresholds) + 1)
    taken = (floor + reach * certain).cummax(0).values.roll(1)
    taken[:1] = 0
    turn, truth, iou, reach = _take(floor + reach > taken, turn, truth, iou, reach)

    # Groups do not interact, so step k serves the k-th remaining detection of every group.
    by_turn = regroup(iou.view(torch.int64).argsort(stable=True), turn, len(order))  # and then by rising preference
    turn, truth, reach = (column.index_select(0, by_turn) for column in (turn, truth, reach))
    rows = order.index_select(0, turn)
    chooser, starts, choices = runs(turn)
    step = (places(found[2][rows[starts]]) * 2 + (choices > 1))[chooser]  # an odd step is for those with a choice
    by_step = step.argsort(stable=True)
    rows, truth, reach, step = (column.index_select(0, by_step) for column in (rows, truth, reach, step))
    wins = _play(step, rows, truth, reach, reusable, ignored, len(thresholds))
    rows, truth, wins = _take(wins.flatten(1).view(torch.uint8).amax(1) > 0, rows, truth, wins)
    return rows, truth, wins


@kernel("numpy")
def paired_iou(order: Tensor, found: tuple[Tensor, ...], true: tuple[Tensor, ...], threshold: float) -> Tensor:
    """The IoU of each true box with its partner, or NaN: in each group the best pair is taken, then the next best.

    The arguments are those of `match_boxes`. Pairs below the `threshold` are not taken.
    """
    least = min(max(threshold, torch.finfo(torch.float64).tiny), 1 - 1e-10)
    turn, truth, iou = overlapping_pairs(order, found, true, torch.zeros_like(true[1], dtype=torch.bool), least)
    result = torch.full_like(true[1], torch.nan)
    used = torch.zeros_like(order, dtype=torch.bool)
    # A pair that is the best left for both its boxes is one that the greedy rule takes; each round takes all such.
    left = best_first(iou)
    while count := len(left):
        merit = torch.arange(count, 0, -1, device=left.device)
        mutual = torch.ones_like(left, dtype=torch.bool)
        for boxes, size in ((turn[left], len(used)), (truth[left], len(result))):
            mutual &= merit == merit.new_zeros(size).scatter_reduce_(0, boxes, merit, "amax")[boxes]
        taken = left[mutual]
        used[turn[taken]], result[truth[taken]] = True, iou[taken]
        left = left[~used[turn[left]] & result[truth[left]].isnan()]
        if 4 * len(left) > 3 * count:  # where many boxes lie on one another, a round settles only one pair
            taken = left[_greedy(turn[left], truth[left])]
            used[turn[taken]], result[truth[taken]] = True, iou[taken]
            break
    if threshold == 0:  # what remains does not overlap, so it is enough to count each group's spare detections
        spare, single = found[2][order[~used]], result.isnan().nonzero()[:, 0]
        groups, by_group = true[2][single].sort(stable=True)
        partners = torch.searchsorted(spare, groups, right=True) - torch.searchsorted(spare, groups)
        result[single[by_group][places(groups) < partners]] = 0
    return result


def overlapping_pairs(
    order: Tensor, found: tuple[Tensor, ...], true: tuple[Tensor, ...], crowd: Tensor, least: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair of one group with an IoU of `least` or more: the place in `order`, the true box and the IoU.

    The arguments are those of `match_boxes`. Pairs come by true box, then by place. A `crowd` overlaps a detection
    by the share of the detection that it covers. Memory is that of the pairs returned and of one tile.
    """
    (boxes, areas, groups), (true_boxes, true_areas, true_groups) = found, true
    groups = groups.index_select(0, order)
    starts = torch.searchsorted(groups, true_groups)
    counts = torch.searchsorted(groups, true_groups, right=True) - starts
    tiles = runs((counts.cumsum(0) - counts) // (tile_size(order) // 4))[1].tolist() or [0]
    parts = []
    for low, high in pairwise([*tiles, len(counts)]):
        truth, turn = spread(starts[low:high], counts[low:high])
        truth += low
        rows = order.index_select(0, turn)
        shared = intersection(boxes.index_select(0, rows).T, true_boxes.index_select(0, truth).T)
        area = areas.index_select(0, rows)
        union = torch.where(crowd.index_select(0, truth), area, (area + true_areas.index_select(0, truth)) - shared)
        iou = shared.div_(union).nan_to_num_(0, 0, 0).abs_()
        parts.append(_take(iou >= least, turn, truth, iou))
    turn, truth, iou = (torch.cat(column) for column in zip(*parts, strict=True))
    return turn, truth, iou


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


def _play(
    step: Tensor, rows: Tensor, truth: Tensor, reach: Tensor, reusable: Tensor, ignored: Tensor, thresholds: int
) -> Tensor:
    """Where each pair matches, as [pairs, ranges, thresholds]. No true box occurs twice within a step."""
    ranges, device = len(ignored), step.device
    ladder = torch.ones(thresholds + 1, thresholds, dtype=torch.bool, device=device).tril_(-1)
    wins = ladder[:, None].repeat(1, ranges, 1).index_select(0, reach)
    free = torch.ones(len(reusable), ranges, thresholds, dtype=torch.bool, device=device)
    chooser = runs(rows)[0]
    _, starts, lengths = runs(step)
    for number, start, length in torch.stack([step[starts], starts, lengths], dim=1).tolist():
        now = slice(start, start + length)
        boxes = truth[now]
        still_free = free.index_select(0, boxes)
        won = wins[now].logical_and_(still_free)
        if number % 2:
            merit = torch.arange(1, length + 1, device=device)[:, None] + length * ~ignored[:, boxes].T
            bids = won * merit.int()[:, :, None]
            owner = (chooser[now] - chooser[start])[:, None, None].expand_as(bids)
            won &= bids == torch.zeros_like(bids).scatter_reduce_(0, owner, bids, "amax").gather(0, owner)
        free.index_copy_(0, boxes, still_free.logical_xor_(won).logical_or_(reusable[boxes, None, None]))
    return wins


def _choices(turn: Tensor, count: int) -> Tensor:
    return turn.new_zeros(count).scatter_add_(0, turn, torch.ones_like(turn)).index_select(0, turn)


def _take(mask: Tensor, *columns: Tensor) -> list[Tensor]:
    rows = mask.nonzero()[:, 0]
    return [column.index_select(0, rows) for column in columns]
