from functools import reduce

import numpy as np
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import floats_of, parts_from
from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.parts import Parts
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["sum_errors"]

_LANES = 256  # so many elements of short rows are read as one row, which lets vectors run across them
_GRAIN = 2**19  # the fewest elements that are worth a thread


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """One pass with no temporary. At any sign of a fault this declines."""
    given, wanted = floats_of(preds), floats_of(target)
    if given is None or wanted is None:
        return NotImplemented
    predicted, true = (np.ascontiguousarray(side).reshape(-1, columns) for side in (given, wanted))

    def sums_about(centre: np.ndarray) -> np.ndarray:
        def part(rows: slice) -> np.ndarray:
            return _sums(predicted[rows].ravel(), true[rows].ravel(), centre, moments)

        return reduce(np.add, in_threads(part, len(true), 1 + _GRAIN // columns))

    anchor = true[0].astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        count, absolute, squared, shifted, spread = sums = sums_about(anchor)
        if not np.isfinite(sums).all():
            return NotImplemented
        parts = {"sums": np.array([count, count, absolute, squared])}
        if moments:
            offset = shifted / count
            if (shifted * offset > 0.99 * spread).any():  # the anchor is so far out that digits would cancel
                shifted, spread = sums_about(anchor + offset)[3:]
            parts["target"] = np.array([count, anchor, offset, np.maximum(spread - shifted * (shifted / count), 0)])
    return parts_from(parts)


@summing
def _sums(predicted: np.ndarray, true: np.ndarray, centre: np.ndarray, moments: bool) -> np.ndarray:
    """For each column: the rows, the absolute and squared errors, and the target less the centre and its squares."""
    columns = len(centre)
    if columns == 1:  # sums in registers are quicker still
        absolute, squared, shifted, spread, middle = 0.0, 0.0, 0.0, 0.0, centre[0]
        for at in range(len(true)):
            error = difference(predicted[at], true[at])
            absolute += abs(error)
            squared += error * error
            if moments:
                shift = difference(true[at], middle)
                shifted += shift
                spread += shift * shift
        return np.array([len(true), absolute, squared, shifted, spread]).reshape(5, 1)
    lanes = columns * -(-_LANES // columns)
    sums, centres = np.zeros((5, lanes)), centre[np.arange(lanes) % columns]
    absolutes, squares, shifts, spreads = sums[1], sums[2], sums[3], sums[4]
    sums[0, :columns] = len(true) // columns
    for start in range(0, len(true), lanes):
        ours, theirs = predicted[start : start + lanes], true[start : start + lanes]
        for lane in range(len(theirs)):
            error = difference(ours[lane], theirs[lane])
            absolutes[lane] += abs(error)
            squares[lane] += error * error
        for lane in range(len(theirs) if moments else 0):
            shift = difference(theirs[lane], centres[lane])
            shifts[lane] += shift
            spreads[lane] += shift * shift
    return sums.reshape(5, -1, columns).sum(axis=1)
