"""Precision-recall curves, by walking the matched pairs of each class."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads

_GRAIN = 2**14  # the fewest pairs that are worth threads


def hit_precisions(
    counted: Tensor, class_starts: Tensor, positions: Tensor, wins: Tensor, ignored: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    first_pairs = torch.searchsorted(positions, class_starts)
    arrays = [tensor.contiguous().numpy() for tensor in (counted, class_starts, first_pairs, positions, wins, ignored)]
    ranges, curves = wins.shape[1], wins.shape[2] * (len(class_starts) - 1)
    lengths = np.empty((ranges, curves), np.int64)
    _count(arrays[2], *arrays[4:], lengths)
    starts = np.concatenate([[0], lengths.cumsum()])
    hits, precision = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.float64)

    def trace(classes: slice) -> None:
        _trace(*arrays, starts, classes.start, classes.stop, hits, precision)

    in_threads(trace, len(class_starts) - 1, 1 if len(positions) >= _GRAIN else len(class_starts))
    return torch.from_numpy(starts), torch.from_numpy(hits), torch.from_numpy(precision)


@jit
def _count(first_pairs: np.ndarray, wins: np.ndarray, ignored: np.ndarray, lengths: np.ndarray) -> None:
    """The true positives of each curve."""
    _, ranges, thresholds = wins.shape
    classes = len(first_pairs) - 1
    tally = np.empty((ranges, thresholds), np.int64)
    for label in range(classes):
        tally[:] = 0
        for pair in range(np.uint64(first_pairs[label]), np.uint64(first_pairs[label + 1])):
            for area in range(ranges):
                if not ignored[area, pair]:
                    for level in range(thresholds):
                        tally[area, level] += wins[pair, area, level]
        for area in range(ranges):
            for level in range(thresholds):
                lengths[area, level * classes + label] = tally[area, level]


@jit
def _trace(
    counted: np.ndarray,
    class_starts: np.ndarray,
    first_pairs: np.ndarray,
    positions: np.ndarray,
    wins: np.ndarray,
    ignored: np.ndarray,
    starts: np.ndarray,
    first_class: int,
    end_class: int,
    hits: np.ndarray,
    precision: np.ndarray,
) -> None:
    """Fill in the curves of some classes, each backwards, so that the best precision so far is the one wanted."""
    _, ranges, thresholds = wins.shape
    classes = len(class_starts) - 1
    for label in range(first_class, end_class):
        low, high = first_pairs[label], first_pairs[label + 1]
        seen, counts = np.empty(high - low, np.int64), np.empty(high - low, np.bool_)
        chosen, wrong = np.empty(high - low + 1, np.int64), np.empty(high - low + 1, np.int64)
        own_wins = wins[low:high]
        for area in range(ranges):
            running, position, skipped = 0, class_starts[label], ignored[area, low:high]
            for pair in range(high - low):
                while position <= positions[low + pair]:
                    running += counted[area, position]
                    position += 1
                seen[pair], counts[pair] = running, counted[area, position - 1]
            for level in range(thresholds):
                right, matched = np.uint64(0), 0
                for pair in range(len(seen)):  # with no branch: what is no true positive is overwritten by the next
                    won = own_wins[pair, area, level]
                    matched += won & counts[pair]
                    chosen[right], wrong[right] = pair, seen[pair] - matched
                    right += np.uint64(won & (not skipped[pair]))
                best, start = 0.0, starts[(area * thresholds + level) * classes + label]
                for hit in range(np.int64(right) - 1, -1, -1):
                    best = max(best, (hit + 1) / (hit + 1 + wrong[hit]))
                    hits[start + hit], precision[start + hit] = low + chosen[hit], best
