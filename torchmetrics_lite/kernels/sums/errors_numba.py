import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import floats_of
from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.parts import Parts
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["sum_errors"]


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """One pass with no temporary, and a second for the moments. At any sign of a fault this declines."""
    given, wanted = floats_of(preds), floats_of(target)
    if given is None or wanted is None:
        return NotImplemented
    predicted, true = (np.ascontiguousarray(side).reshape(-1, columns) for side in (given, wanted))
    count, anchor, grain = np.full(columns, len(true)), true[0].astype(np.float64), 1 + 2**19 // columns
    with np.errstate(over="ignore", invalid="ignore"):
        sums = in_threads(lambda rows: _errors(predicted[rows], true[rows], anchor), len(true), grain)
        absolute, squared, shifted = np.sum(sums, 0)
        if not np.isfinite(squared).all():
            return NotImplemented
        parts = {"sums": [count, count, absolute, squared]}
        if moments:
            offset = shifted / count
            deviations = in_threads(lambda rows: _deviations(true[rows], anchor, offset), len(true), grain)
            parts["target"] = [count, anchor, offset, np.sum(deviations, 0)]
    return {name: torch.from_numpy(np.array(rows)) for name, rows in parts.items()}


@summing
def _errors(predicted: np.ndarray, true: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """`[3, columns]`: the sums of the absolute errors, of the squared ones, and of the target less the anchor."""
    sums = np.zeros((3, true.shape[1]))
    if true.shape[1] == 1:  # sums in registers can use vectors
        ours, theirs, absolute, squared, shifted = predicted.ravel(), true.ravel(), 0.0, 0.0, 0.0
        for row in range(len(theirs)):
            error = difference(ours[row], theirs[row])
            absolute += abs(error)
            squared += error * error
            shifted += difference(theirs[row], anchor[0])
        sums[0, 0], sums[1, 0], sums[2, 0] = absolute, squared, shifted
        return sums
    for row in range(len(true)):
        for column in range(true.shape[1]):
            error = difference(predicted[row, column], true[row, column])
            sums[0, column] += abs(error)
            sums[1, column] += error * error
            sums[2, column] += difference(true[row, column], anchor[column])
    return sums


@summing
def _deviations(true: np.ndarray, anchor: np.ndarray, offset: np.ndarray) -> np.ndarray:
    squares = np.zeros(true.shape[1])
    if true.shape[1] == 1:
        values, total = true.ravel(), 0.0
        for row in range(len(values)):
            total += difference(difference(values[row], anchor[0]), offset[0]) ** 2
        squares[0] = total
        return squares
    for row in range(len(true)):
        for column in range(true.shape[1]):
            squares[column] += difference(difference(true[row, column], anchor[column]), offset[column]) ** 2
    return squares
