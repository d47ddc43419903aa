"""The base of torchmetrics' running values, for subclasses that were written against it."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures.bases import Documented
from torchmetrics_lite.tensors.inputs import one_of

__all__ = ["BaseAggregator"]


class _NanError(ValueError, RuntimeError):
    """Bad input is a ValueError here, and this one is a RuntimeError in torchmetrics."""


class BaseAggregator(Documented):
    """One `add_state` state, which is the value. A subclass writes `update(value)`, for a number or any shape.

    Args:
        fn: the state's `dist_reduce_fx`.
        default_value: its `default`.
        nan_strategy: what `_cast_and_nan_check_input` does with NaN: "error", "warn", "ignore", "disable", or a number.
        state_name: its name.
        kwargs: those of `Metric`.

    >>> class Squares(BaseAggregator):
    ...     def __init__(self):
    ...         super().__init__("sum", torch.tensor(0.0), "ignore")
    ...     def update(self, value):
    ...         value, _ = self._cast_and_nan_check_input(value)
    ...         self.value += value.square().sum()
    >>> Squares()(torch.tensor([3, torch.nan, 4]))
    tensor(25.)
    """

    full_state_update = False
    state_name = "value"  # pickles of torchmetrics before 1.1 have no other

    def __init__(
        self,
        fn: Callable[..., Any] | str,
        default_value: Tensor | list[Any],
        nan_strategy: str | float = "error",
        state_name: str = "value",
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.nan_strategy, self.state_name = checked_strategy(nan_strategy), state_name
        self.add_state(state_name, default_value, fn)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add values to the state. A subclass must write this."""
        raise NotImplementedError(f"{type(self).__name__} must write update().")

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """The value, which is the state itself."""
        return getattr(self, self.state_name)

    def _cast_and_nan_check_input(self, x: Any, weight: Any = None) -> tuple[Tensor, Tensor]:
        """The values and their weights as tensors of the metric's `dtype`, with `nan_strategy` applied."""
        values = torch.as_tensor(x, dtype=self.dtype, device=None if isinstance(x, Tensor) else self.device)
        weights = torch.as_tensor(1 if weight is None else weight, dtype=self.dtype, device=values.device)
        weights = weights.expand(values.shape).clone()
        if self.nan_strategy == "disable" or not (missing := values.isnan() | weights.isnan()).any():
            return values, weights
        if not isinstance(self.nan_strategy, str):
            return values.masked_fill(missing, self.nan_strategy), weights.masked_fill(missing, 1)
        text = f"{type(self).__name__}: `value` has {int(missing.sum())} NaN value(s)."
        if self.nan_strategy == "error":
            raise _NanError(f"{text} Find their source, or choose another `nan_strategy`.")
        if self.nan_strategy == "warn":
            warn(f"{text} They are left out.")
        return values[~missing], weights[~missing]


def checked_strategy(nan_strategy: str | float) -> str | float:
    """The option `nan_strategy`: a known name, or a float."""
    if isinstance(nan_strategy, Real):
        return float(nan_strategy)
    return one_of("nan_strategy", nan_strategy, ("error", "warn", "ignore", "disable"))
