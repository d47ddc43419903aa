"""The distances of rows in NumPy, a block of rows at a time. Weights and extreme values are left to the definition."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import BLOCK, floats_of, parts_from
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

Sums = Callable[[np.ndarray, np.ndarray, bool], np.ndarray]

# Sums of squares in this range have lost nothing to overflow or underflow, and neither has a product of two.
_LEAST, _MOST = 1e-140, 1e140


def row_sums(first: np.ndarray, second: np.ndarray, cosine: bool) -> np.ndarray:
    """For each row: the product and each side's squares for a `cosine`, else the absolute and squared differences."""
    sums, ones = np.empty((3 if cosine else 2, len(first))), np.ones(first.shape[1])
    step = max(BLOCK // first.shape[1], 1)
    for start in range(0, len(first), step):
        rows = slice(start, start + step)
        one, other = first[rows].astype(np.float64), second[rows].astype(np.float64)
        if cosine:
            terms = [one * other, np.square(one, one), np.square(other, other)]
        else:
            terms = [np.abs(np.subtract(one, other, one), one), np.square(one, other)]
        for index, term in enumerate(terms):
            np.dot(term, ones, sums[index, rows])
    return sums


def compare_rows(
    preds: Tensor,
    target: Tensor,
    weight: Tensor | None,
    quantity: str,
    stored: bool,
    constants: Constants,
    sums_of: Sums = row_sums,
) -> Parts:
    first, second = floats_of(preds), floats_of(target)
    if first is None or second is None or weight is not None or not first.size:
        return NotImplemented
    width = first.shape[-1]
    return parts_from(compare_arrays(first.reshape(-1, width), second.reshape(-1, width), quantity, stored, sums_of))


@quiet
def compare_arrays(
    first: np.ndarray, second: np.ndarray, quantity: str, stored: bool, sums_of: Sums = row_sums
) -> dict[str, np.ndarray] | None:
    """The parts, from `[rows, width]`; None unless the values are finite and of an ordinary size."""
    cosine = quantity.startswith("cosine")
    sums = sums_of(first, second, cosine)
    squares = sums[1:]
    if not squares.max() < _MOST:
        return None
    may_underflow = np.float64 in (first.dtype, second.dtype) and squares.min() < _LEAST
    if may_underflow and (cosine or sums[0, squares[0] < _LEAST].any()):  # equal rows surely have not
        return None
    if cosine:
        products, lengths, other_squares = sums
        lengths *= other_squares
        lengths += 1e-300  # too little to show, but a zero vector then gives 0
        values = np.divide(products, np.sqrt(lengths, lengths), products).clip(-1, 1, products)
        values = values if quantity == "cosine_similarity" else 1 - values
    else:
        values = sums[0] if quantity == "manhattan_distance" else np.sqrt(sums[1])
    return row_arrays(values, stored)


def row_arrays(values: np.ndarray, stored: bool) -> dict[str, np.ndarray]:
    if stored:
        return {"values": values.copy()}
    return {"total": np.array(values.sum()), "weight": np.array(float(len(values)))}
