"""The divergences of rows, in loops that numba makes into vectors."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.jit import difference, inlined, summing
from torchmetrics_lite.kernels.sums import divergences_numpy
from torchmetrics_lite.kernels.sums.divergences_numpy import LEAST_TOTAL
from torchmetrics_lite.kernels.sums.elementary_numba import exp, log
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def diverge(p: Tensor, q: Tensor, weight: Tensor | None, logs: bool, stored: bool, constants: Constants) -> Parts:
    """As the NumPy twin, with no wide copy."""
    return divergences_numpy.diverge(p, q, weight, logs, stored, constants, _values)


def _values(p: np.ndarray, q: np.ndarray, logs: bool) -> np.ndarray:
    sides, terms, values = (p.ravel(), q.ravel()), np.empty(p.size), np.empty(len(p))
    (_of_logs if logs else _of_amounts)(*sides, terms, values)
    return values


# The terms are taken in one run, since rows may be too short for vectors. A bad row gets a value that is not finite.


@inlined
def _amount(logarithm: float) -> float:
    return 0.0 if logarithm < -700 else exp(np.float64(logarithm)) if logarithm < 700 else np.nan


@summing
def _of_logs(p: np.ndarray, q: np.ndarray, terms: np.ndarray, values: np.ndarray) -> None:
    first, second = np.empty(len(p)), np.empty(len(p))
    for at in range(len(p)):
        first[at] = _amount(p[at])
        second[at] = _amount(q[at])
        terms[at] = 0.0 if p[at] == -np.inf else first[at] * difference(p[at], q[at])
    _scaled_sums(first, second, terms, values, LEAST_TOTAL)


@summing
def _of_amounts(p: np.ndarray, q: np.ndarray, terms: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(p)):
        term = p[at] * log(np.float64(p[at]) / q[at]) if p[at] else 0.0
        terms[at] = term if (p[at] >= 0) & (q[at] >= 0) else np.nan
    _scaled_sums(p, q, terms, values, 0.0)


@summing
def _scaled_sums(p: np.ndarray, q: np.ndarray, terms: np.ndarray, values: np.ndarray, least: float) -> None:
    """Each row's sum of the terms, as it would be if the amounts `p` and `q` of the row had a sum of 1."""
    width, ratios = len(p) // len(values), np.empty(len(values))
    for row in range(len(values)):
        total, ours, theirs = 0.0, 0.0, 0.0
        for at in range(np.uint64(row * width), np.uint64(row * width + width)):
            total += terms[at]
            ours += p[at]
            theirs += q[at]
        trusted = (ours > least) & (theirs > least) & ((ours + theirs) * least < 1)
        values[row], ratios[row] = total / ours if trusted else np.nan, theirs / ours
    for row in range(len(values)):
        value = values[row] + log(ratios[row])
        values[row] = 0.0 if value < 0 else value
