"""The total of a large batch, widened as it is read."""

import math

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import floats_of
from torchmetrics_lite.kernels.jit import summing
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def sum_values(
    values: Tensor, weight: Tensor | None, nan_strategy: str | float, extremes: bool, constants: Constants
) -> Parts:
    """Finite values with no weights only, with no wide copy."""
    given = floats_of(values)
    if given is None or weight is not None or not given.size:
        return NotImplemented
    flat = given.ravel()
    parts = {"total": sum(in_threads(lambda part: _total(flat[part]), len(flat), 2**20)), "weight": len(flat)}
    if not math.isfinite(parts["total"]):
        return NotImplemented
    if extremes:
        parts["least"], parts["greatest"] = map(float, values.aminmax())
    return {name: torch.from_numpy(np.array(part, np.float64)) for name, part in parts.items()}


@summing
def _total(values: np.ndarray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total
