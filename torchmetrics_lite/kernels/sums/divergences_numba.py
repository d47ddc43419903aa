"""The divergences of rows, in loops that numba makes into vectors."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.sums import divergences_numpy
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


@summing
def _of_logs(p: np.ndarray, q: np.ndarray, terms: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(p)):
        term = exp(np.float64(p[at])) * difference(p[at], q[at]) if p[at] < 700 else np.nan
        terms[at] = 0.0 if (p[at] == -np.inf) & (q[at] < np.inf) else term
    width = len(p) // len(values)
    for row in range(len(values)):
        total, ours = 0.0, 0
        for at in range(np.uint64(row * width), np.uint64(row * width + width)):
            total += terms[at]
            ours += p[at] > -np.inf
        values[row] = total if ours else np.nan


@summing
def _of_amounts(p: np.ndarray, q: np.ndarray, terms: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(p)):
        term = p[at] * log(np.float64(p[at]) / q[at]) if p[at] else 0.0
        terms[at] = term if (p[at] >= 0) & (q[at] >= 0) else np.nan
    width, ratios = len(p) // len(values), np.empty(len(values))
    for row in range(len(values)):
        total, ours, theirs = 0.0, 0.0, 0.0
        for at in range(np.uint64(row * width), np.uint64(row * width + width)):
            total += terms[at]
            ours += p[at]
            theirs += q[at]
        values[row], ratios[row] = total / ours, theirs / ours
    for row in range(len(values)):
        value = values[row] + log(ratios[row])
        values[row] = 0.0 if value < 0 else value
