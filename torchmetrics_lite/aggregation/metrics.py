"""The metrics of a stream of values."""

from typing import ClassVar

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.aggregation.base import BaseAggregator, checked_strategy
from torchmetrics_lite.aggregation.values import Collected, Values, table_of
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures.bases import Data, Documented, declared
from torchmetrics_lite.wrappers import Running

__all__ = ["CatMetric", "MaxMetric", "MeanMetric", "MinMetric", "RunningMean", "RunningSum", "SumMetric"]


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
        Documented.__init__(self, self._statistic_for(checked_strategy(nan_strategy)), **kwargs)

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

    def formula(self, statistic: Totals) -> Tensor:
        if statistic.from_twin:
            return statistic.result((parts := statistic.parts)["total"] / parts["weight"])
        return statistic["total"] / statistic["weight"]

    def _why_nan(self) -> str | None:
        if self.nan_strategy not in ("warn", "error"):
            return None  # the user has chosen what NaN does
        return "no value has a weight above 0, or there are both inf and -inf, so the mean is NaN. Check the values."


class _Reduction(Aggregator):
    """Before any value it gives its operation's identity, so that `value > best.compute()` holds at first."""

    def formula_without_data(self, statistic: Totals) -> Tensor:
        return self.formula(statistic)


class SumMetric(_Reduction):
    """The weighted sum; 0 of no values."""

    def formula(self, statistic: Totals) -> Tensor:
        return statistic["total"]


class MinMetric(_Reduction):
    """The least value; inf of none."""

    _extremes = True

    def formula(self, statistic: Totals) -> Tensor:
        return statistic["least"]


class MaxMetric(_Reduction):
    """The greatest value; -inf of none."""

    _extremes = True

    def formula(self, statistic: Totals) -> Tensor:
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

    def formula(self, statistic: Totals) -> Tensor:
        table = table_of(statistic)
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
