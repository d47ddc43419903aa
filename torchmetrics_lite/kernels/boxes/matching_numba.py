"""Greedy matching, one detection after another, with all thresholds at once as the bits of an integer."""

from bisect import bisect_right

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["match_boxes"]

_GRAIN = 2**16  # the fewest detections that are worth a thread
_MOST_CHOICES = 256  # of one detection; they are sorted by insertion
_NO_ROOM, _TOO_MANY_CHOICES = -1, -2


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
    if len(thresholds) > 62:
        return NotImplemented
    by_group = true[2].argsort(stable=True)
    truths = [column.index_select(0, by_group) for column in (*true, crowd, reusable, ignored.T)]
    turns, *arrays = (tensor.contiguous().numpy() for tensor in (order, *found, *truths, thresholds))
    groups = arrays[2]

    def match_part(part: slice) -> tuple[np.ndarray, ...] | None:
        # Each border moves on to the start of a group, so that no group is split between threads.
        start, stop = (
            bisect_right(turns, groups[turns[border - 1]], key=groups.__getitem__) if border else 0
            for border in (part.start, part.stop)
        )
        room = stop - start + 1  # nearly always enough, and pages that are not written cost nothing
        while True:
            rows, truth = np.empty(room, np.int64), np.empty(room, np.int64)
            wins = np.empty((room, len(ignored), len(thresholds)), np.bool_)
            if (count := _match(turns[start:stop], *arrays, nearest_only, rows, truth, wins)) >= 0:
                return rows[:count], truth[:count], wins[:count]
            if count == _TOO_MANY_CHOICES:
                return None
            room *= 4

    parts = in_threads(match_part, len(turns), _GRAIN)
    if any(part is None for part in parts):
        return NotImplemented
    rows, truth, wins = (torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True))
    return rows, by_group.index_select(0, truth), wins


@jit
def _match(
    order: np.ndarray,
    boxes: np.ndarray,
    areas: np.ndarray,
    groups: np.ndarray,
    true_boxes: np.ndarray,
    true_areas: np.ndarray,
    true_groups: np.ndarray,
    crowd: np.ndarray,
    reusable: np.ndarray,
    ignored: np.ndarray,
    thresholds: np.ndarray,
    nearest_only: bool,
    rows: np.ndarray,
    truth: np.ndarray,
    wins: np.ndarray,
) -> int:
    """Fill `rows`, `truth` and `wins`, and return the number of pairs, or else one of the two codes."""
    total, ranges = ignored.shape
    taken, won = np.zeros((total, ranges), np.int64), np.empty((total, ranges), np.int64)
    options, overlaps, reach = np.empty(total, np.int64), np.empty(total, np.float64), np.empty(total, np.int64)
    count, first = 0, 0
    for row in order:
        group = groups[row]
        while first < total and true_groups[first] < group:
            first += 1
        choices, box = 0, first
        while box < total and true_groups[box] == group:
            width = min(boxes[row, 2], true_boxes[box, 2]) - max(boxes[row, 0], true_boxes[box, 0])
            height = min(boxes[row, 3], true_boxes[box, 3]) - max(boxes[row, 1], true_boxes[box, 1])
            shared = max(width, 0.0) * max(height, 0.0)
            iou = np.divide(shared, areas[row] if crowd[box] else areas[row] + true_areas[box] - shared)
            iou = iou if 0 < iou < np.inf else 0.0
            if iou >= thresholds[0]:
                if choices == _MOST_CHOICES:
                    return _TOO_MANY_CHOICES
                place = choices  # the options are kept in falling preference
                while place and (overlaps[place - 1] < iou or (overlaps[place - 1] == iou and not nearest_only)):
                    options[place], overlaps[place] = options[place - 1], overlaps[place - 1]
                    place -= 1
                options[place], overlaps[place] = box, iou
                choices = 1 if nearest_only else choices + 1
            box += 1

        still_open = 0
        for option in range(choices):
            level = 0
            for threshold in thresholds:
                level += overlaps[option] >= threshold
            reach[option] = (1 << level) - 1
            for area in range(ranges):
                still_open |= reach[option] & ~taken[options[option], area]
        if not still_open:
            continue
        for area in range(ranges):
            settled = 0
            for last_resort in (False, True):
                for option in range(choices):
                    box = options[option]
                    if ignored[box, area] == last_resort:
                        won[option, area] = reach[option] & ~(taken[box, area] | settled)
                        settled |= won[option, area]
                        taken[box, area] |= 0 if reusable[box] else won[option, area]
        for option in range(choices):
            anywhere = 0
            for area in range(ranges):
                anywhere |= won[option, area]
            if anywhere:
                if count == len(rows):
                    return _NO_ROOM
                rows[count], truth[count] = row, options[option]
                for area in range(ranges):
                    for level in range(len(thresholds)):
                        wins[count, area, level] = (won[option, area] >> level) & 1
                count += 1
    return count
