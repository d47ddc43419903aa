"""Counting pairs of classes by NumPy's `bincount`."""

from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import BLOCK, all_labels, best_classes, scores_of
from torchmetrics_lite.tensors.devices import Constants, array_of
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    scored = preds.ndim > target.ndim
    given, true = scores_of(preds) if scored else array_of(preds), array_of(target)
    if given is None or true is None or not true.size:
        return NotImplemented
    predicted = best_classes(given) if scored else given
    if predicted is None or not all_labels(true, classes, ignore_index):
        return NotImplemented
    predicted, true = predicted.ravel(), true.ravel()
    if not scored and not all_labels(predicted, classes):  # where the target is ignored, any prediction will do
        predicted, true = _counted(predicted, true, ignore_index)
        if true.size and not all_labels(predicted, classes):
            return NotImplemented
    if (counts := small_table(predicted, true, classes, ignore_index, matrix)) is not None:
        return {"counts": torch.from_numpy(counts)}
    cells = _cells(*_counted(predicted, true, ignore_index), classes, matrix)
    return {"counts": Cells(Scatter(torch.from_numpy(cells)))}


def small_table(
    predicted: np.ndarray, true: np.ndarray, classes: int, ignore_index: int | None, matrix: bool
) -> np.ndarray | None:
    """The counts of flat, checked labels; None if their table would be far larger than they are."""
    rows = classes if matrix else 3
    if rows * classes > max(len(true), 2**13):
        return None
    if not matrix and len(true) > max(classes**2, 2**11):  # a matrix takes fewer passes over the labels
        return linear_table(small_table(predicted, true, classes, ignore_index, True))
    step = max(4 * BLOCK, 4 * rows * classes)
    if len(true) > step:  # fresh pages for large temporaries would cost more than the counting
        blocks = [slice(start, start + step) for start in range(0, len(true), step)]
        return reduce(np.add, (_table(predicted[at], true[at], classes, ignore_index, matrix) for at in blocks))
    return _table(predicted, true, classes, ignore_index, matrix)


def _table(predicted: np.ndarray, true: np.ndarray, classes: int, ignore_index: int | None, matrix: bool) -> np.ndarray:
    cells = _cells(*_counted(predicted, true, ignore_index), classes, matrix)
    return np.bincount(cells, minlength=(classes if matrix else 3) * classes).reshape(-1, classes)


def linear_table(matrix: Any) -> np.ndarray:
    """As `linear_counts`."""
    hits = matrix.diagonal()
    return np.array([hits, matrix.sum(1) - hits, matrix.sum(0) - hits])


def _counted(predicted: np.ndarray, true: np.ndarray, ignore_index: int | None) -> tuple[np.ndarray, np.ndarray]:
    if ignore_index is None:
        return predicted, true
    keep = true != ignore_index
    return predicted[keep], true[keep]


def _cells(predicted: np.ndarray, true: np.ndarray, classes: int, matrix: bool) -> np.ndarray:
    predicted, true = predicted.astype(np.int64, copy=False), true.astype(np.int64, copy=False)
    if matrix:
        cells = true * classes
        cells += predicted
        return cells
    miss = predicted != true
    return np.concatenate([true + classes * miss, predicted[miss] + 2 * classes])
