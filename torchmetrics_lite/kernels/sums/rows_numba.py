"""The sums behind the distances of rows, in one pass over each row."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.sums import rows_numpy
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def compare_rows(
    preds: Tensor, target: Tensor, weight: Tensor | None, quantity: str, stored: bool, constants: Constants
) -> Parts:
    """As the NumPy twin, in one pass with no wide copy."""
    return rows_numpy.compare_rows(preds, target, weight, quantity, stored, constants, _sums)


def _sums(first: np.ndarray, second: np.ndarray, cosine: bool) -> np.ndarray:
    first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
    sums, loop = np.empty((3 if cosine else 2, len(first))), _products if cosine else _differences
    in_threads(lambda rows: loop(first, second, sums, rows.start, rows.stop), len(first), 1 + 2**19 // first.shape[1])
    return sums


@summing
def _products(first: np.ndarray, second: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        ours, theirs, both, our_squares, their_squares = first[row], second[row], 0.0, 0.0, 0.0
        for column in range(len(ours)):
            one, other = np.float64(ours[column]), np.float64(theirs[column])
            both += one * other
            our_squares += one * one
            their_squares += other * other
        sums[0, row], sums[1, row], sums[2, row] = both, our_squares, their_squares


@summing
def _differences(first: np.ndarray, second: np.ndarray, sums: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        ours, theirs, absolute, squared = first[row], second[row], 0.0, 0.0
        for column in range(len(ours)):
            gap = difference(ours[column], theirs[column])
            absolute += abs(gap)
            squared += gap * gap
        sums[0, row], sums[1, row] = absolute, squared
