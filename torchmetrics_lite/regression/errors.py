"""MSE, RMSE, MAE and R2."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.columns import Batch, Column, keep_finite_pair, keep_weights
from torchmetrics_lite.fields import Field, Moments, WideSum
from torchmetrics_lite.inputs import check_state_size, integer, one_of, spread_weight
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE, SQUARED, WEIGHT, sum_errors, sum_weighted_errors
from torchmetrics_lite.kernels.sums.errors_numpy import sum_arrays
from torchmetrics_lite.kernels.tiles import TILE
from torchmetrics_lite.masks import without_masked
from torchmetrics_lite.metric import CheckedOptions, MetricOptions
from torchmetrics_lite.regression.pairs import FAULTS, NO_SAMPLES, RealMetric, same_shape
from torchmetrics_lite.results import divide, root
from torchmetrics_lite.statistic import Parts, Statistic

__all__ = ["MeanAbsoluteError", "MeanSquaredError", "R2Score", "RootMeanSquaredError"]


class Errors(Statistic):
    """For each output: the samples, their weight, and the weighted absolute and squared errors.

    One output takes inputs of any shape. `moments` adds the target's, and keeps the data's own columns apart.
    """

    num_outputs: int
    moments: bool
    detail = "moments"

    def fields(self) -> dict[str, Field]:
        if self.moments:
            return {"sums": WideSum((4, -1)), "target": Moments(), **FAULTS}
        return {"sums": WideSum((4, self.num_outputs)), **FAULTS}

    def inputs(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor, Tensor | None]:
        preds, target = same_shape(preds, target)
        if self.moments and target.ndim > 2:
            raise ValueError(f"R2 needs shapes (N,) or (N, outputs), got {tuple(target.shape)}. Flatten the inputs.")
        if self.num_outputs > 1 and target.shape[1:] != (self.num_outputs,):
            raise ValueError(
                f"`num_outputs` needs the shape (N, {self.num_outputs}), but `preds` is {tuple(target.shape)}."
            )
        return preds, target, None if sample_weight is None else spread_weight(sample_weight, target)

    def unmasked(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        return without_masked(self.inputs, preds, target, sample_weight)

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        _, target, weight = inputs = self.inputs(preds, target, sample_weight)
        if not target.numel():
            return {}
        size = TILE if weight is None else TILE // 2  # weights double the temporaries
        if weight is None and not self.moments and has_twins(target):
            # The twins are so quick that each tile's own cost shows. Should one decline, this still fits in 512 MB.
            size = 3 * TILE // 2
        return self.in_tiles(self.measure_condensed, inputs, size, 1 if self._columns(target) > 1 else None)

    def condense(self, preds: Column, target: Column, weight: Tensor | None = None) -> Batch:
        flat = target.ndim == 1 or self._columns(target) == 1
        preds, target = keep_finite_pair(preds, target, flat)
        return preds, target, None if weight is None else keep_weights(weight, flat)

    def measure_condensed(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        columns = self._columns(target)
        if weight is None:
            return sum_errors(preds, target, columns, self.moments, self._constants)
        return sum_weighted_errors(preds, target, weight, columns, self.moments, self._constants)

    def measure_arrays(self, preds: np.ndarray, target: np.ndarray, weight: Any) -> dict[str, np.ndarray] | None:
        return sum_arrays(preds, target, self._columns(target), self.moments) if weight is None else None

    def check_saved(self, saved: Parts) -> None:
        if self.moments and saved["sums"].shape != saved["target"].shape:
            raise ValueError("the saved state is damaged: 'sums' and 'target' must have as many columns.")

    def simplify(self) -> Parts:
        return {"sums": self["sums"].sum(1, keepdim=True), **{name: self[name] for name in FAULTS}}

    def mean(self, row: int) -> Tensor:
        if (array := self.array("sums")) is not None and array.shape[1] == 1:
            return torch.from_numpy(np.array(array.item(row) / array.item(WEIGHT)))
        sums = self["sums"]
        if self.num_outputs == 1:
            sums = sums.view(4) if sums.shape[1] == 1 else sums.sum(1)
        return sums[row] / sums[WEIGHT]

    def _columns(self, target: Column) -> int:
        """How many are kept apart."""
        return target.shape[1] if self.moments and target.ndim == 2 else self.num_outputs


class _MeanError(RealMetric):
    """A mean of errors.

    Inputs:
        preds, target: real numbers of one shape; with `num_outputs`, `[N, num_outputs]`.

    Returns:
        One number, or `[num_outputs]`.

    Args:
        num_outputs: above 1, the number of columns, each of which gets its own value.
    """

    higher_is_better: bool | None = False
    is_differentiable = True

    def __init__(self, num_outputs: int = 1, *, validate_args: bool = True, **kwargs: Unpack[MetricOptions]) -> None:
        outputs = integer("num_outputs", num_outputs, 1)
        check_state_size(4 * outputs, f"`num_outputs` {outputs}", "Leave it out for the mean over all outputs.")
        super().__init__(Errors(outputs, False, validate_args=validate_args), **kwargs)

    def _why_nan(self) -> str:
        return NO_SAMPLES


class MeanAbsoluteError(_MeanError):
    """The mean of `abs(preds - target)`: over all elements, or with `num_outputs` for each column."""

    def formula(self, statistic: Errors) -> Tensor:
        return statistic.mean(ABSOLUTE)


class RootMeanSquaredError(_MeanError):
    """The square root of the mean squared error."""

    def formula(self, statistic: Errors) -> Tensor:
        return root(statistic.mean(SQUARED))


class MeanSquaredError(_MeanError):
    """The mean of `(preds - target) ** 2`: over all elements, or with `num_outputs` for each column.

    Args:
        squared: False gives its root.

    >>> MeanSquaredError()([1.0, 2.0], [1.0, 5.0])
    tensor(4.5000, dtype=torch.float64)
    """

    def __init__(self, squared: bool = True, num_outputs: int = 1, **kwargs: Unpack[CheckedOptions]) -> None:
        super().__init__(num_outputs, **kwargs)
        self.squared = one_of("squared", squared, (True, False))

    def formula(self, statistic: Errors) -> Tensor:
        return statistic.mean(SQUARED) if self.squared else root(statistic.mean(SQUARED))


class R2Score(RealMetric):
    """One less the squared errors over the target's squared deviations.

    A constant target gives 1 if it is predicted exactly and else 0. Fewer than two samples give NaN.

    Inputs:
        preds, target: real numbers, both `[N]` or both `[N, outputs]`.

    Returns:
        One number, or `[outputs]` for "raw_values".

    Args:
        adjusted: the number of predictors to adjust for. With no more samples than that plus one, the value is NaN.
        multioutput: "raw_values" gives each output's value, "uniform_average" their mean, and "variance_weighted"
            their mean weighted by the target's variance.
    """

    higher_is_better: bool | None = True
    is_differentiable = True
    _often_nan = True

    def __init__(
        self,
        adjusted: int = 0,
        multioutput: Literal["raw_values", "uniform_average", "variance_weighted"] = "uniform_average",
        *,
        validate_args: bool = True,
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        super().__init__(Errors(1, True, validate_args=validate_args), **kwargs)
        self.adjusted = integer("adjusted", adjusted, 0)
        self.multioutput = one_of("multioutput", multioutput, ("raw_values", "uniform_average", "variance_weighted"))

    def _why_nan(self) -> str:
        return f"fewer than {2 + self.adjusted} samples count, so R2 is NaN. Take it over more, as compute() does."

    def formula(self, statistic: Errors) -> Tensor:
        samples, _, _, errors = statistic["sums"]
        deviations = statistic["target"][3]
        if not len(deviations):
            return deviations.new_full((), math.nan)
        unexplained = divide(errors, deviations, 1).masked_fill(errors == 0, 0)
        if self.adjusted:
            unexplained = unexplained * divide(samples - 1, samples - 1 - self.adjusted, 0)
        values = (1 - unexplained).masked_fill(samples <= 1 + self.adjusted, math.nan)
        if self.multioutput == "raw_values":
            return values.squeeze(0)
        if self.multioutput == "uniform_average":
            return values.mean()
        return torch.where(deviations.any(), divide((values * deviations).sum(), deviations.sum(), 0), values.mean())
