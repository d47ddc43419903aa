"""The mean, sum, least and greatest of a stream of values, such as a running loss."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.compat.aggregator import BaseAggregator, checked_strategy
from torchmetrics_lite.core.columns import Batch, Column, keep_finite, keep_weights
from torchmetrics_lite.core.fields import Fault, Field, Max, Min, Rows, WideSum
from torchmetrics_lite.core.statistic import Parts, Statistic
from torchmetrics_lite.kernels.sums.values import sum_values
from torchmetrics_lite.kernels.sums.values_numpy import sum_arrays
from torchmetrics_lite.metric import Metric, MetricOptions
from torchmetrics_lite.signatures.bases import Data, declared
from torchmetrics_lite.tensors.devices import has_derivative, wide, widen
from torchmetrics_lite.tensors.inputs import as_tensor, on_one_device, spread_weight
from torchmetrics_lite.tensors.masked_arrays import filled, without_masked
from torchmetrics_lite.tensors.memory import empty_result
from torchmetrics_lite.tensors.screening import known_finite
from torchmetrics_lite.wrappers import Running

__all__ = [
    "BaseAggregator",
    "CatMetric",
    "MaxMetric",
    "MeanMetric",
    "MinMetric",
    "RunningMean",
    "RunningSum",
    "SumMetric",
]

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

    def fields(self) -> dict[str, Field]:
        extremes: dict[str, Field] = {"least": Min(), "greatest": Max()} if self.extremes else {}
        return {"total": WideSum(), "weight": WideSum(), **extremes, "nan_value": _NAN, "bad_weight": _BAD_WEIGHT}

    def inputs(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> tuple[Any, Any]:
        """Python's numbers stay as they are: to make tensors of them would cost more than all the rest."""
        if sample_weight is not None or not (weight is None or type(weight) in (int, float)):
            return _as_tensors(value, weight, sample_weight)
        return value if type(value) is float else as_tensor(value, "value"), weight

    def unmasked(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> tuple[Any, ...]:
        if sample_weight is not None:
            _, weight = _as_tensors(filled(value), filled(weight), filled(sample_weight))
        return without_masked(_as_tensors, value, weight)

    def measure(self, value: Any, weight: Any = None, *, sample_weight: Any = None) -> Parts:
        return self.in_tiles(self.measure_condensed, _as_tensors(value, weight, sample_weight))

    def condense(self, value: Any, weight: Any = None) -> Batch | None:
        values = keep_finite(np.array([value]) if type(value) is float else value)
        if weight is None or isinstance(weight, Tensor):
            return values, None if weight is None else keep_weights(weight)
        return (values, _filled(values, weight)) if 0 <= weight < math.inf else None

    def measure_condensed(self, values: Tensor, weight: Tensor | None) -> Parts:
        return sum_values(values, weight, self.nan_strategy, self.extremes, self._constants)

    def measure_arrays(self, values: np.ndarray, weight: np.ndarray | None) -> dict[str, np.ndarray] | None:
        return sum_arrays(values, weight, self.extremes)

    def simplify(self) -> Parts:
        return {name: state for name, state in self.state.items() if name not in ("least", "greatest")}


def _as_tensors(value: Any, weight: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor | None]:
    """The values, and the weights in their shape, on the accelerator if either is on one."""
    values = as_tensor(value, "value")
    if weight is None:
        return values, None if sample_weight is None else spread_weight(sample_weight, values)
    if sample_weight is not None:
        raise ValueError("pass `weight` or `sample_weight`, not both.")
    values, weight = on_one_device(values, as_tensor(weight, "weight").detach())
    return values, _broadcast(weight, values)


def _filled(like: Column, weight: float) -> Column:
    """A number as a column of weights. On an accelerator that takes a launch, but no copy from the host."""
    if isinstance(like, np.ndarray):
        return np.full(len(like), float(weight))
    return like.new_full(like.shape, weight, dtype=wide(like.device))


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

    def inputs(self, value: Any) -> tuple[Tensor]:
        values = as_tensor(value, "value")
        if values.ndim > _MOST_DIMENSIONS:
            raise ValueError(f"`value` has {values.ndim} dimensions, and the most is {_MOST_DIMENSIONS}. Flatten some.")
        return (values if values.ndim else values[None],)

    def measure(self, value: Any) -> Parts:
        return self.measure_condensed(*self.inputs(value))

    def condense(self, value: Column) -> Batch:
        return (keep_finite(value, flat=False),)

    def measure_condensed(self, values: Tensor) -> Parts:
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

    def table(self) -> Tensor:
        """The values in their batches' shape. It is flat if those differ, or if NaN has been left out."""
        values = self["values"]
        if self.nan_strategy in ("error", "warn", "ignore") and not known_finite(values) and values.isnan().any():
            return widen(values[~values.isnan()])
        if has_derivative(values):
            values = widen(values)
        elif values.dtype != wide(self.device):
            values = empty_result(widen(values[:0]), len(values)).copy_(values)
        alike = self["widest"].equal(self["narrowest"])
        return values.view(-1, *(int(size) for size in self["widest"].tolist() if size)) if alike else values


class Aggregator(BaseAggregator):
    """A value of a stream of values. It is a `BaseAggregator` as in torchmetrics, but its state is a statistic.

    Inputs:
        value: a number, or a tensor of any shape.
        weight: a number, or weights that broadcast to `value`.

    Returns:
        One number.

    Args:
        nan_strategy: NaN values raise ("error"), are left out with one warning ("warn") or with none ("ignore"),
            are kept ("disable"), or are replaced by a given number. A value whose weight is NaN counts as a NaN of
            weight 1.
    """

    is_differentiable = True
    _extremes: ClassVar[bool] = False
    _sample: ClassVar[dict[None, tuple[str, str]]] = {None: ("", "[1.0, 5.0, 3.0]")}

    def __init__(self, nan_strategy: str | float = "warn", **kwargs: Unpack[MetricOptions]) -> None:
        Metric.__init__(self, self._statistic_for(checked_strategy(nan_strategy)), **kwargs)

    def _statistic_for(self, nan_strategy: str | float) -> Statistic:
        return Values(nan_strategy, self._extremes, validate_args=nan_strategy != "warn")

    @declared
    def update(self, value: Data, weight: Data | None = None, *, sample_weight: Data | None = None) -> None:
        """Add a number, or a tensor of any shape. `weight` broadcasts to it; `sample_weight` has one for each row."""

    @declared
    def compute(self, *, sync: bool | None = None) -> Tensor:  # type: ignore[empty-body]
        """The value over all data since the last reset, of all ranks unless `sync` is False. It changes no state."""


class MeanMetric(Aggregator):
    """The weighted mean. Weigh a batch's mean loss by its size, or a short last batch counts too much.

    >>> loss = MeanMetric()
    >>> loss.update(1.0, weight=3)
    >>> loss.update(5.0, weight=1)
    >>> loss.compute()
    tensor(2., dtype=torch.float64)
    """

    def formula(self, statistic: Values) -> Tensor:
        return statistic["total"] / statistic["weight"]

    def _why_nan(self) -> str | None:
        if self.nan_strategy not in ("warn", "error"):
            return None  # the user has chosen what NaN does
        return "no value has a weight above 0, or there are both inf and -inf, so the mean is NaN. Check the values."


class _Reduction(Aggregator):
    """Before any value it gives its operation's identity, so that `value > best.compute()` holds at first."""

    def formula_without_data(self, statistic: Values) -> Tensor:
        return self.formula(statistic)


class SumMetric(_Reduction):
    """The weighted sum; 0 of no values."""

    def formula(self, statistic: Values) -> Tensor:
        return statistic["total"]


class MinMetric(_Reduction):
    """The least value; inf of none."""

    _extremes = True

    def formula(self, statistic: Values) -> Tensor:
        return statistic["least"]


class MaxMetric(_Reduction):
    """The greatest value; -inf of none."""

    _extremes = True

    def formula(self, statistic: Values) -> Tensor:
        return statistic["greatest"]


class CatMetric(_Reduction):
    """All the values, in order. In a process group those of rank 0 come first.

    Inputs:
        value: a number, or a tensor `[n, ...]`.
        weight: there is none.

    Returns:
        The batches joined along their first dimension; flat if they do not fit together, or NaN was left out. As in
        torchmetrics, a single value has no dimension.

    >>> values = CatMetric()
    >>> values.update(1.0)
    >>> values.update([2.0, 3.0])
    >>> values.compute()
    tensor([1., 2., 3.], dtype=torch.float64)
    """

    def _statistic_for(self, nan_strategy: str | float) -> Statistic:
        return Collected(nan_strategy, validate_args=nan_strategy != "warn")

    @declared
    def update(self, value: Data) -> None:  # type: ignore[override]
        """Add a number, or a tensor `[n, ...]`."""

    def formula(self, statistic: Collected) -> Tensor:
        table = statistic.table()
        return table.squeeze() if table.numel() == 1 else table


class RunningMean(Running):
    """The weighted mean of the last `window` batches of values, each a number or of any shape.

    Args:
        nan_strategy: as for `MeanMetric`.

    >>> loss = RunningMean(window=2)
    >>> for value in (9.0, 1.0, 2.0):
    ...     loss.update(value)
    >>> loss.compute()
    tensor(1.5000, dtype=torch.float64)
    """

    def __init__(self, window: int = 5, nan_strategy: str | float = "warn", **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(MeanMetric(nan_strategy, **kwargs), window)


class RunningSum(Running):
    """The weighted sum of the last `window` batches of values, each a number or of any shape.

    Args:
        nan_strategy: as for `SumMetric`.

    >>> tokens = RunningSum(window=2)
    >>> for value in (9.0, 1.0, 2.0):
    ...     tokens.update(value)
    >>> tokens.compute()
    tensor(3., dtype=torch.float64)
    """

    def __init__(self, window: int = 5, nan_strategy: str | float = "warn", **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(SumMetric(nan_strategy, **kwargs), window)
