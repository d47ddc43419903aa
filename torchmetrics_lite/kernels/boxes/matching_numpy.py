"""Matching the few boxes of one batch, where a plain loop costs less than the calls of tensor operations."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

__all__ = ["match_boxes", "paired_iou"]

_MOST_PAIRS = 2**18  # of any detection and any true box
_MOST_STEPS = 2**11  # of a loop

Side = tuple[Tensor, ...]


def match_boxes(
    order: Tensor,
    found: Side,
    true: Side,
    crowd: Tensor,
    reusable: Tensor,
    ignored: Tensor,
    thresholds: Tensor,
    nearest_only: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sets of thresholds are the bits of an integer."""
    floors = thresholds.numpy()
    if len(floors) > 62 or (close := _close_pairs(order, found, true, crowd.numpy(), floors[0])) is None:
        return NotImplemented
    truth, turn, overlap = close
    if nearest_only:
        by_turn = np.lexsort((-overlap, turn))
        nearest = by_turn[np.unique(turn[by_turn], return_index=True)[1]]
        truth, turn, overlap = truth[nearest], turn[nearest], overlap[nearest]
    if len(turn) * len(ignored) > _MOST_STEPS:
        return NotImplemented
    stays_free = reusable.tolist()
    reached = ((1 << floors.searchsorted(overlap, "right")) - 1).tolist()
    won = np.zeros((len(turn), len(ignored)), np.int64)
    turns, boxes = turn.tolist(), truth.tolist()
    for area, last_resort in enumerate(ignored.numpy()):
        taken = [0] * len(stays_free)
        for _, pairs in groupby(np.lexsort((-truth, -overlap, last_resort[truth], turn)).tolist(), turns.__getitem__):
            matched = 0
            for pair in pairs:
                won[pair, area] = bits = reached[pair] & ~matched & ~taken[boxes[pair]]
                matched |= bits
                taken[boxes[pair]] |= 0 if stays_free[boxes[pair]] else bits
    kept = won.any(1)
    wins = (won[kept, :, None] >> np.arange(len(floors))) & 1 == 1
    return torch.from_numpy(order.numpy()[turn[kept]]), torch.from_numpy(truth[kept]), torch.from_numpy(wins)


def paired_iou(order: Tensor, found: Side, true: Side, threshold: float) -> Tensor:
    close = _close_pairs(order, found, true, np.zeros(true[1].shape, bool), min(threshold, 1 - 1e-10))
    if close is None or len(close[0]) > _MOST_STEPS:
        return NotImplemented
    best_first = np.argsort(-close[2], kind="stable")
    result, used = [None] * true[1].numel(), set()
    for box, detection, iou in zip(*(column[best_first].tolist() for column in close), strict=True):
        if result[box] is None and detection not in used:
            result[box] = iou
            used.add(detection)
    return torch.from_numpy(np.array(result, np.float64))  # None becomes NaN


def _close_pairs(
    order: Tensor, found: Side, true: Side, crowd: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """As `overlapping_pairs`, with the true box first. None if there are many boxes."""
    rows = order.numpy()
    if not 0 < len(rows) * len(crowd) <= _MOST_PAIRS:
        return None
    boxes, areas, groups = (column.numpy() for column in found)
    true_boxes, true_areas, true_groups = (column.numpy() for column in true)
    truth, turn = np.divmod(np.flatnonzero(true_groups[:, None] == groups[rows]), len(rows))
    if len(turn) > 8 * _MOST_STEPS:
        return None
    ours, theirs, area = boxes[rows[turn]], true_boxes[truth], areas[rows[turn]]
    with np.errstate(all="ignore"):
        sides = np.maximum(np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2]), 0)
        shared = sides[:, 0] * sides[:, 1]
        share = shared / np.where(crowd[truth], area, (area + true_areas[truth]) - shared)
    iou = np.where(np.isfinite(share), np.abs(share), 0)
    close = iou >= least
    return truth[close], turn[close], iou[close]
