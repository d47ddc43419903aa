"""Sums of regression errors in NumPy. One column is widened a block at a time, which stays in the cache."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import BLOCK, floats_of, parts_from, total
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """At any sign of a fault this declines, and the definition describes it."""
    predicted, true = floats_of(preds), floats_of(target)
    if predicted is None or true is None:
        return NotImplemented
    if columns == 1 and not moments:
        predicted, true = predicted.ravel(), true.ravel()
    parts = sum_arrays(predicted, true, columns, moments)
    if not np.isfinite(parts["sums"]).all():
        return NotImplemented
    return parts_from(parts)


def sum_arrays(predicted: np.ndarray, true: np.ndarray, columns: int, moments: bool) -> dict[str, np.ndarray]:
    """The parts, from arrays that must be flat if there is one column and no moments."""
    if columns == 1 and not moments:
        absolute = squared = 0.0
        for start in range(0, len(true), BLOCK):
            error = predicted[start : start + BLOCK].astype(np.float64)
            error -= true[start : start + BLOCK]
            absolute += float(total(np.abs(error, error)))
            squared += float(np.vdot(error, error))
        return {"sums": np.array((len(true), len(true), absolute, squared)).reshape(4, 1)}
    return _sum_columns(predicted, true, columns, moments)


@quiet
def _sum_columns(predicted: np.ndarray, true: np.ndarray, columns: int, moments: bool) -> dict[str, np.ndarray]:
    error, true = (np.array(side.reshape(-1, columns).T, np.float64, order="C") for side in (predicted, true))
    counts, anchor = np.full(columns, true.shape[1]), true[:, 0].copy()
    error -= true
    parts = {"sums": np.array([counts, counts, np.abs(error, error).sum(1), np.square(error, error).sum(1)])}
    if moments:
        true -= anchor[:, None]
        offset = true.sum(1) / counts
        true -= offset[:, None]
        parts["target"] = np.array([counts, anchor, offset, np.square(true, true).sum(1)])
    return parts
