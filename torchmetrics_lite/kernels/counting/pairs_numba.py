"""Counting the pairs of classes in segmentation maps, with the argmax taken a tile of pixels at a time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.counting.pairs import is_map, linear_counts
from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_LABELS = (torch.int64, torch.int32, torch.uint8)
_SCORES = (torch.float32, torch.float64)
_LANES = 4  # neighbouring pixels hit the same cell; separate tables keep each increment from waiting for the last
_TILE = 1024


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    """Label maps, or score maps `[N, classes, ...]`, in one pass. At any fault this declines."""
    scored = preds.ndim > target.ndim
    if target.dtype not in _LABELS or preds.dtype not in (_SCORES if scored else _LABELS) or not preds.numel():
        return NotImplemented
    if not is_map(preds, target, classes):
        return NotImplemented
    true = target.contiguous().numpy().ravel()
    if scored:
        scores = preds.numpy().reshape(len(preds), classes, -1)
        best = np.empty((len(preds), scores.shape[2]), np.int32)
        in_threads(
            lambda part: _argmax(scores, best, part.start, part.stop),
            scores.shape[2],
            1 + 2**18 // (len(preds) * classes),
        )
        predicted = best.ravel()
    else:
        predicted = preds.contiguous().numpy().ravel()

    ignoring, ignored = ignore_index is not None, ignore_index or 0
    tables = in_threads(lambda part: _count(predicted[part], true[part], classes, ignoring, ignored), len(true), 2**18)
    if not all(map(len, tables)):
        return NotImplemented
    counts = torch.from_numpy(np.stack(tables).reshape(len(tables), classes, classes, _LANES).sum((0, 3)))
    return {"counts": counts if matrix else linear_counts(counts)}


@jit
def _count(predicted: np.ndarray, true: np.ndarray, classes: int, ignoring: bool, ignored: int) -> np.ndarray:
    """Flat counts `[true, predicted, lane]`, or none if a label is out of range.

    A tile's cells are found and checked in a loop that vectorises; only then is any used as an index.
    """
    size = classes * classes
    cells = np.empty(_TILE, np.uint32)
    counts = np.zeros(_LANES * (size + 1), np.int64)  # the last cell of each lane takes what is ignored
    for start in range(0, len(true), _TILE):
        rows, columns = true[start : start + _TILE], predicted[start : start + _TILE]
        bad: Any = False
        for i in range(len(rows)):
            row, column = np.int64(rows[i]), np.int64(columns[i])
            skip = ignoring & (row == ignored)
            bad |= (not skip) & ((np.uint64(row) >= np.uint64(classes)) | (np.uint64(column) >= np.uint64(classes)))
            cells[i] = size if skip else np.int32(row) * np.int32(classes) + np.int32(column)
        if bad:
            return counts[:0]
        for i in range(len(rows)):
            counts[np.uint64(cells[i] * _LANES + (i & (_LANES - 1)))] += 1
    return counts[: _LANES * size]


@jit
def _argmax(scores: np.ndarray, best: np.ndarray, first: int, last: int) -> None:
    """The best class of positions `first` to `last` of `[N, classes, positions]`, or -1 where a score is NaN."""
    for sample in range(len(scores)):
        for start in range(first, last, _TILE):
            stop = min(start + _TILE, last)
            top, winner = scores[sample, 0, start:stop].copy(), best[sample, start:stop]
            winner[:] = 0
            for label in range(1, scores.shape[1]):
                row = scores[sample, label, start:stop]
                for i in range(len(row)):
                    better = (row[i] > top[i]) | (row[i] != row[i])
                    winner[i] = label if better else winner[i]
                    top[i] = row[i] if better else top[i]
            for i in range(len(top)):
                winner[i] = winner[i] if top[i] == top[i] else -1
