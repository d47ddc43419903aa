"""Greedy matching of detections to true objects, for every image, class, area range and threshold at once."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs
from torchmetrics_lite.kernels.boxes.order import places_in_runs, regroup, runs, take
from torchmetrics_lite.kernels.dispatch import kernel, loops

_MANY_STEPS = 32


@kernel(cpu=lambda order, groups, pairs, *others: loops.match_pairs(order, *pairs, *others))
def match_pairs(
    order: Tensor,
    groups: Tensor,
    pairs: Pairs,
    reusable: Tensor,
    ignored: Tensor,
    thresholds: Tensor,
    nearest_only: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The `pairs` that match: their detections, their true objects, and where [pairs, ranges, thresholds].

    `order` lists the detections that take part, by their rising `groups` and then best first. At each of the rising
    `thresholds`, each in turn takes the free true object that it overlaps most, the later of two equals. It takes one
    that is `ignored` [ranges, true objects] only for want of another. A `reusable` one stays free. With `nearest_only`,
    a detection may take nothing but the one that it overlaps most, the earlier of two equals. The result is in no
    particular order.
    """
    turn, truth, overlap = pairs
    if nearest_only:
        highest = overlap.new_zeros(len(order)).scatter_reduce_(0, turn, overlap, "amax")
        rivals = truth.masked_fill(overlap < highest[turn], len(reusable))
        first = torch.full_like(order, len(reusable)).scatter_reduce_(0, turn, rivals, "amin")
        turn, truth, overlap = take(truth == first[turn], turn, truth, overlap)
    reach = torch.bucketize(overlap, thresholds, right=True)  # a pair can match at this many of the lowest thresholds

    # Once a detection with no other choice has had its turn, its object is taken at all the thresholds that it reaches.
    # So a later pair of that object matters only if it reaches further, and of many duplicates few remain.
    certain = (_choices(turn, len(order)) == 1) & ~reusable.index_select(0, truth)
    floor = truth * (len(thresholds) + 1)
    taken = (floor + reach * certain).cummax(0).values.roll(1)
    taken[:1] = 0
    turn, truth, overlap, reach = take(floor + reach > taken, turn, truth, overlap, reach)

    # Groups do not interact, so step k serves the k-th remaining detection of every group.
    by_turn = regroup(overlap.view(torch.int64).argsort(stable=True), turn, len(order))  # and then by rising preference
    turn, truth, reach = (column.index_select(0, by_turn) for column in (turn, truth, reach))
    rows = order.index_select(0, turn)
    chooser, starts, choices = runs(turn)
    places = places_in_runs(groups[rows[starts]])
    if len(places) > _MANY_STEPS and places.max() > _MANY_STEPS:  # nor do the clusters within a group
        clusters, by_cluster = _clusters(chooser, truth, len(starts), len(reusable)).sort(stable=True)
        places[by_cluster] = places_in_runs(clusters)
    step = (places * 2 + (choices > 1))[chooser]  # an odd step is for those with a choice
    by_step = step.argsort(stable=True)
    rows, truth, reach, step = (column.index_select(0, by_step) for column in (rows, truth, reach, step))
    wins = _play(step, rows, truth, reach, reusable, ignored, len(thresholds))
    rows, truth, wins = take(wins.flatten(1).view(torch.uint8).amax(1) > 0, rows, truth, wins)
    return rows, truth, wins


def _play(
    step: Tensor, rows: Tensor, truth: Tensor, reach: Tensor, reusable: Tensor, ignored: Tensor, thresholds: int
) -> Tensor:
    """Where each pair matches, as [pairs, ranges, thresholds]. No true object occurs twice within a step."""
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


def _clusters(chooser: Tensor, truth: Tensor, choosers: int, truths: int) -> Tensor:
    """For each detection, the first of those that a chain of pairs joins it to."""
    first = torch.arange(choosers, device=chooser.device)
    while True:
        of_pairs = first[chooser]
        least = first.new_full((truths,), choosers).scatter_reduce_(0, truth, of_pairs, "amin")[truth]
        if torch.equal(least, of_pairs):
            return first
        first.scatter_reduce_(0, of_pairs, least, "amin")  # each cluster so far joins its least neighbour
        while not torch.equal(further := first[first], first):
            first = further


def _choices(turn: Tensor, count: int) -> Tensor:
    return turn.new_zeros(count).scatter_add_(0, turn, torch.ones_like(turn)).index_select(0, turn)
