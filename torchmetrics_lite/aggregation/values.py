"""The statistics of a stream of values: their sums and extremes, or the values themselves."""

import math
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Column, Columns
from torchmetrics_lite.core.fields import Fault, Field, Max, Min, Rows, WideSum
from torchmetrics_lite.core.parts import in_tiles
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import by_triton, loops, uses_loops
from torchmetrics_lite.kernels.sums.values import sum_values
from torchmetrics_lite.tensors.devices import wide, widen
from torchmetrics_lite.tensors.inputs import as_tensor, on_one_device, spread_weight
from torchmetrics_lite.tensors.masked_arrays import filled, without_masked
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import known_finite

_MOST_DIMENSIONS = 8
_NAN = Fault("`value` has {count} NaN value(s). Find their source, or choose another `nan_strategy`.")
_BAD_WEIGHT = Fault(
    "`weight` (or `sample_weight`) has {count} bad value(s), such as {example}. Weights must be finite and not "
    "negative; `nan_strategy` decides about NaN."
)


class Values(Statistic):
    """A weighted total, or with `extremes` also the least and the greatest value."""

    nan_strategy: str | float
    extremes: bool
    detail = "extremes"

    def __post_init__(self) -> None:
        self._has_extremes = bool(self.extremes)
        super().__post_init__()

    def fields(self) -> dict[str, Field]:
        extremes: dict[str, Field] = {"least": Min(), "greatest": Max()} if self.extremes else {}
        return {"total": WideSum(), "weight": WideSum(), **extremes, "nan_value": _NAN, "bad_weight": _BAD_WEIGHT}

    def unmasked(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> tuple[Any, ...]:
        if sample_weight is not None:
            _, weight = _as_tensors(filled(value), filled(weight), filled(sample_weight))
        return without_masked(_as_tensors, value, weight)

    def prepare(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> Columns:
        if sample_weight is None and type(weight) in (int, float) and 0 <= weight < math.inf:
            (values,) = columns.of(as_tensor(value, "value"))
            return values, _filled(columns.tensor(values), weight)
        return columns.of(*_as_tensors(value, weight, sample_weight))

    def _twin(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> Parts:
        if sample_weight is None:
            return loops.sum_values(value, weight, False, self._has_extremes)
        return loops.sum_values(value, sample_weight, True, self._has_extremes) if weight is None else NotImplemented

    def measure(self, values: Tensor, weight: Tensor | None) -> Parts:
        parts = by_triton(sum_values, values, weight, self.nan_strategy, self._has_extremes, self._constants)
        return in_tiles(self, self._sum, (values, weight)) if parts is NotImplemented else parts

    def _sum(self, values: Tensor, weight: Tensor | None) -> Parts:
        return sum_values(values, weight, self.nan_strategy, self.extremes, self._constants)


def _as_tensors(value: Any, weight: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor | None]:
    """The values, and the weights in their shape, on the accelerator if either is on one."""
    values = as_tensor(value, "value")
    if weight is None:
        return values, None if sample_weight is None else spread_weight(sample_weight, values)
    if sample_weight is not None:
        raise ValueError("pass `weight` or `sample_weight`, not both.")
    values, weight = on_one_device(values, as_tensor(weight, "weight").detach())
    return values, _broadcast(weight, values)


def _filled(like: Tensor, weight: float) -> Column:
    """A number as a column of weights. On an accelerator it takes no copy from the host."""
    if columns.is_small(like):
        return columns.Fresh(like.new_full(like.shape, weight, dtype=wide(like.device)))
    return like.new_full((), weight, dtype=wide(like.device)).expand(like.shape)


def _broadcast(weight: Tensor, values: Tensor) -> Tensor:
    trailing = zip(reversed(weight.shape), reversed(values.shape), strict=False)
    if weight.ndim > values.ndim or any(ours not in (1, theirs) for ours, theirs in trailing):
        raise ValueError(f"`weight` has shape {tuple(weight.shape)}, which does not fit `value` {tuple(values.shape)}.")
    return weight.expand(values.shape)


class Collected(Statistic):
    """Every value in one flat table, and the greatest and the least of the batches' sizes in each later dimension."""

    nan_strategy: str | float

    def fields(self) -> dict[str, Field]:
        shape = (_MOST_DIMENSIONS - 1,)
        return {"values": Rows((), torch.float64), "widest": Max(shape), "narrowest": Min(shape), "nan_value": _NAN}

    def prepare(self, value: Any) -> Columns:
        values = as_tensor(value, "value")
        if values.ndim > _MOST_DIMENSIONS:
            raise ValueError(f"`value` has {values.ndim} dimensions, and the most is {_MOST_DIMENSIONS}. Flatten some.")
        return columns.of(values if values.ndim else values[None], flat=False)

    def _twin(self, value: Any) -> Parts:
        strategy = self.nan_strategy
        return loops.store_values(value, isinstance(strategy, float), strategy in ("ignore", "disable"))

    def measure(self, values: Tensor) -> Parts:
        if not values.numel():
            return {}
        sizes = (*values.shape[1:], *[0] * (_MOST_DIMENSIONS - values.ndim))
        shape, fault = self._constants.get(sizes, wide(values.device), values.device), None
        values = (values if values.dtype == torch.float32 else widen(values)).flatten()
        if isinstance(self.nan_strategy, float):
            values = widen(values).masked_fill(values.isnan(), self.nan_strategy)
        elif self.nan_strategy in ("error", "warn") and not known_finite(values):
            fault = Fault.of(values.isnan())
        return {"values": values, "widest": shape, "narrowest": shape, "nan_value": fault}


def table_of(totals: Totals) -> Tensor:
    """The values in their batches' shape. It is flat if those differ, or if NaN has been left out."""
    values = totals["values"]
    leaves_out = totals.statistic.nan_strategy in ("error", "warn", "ignore")
    table = loops.wide_copy(values, not leaves_out) if uses_loops() and not values.requires_grad else NotImplemented
    if table is NotImplemented:
        if leaves_out and not known_finite(values) and values.isnan().any():
            return widen(values[~values.isnan()])
        table = values.to(wide(totals.device), copy=True)  # the values are the user's own, or the state's
    if (part := totals.quick("widest")) is not None:  # a twin's are of one batch
        sizes = part.flat()
    elif (sizes := totals["widest"].tolist()) != totals["narrowest"].tolist():
        return table
    return table.view(-1, *[int(size) for size in sizes if size])
