import math

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants, array_of
from torchmetrics_lite.kernels.arrays import floats_of
from torchmetrics_lite.kernels.parts import Parts

__all__ = ["sum_values"]


def sum_values(
    values: Tensor, weight: Tensor | None, nan_strategy: str | float, extremes: bool, constants: Constants
) -> Parts:
    """Finite values with positive weights only, in a small batch."""
    given = floats_of(values)
    if given is None or not 0 < given.size <= 2**16:
        return NotImplemented
    given = given.astype(np.float64).ravel()
    if weight is None:
        amounts, total_weight = np.ones(len(given)), float(len(given))
    elif (weights := array_of(weight)) is not None and (amounts := weights.astype(np.float64).ravel()).min() > 0:
        total_weight = float(np.vdot(amounts, np.ones(len(given))))
    else:
        return NotImplemented
    parts: Parts = {"total": np.vdot(given, amounts), "weight": total_weight}
    if not math.isfinite(parts["total"]):
        return NotImplemented
    if extremes:
        parts.update(least=given[given.argmin()], greatest=given[given.argmax()])
    return {name: torch.from_numpy(np.array(part)) for name, part in parts.items()}
