"""Greedy matching, one detection after another, with all thresholds at once as the bits of an integer."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs
from torchmetrics_lite.kernels.boxes.order import regroup
from torchmetrics_lite.kernels.jit import jit

_MOST_CHOICES = 256  # of one detection; they are sorted by insertion
_TOO_MANY_CHOICES = -1


def match_pairs(
    order: Tensor,
    groups: Tensor,
    pairs: Pairs,
    reusable: Tensor,
    ignored: Tensor,
    thresholds: Tensor,
    nearest_only: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    if len(thresholds) > 62:
        return NotImplemented
    by_turn = regroup(torch.arange(len(pairs.turn), device=order.device), pairs.turn, len(order))
    arrays = [tensor.contiguous().numpy() for tensor in (by_turn, *pairs, reusable, ignored.T, thresholds)]
    chosen, wins = np.empty(len(by_turn), np.int64), np.empty((len(by_turn), len(ignored), len(thresholds)), np.bool_)
    if (count := _match(*arrays, nearest_only, chosen, wins)) == _TOO_MANY_CHOICES:
        return NotImplemented
    turn, truth = (column.index_select(0, torch.from_numpy(chosen[:count])) for column in (pairs.turn, pairs.truth))
    return order.index_select(0, turn), truth, torch.from_numpy(wins[:count])


@jit
def _match(
    by_turn: np.ndarray,
    turns: np.ndarray,
    truth: np.ndarray,
    overlaps: np.ndarray,
    reusable: np.ndarray,
    ignored: np.ndarray,
    thresholds: np.ndarray,
    nearest_only: bool,
    chosen: np.ndarray,
    wins: np.ndarray,
) -> int:
    """Fill in the pairs that are `chosen` and their `wins`, and return their number."""
    total, ranges = ignored.shape
    taken, won = np.zeros((total, ranges), np.int64), np.empty((_MOST_CHOICES, ranges), np.int64)
    options, reach = np.empty(_MOST_CHOICES, np.int64), np.empty(_MOST_CHOICES, np.int64)
    count, at = 0, 0
    while at < len(by_turn):
        turn, choices = turns[by_turn[at]], 0
        while at < len(by_turn) and turns[by_turn[at]] == turn:
            if choices == _MOST_CHOICES:
                return _TOO_MANY_CHOICES
            pair, place = by_turn[at], choices  # the options are kept in falling preference
            while place and (
                overlaps[options[place - 1]] < overlaps[pair]
                or (overlaps[options[place - 1]] == overlaps[pair] and not nearest_only)
            ):
                options[place] = options[place - 1]
                place -= 1
            options[place] = pair
            choices = 1 if nearest_only else choices + 1
            at += 1

        still_open = 0
        for option in range(choices):
            level = 0
            for threshold in thresholds:
                level += overlaps[options[option]] >= threshold
            reach[option] = (1 << level) - 1
            for area in range(ranges):
                still_open |= reach[option] & ~taken[truth[options[option]], area]
        if not still_open:
            continue
        for area in range(ranges):
            settled = 0
            for last_resort in (False, True):
                for option in range(choices):
                    true = truth[options[option]]
                    if ignored[true, area] == last_resort:
                        won[option, area] = reach[option] & ~(taken[true, area] | settled)
                        settled |= won[option, area]
                        taken[true, area] |= 0 if reusable[true] else won[option, area]
        for option in range(choices):
            anywhere = 0
            for area in range(ranges):
                anywhere |= won[option, area]
            if anywhere:
                chosen[count] = options[option]
                for area in range(ranges):
                    for level in range(len(thresholds)):
                        wins[count, area, level] = (won[option, area] >> level) & 1
                count += 1
    return count
