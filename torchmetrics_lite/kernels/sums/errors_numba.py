"""Sums of regression errors in one pass, with the target's moments taken about its first row."""

from functools import reduce

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import floats_of, parts_from
from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_LANES = 256  # so many elements of short rows are read as one row, which lets vectors run across them
_GRAIN = 2**18  # the fewest elements that are worth a thread


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """One pass with no temporary. At any sign of a fault this declines."""
    given, wanted = floats_of(preds), floats_of(target)
    if given is None or wanted is None:
        return NotImplemented
    predicted, true = (np.ascontiguousarray(side).reshape(-1, columns) for side in (given, wanted))

    def sums_about(centre: np.ndarray) -> np.ndarray:
        def part(rows: slice) -> np.ndarray:
            sides = predicted[rows].ravel(), true[rows].ravel()
            if columns > 1:
                return _sums(*sides, centre, moments)
            about = _shifts(sides[1], centre[0]) if moments else (0, 0)
            return np.array([len(sides[1]), *_errors(*sides), *about])[:, None]

        return reduce(np.add, in_threads(part, len(true), 1 + _GRAIN // columns))

    anchor = true[0].astype(np.float64)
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


# For one column, sums in registers are quicker still.


@summing
def _errors(predicted: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    absolute, squared = 0.0, 0.0
    for at in range(len(true)):
        error = difference(predicted[at], true[at])
        absolute += abs(error)
        squared += error * error
    return absolute, squared


@summing
def _shifts(true: np.ndarray, centre: float) -> tuple[float, float]:
    shifted, spread = 0.0, 0.0
    for at in range(len(true)):
        shift = difference(true[at], centre)
        shifted += shift
        spread += shift * shift
    return shifted, spread


@summing
def _sums(predicted: np.ndarray, true: np.ndarray, centre: np.ndarray, moments: bool) -> np.ndarray:
    """For each column: the rows, the absolute and squared errors, and the target less the centre and its squares."""
    columns = len(centre)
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
