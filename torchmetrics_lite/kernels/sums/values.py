"""The total, the weight and the extremes of values."""

import math

from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants, widen
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen, known_finite


def sum_values(
    values: Tensor, weight: Tensor | None, nan_strategy: str | float, extremes: bool, constants: Constants
) -> Parts:
    """The parts "total" and "weight", the faults, and with `extremes` "least" and "greatest"."""
    screen, values = Screen(constants), widen(values)
    if weight is not None and nan_strategy not in ("error", "warn") and not known_finite(weight):
        known = weight == weight  # under the other two strategies, a NaN weight is a fault like any bad one
        values = values.where(known, constants.get(math.nan, values.dtype, values.device))
        weight = weight.where(known, constants.get(1, weight.dtype, weight.device))
    weight = screen.weights(weight)
    if isinstance(nan_strategy, float):
        values = values.masked_fill(values.isnan(), nan_strategy)
    elif nan_strategy == "ignore":
        if not known_finite(values):
            screen.only(values == values)
    elif nan_strategy != "disable":
        screen.numbers("nan_value", values)
    amounts = screen.keep if weight is None else screen.masked(weight)
    parts = {
        "total": screen.masked(values if weight is None else values * weight).sum(),
        "weight": values.new_full((), values.numel()) if amounts is None else amounts.sum(dtype=values.dtype),
    }
    if extremes and values.numel():
        parts.update(least=screen.masked(values, math.inf).min(), greatest=screen.masked(values, -math.inf).max())
    return {**parts, **screen.parts()}
