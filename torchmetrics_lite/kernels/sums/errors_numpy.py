import math

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import floats_of
from torchmetrics_lite.kernels.parts import Parts

__all__ = ["sum_errors"]

_BLOCK = 2**13  # its temporaries stay in the cache, and BLAS takes it in one thread


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    predicted, true = floats_of(preds), floats_of(target)
    if predicted is None or true is None:
        return NotImplemented
    if columns == 1 and not moments:
        return _pooled(predicted.ravel(), true.ravel())
    if true.size > 2**16:
        return NotImplemented
    error, true = (np.array(side.reshape(-1, columns).T, np.float64, order="C") for side in (predicted, true))
    count, anchor = np.full(columns, true.shape[1]), true[:, 0].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        error -= true
        parts = {"sums": np.array([count, count, np.abs(error, error).sum(1), np.square(error, error).sum(1)])}
        if not math.isfinite(parts["sums"].sum()):
            return NotImplemented
        if moments:
            true -= anchor[:, None]
            offset = true.sum(1) / count
            true -= offset[:, None]
            parts["target"] = np.array([count, anchor, offset, np.square(true, true).sum(1)])
    return {name: torch.from_numpy(part) for name, part in parts.items()}


def _pooled(predicted: np.ndarray, true: np.ndarray) -> Parts:
    absolute = squared = 0.0
    for start in range(0, len(true), _BLOCK):
        ours, theirs = predicted[start : start + _BLOCK], true[start : start + _BLOCK]
        if not math.isfinite(np.vdot(ours, theirs)):  # so it is if any one value is not
            return NotImplemented
        error = np.subtract(ours, theirs, dtype=np.float64)
        squared += np.vdot(error, error)
        absolute += np.vdot(error, np.sign(error))
    return {"sums": torch.from_numpy(np.array([len(true), len(true), absolute, squared])[:, None])}
