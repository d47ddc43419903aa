"""The total and the extremes of a small batch, where NumPy's calls cost less than those of tensor operations."""

import math

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import floats_of, parts_from, total
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def sum_values(
    values: Tensor, weight: Tensor | None, nan_strategy: str | float, extremes: bool, constants: Constants
) -> Parts:
    """Finite values with positive weights only, in a small batch."""
    given, weights = floats_of(values), None if weight is None else floats_of(weight)
    if given is None or not 0 < given.size <= 2**16 or (weights is None) != (weight is None):
        return NotImplemented
    return parts_from(sum_arrays(given.ravel(), None if weights is None else weights.ravel(), extremes))


def sum_arrays(values: np.ndarray, weights: np.ndarray | None, extremes: bool) -> dict[str, np.ndarray] | None:
    """The parts, from flat arrays; None unless all values are finite and all weights positive."""
    values = values.astype(np.float64)
    if weights is None:
        summed, weight = total(values), float(len(values))
    elif weights.item(weights.argmin()) > 0:
        summed, weight = np.einsum("i,i", values, weights), total(weights)
    else:
        return None
    if not math.isfinite(summed):
        return None
    parts = {"total": np.array(summed), "weight": np.array(weight)}
    if extremes:
        parts["least"], parts["greatest"] = np.array(values[values.argmin()]), np.array(values[values.argmax()])
    return parts
