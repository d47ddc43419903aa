"""The statistic that most regression metrics share, and MSE, RMSE, MAE and R2 over it."""

import math
import sys
from typing import Any, ClassVar, Literal, get_args

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Field, Max, Min, Moments, PairMoments, WideSum
from torchmetrics_lite.core.parts import in_tiles
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import by_triton, loops
from torchmetrics_lite.kernels.sums.details import LOOP_DETAILS, Wanted, sum_details
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE, SQUARED, WEIGHT, sum_errors
from torchmetrics_lite.kernels.sums.moments import DEVIATIONS, pooled_moments
from torchmetrics_lite.metric import CheckedOptions, MetricOptions
from torchmetrics_lite.regression.pairs import (
    FAULT_FIELDS,
    NO_SAMPLES,
    PairStatistic,
    RealMetric,
    check_columns,
    unequal_shapes,
)
from torchmetrics_lite.tensors.arithmetic import divide, root
from torchmetrics_lite.tensors.inputs import check_state_size, integer, one_of
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.tiles import TILE

__all__ = ["MeanAbsoluteError", "MeanSquaredError", "R2Score", "RootMeanSquaredError"]


Multioutput = Literal["raw_values", "uniform_average", "variance_weighted"]

# The kinds of detail. Saved state holds these numbers.
COLUMNS = 1  # the data's own columns apart, and the target's moments
SPREAD = 2  # the target's moments and extremes
PAIRED = 4  # the data's own columns apart, however many dimensions they lie in, and the moments of both sides
STATED = 8  # no other columns than `num_outputs` states
RELATIVE, SYMMETRIC, SCALE, LOG_COSH = 16, 32, 64, 128  # further sums, by their fields' names:
_TERMS = {RELATIVE: ("relative", "zeros"), SYMMETRIC: ("symmetric",), SCALE: ("scale",), LOG_COSH: ("log_cosh",)}


class Errors(PairStatistic):
    """For each output: the samples, their weight, and the weighted absolute and squared errors.

    One output takes inputs of any shape. `moments` has a bit for each kind of detail that is kept beside those; saved
    state knows it by that name.
    """

    num_outputs: int
    moments: int
    detail = "moments"

    def __post_init__(self) -> None:
        self.moments = int(self.moments)
        self._plain = self.moments <= COLUMNS and type(self) is Errors  # the quickest kernel gives all that is wanted
        super().__post_init__()
        # For the twin: the columns that inputs must have (-1 is any, and 0 pools them), and their most dimensions.
        stated = self.num_outputs > 1 or self.moments & STATED
        self._width = self.num_outputs if stated else -1 if self.keeps_columns else 0
        self._rank = 2 if stated or self.moments & COLUMNS else sys.maxsize
        self._details = sum(1 << bit for bit, name in enumerate(LOOP_DETAILS) if name in self.layout)

    @property
    def keeps_columns(self) -> bool:
        return bool(self.moments & (COLUMNS | PAIRED))

    def wanted(self, width: int) -> Wanted:
        """What the kernels must give beside the sums, for rows of that `width`."""
        bits = self.moments
        terms = tuple([name for bit, names in _TERMS.items() if bits & bit for name in names])
        return Wanted(width, bool(bits & (COLUMNS | SPREAD)), bool(bits & SPREAD), bool(bits & PAIRED), terms)

    def fields(self) -> dict[str, Field]:
        wanted = self.wanted(width := -1 if self.keeps_columns else self.num_outputs)
        return {
            "sums": WideSum((4, width)),
            **({"target": Moments(width)} if wanted.moments else {}),
            **({"least": Min((width,)), "greatest": Max((width,))} if wanted.extremes else {}),
            **({"pairs": PairMoments(width)} if wanted.pairs else {}),
            **{name: WideSum((width,)) for name in wanted.terms},
            **FAULT_FIELDS,
        }

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        preds, target = columns.pair(preds, target)
        if preds.shape != target.shape:
            raise unequal_shapes(preds, target)
        if self.moments or self.num_outputs > 1:
            self._check_columns(target.shape)
        weight = None if sample_weight is None else columns.spread(sample_weight, target)
        flat = target.ndim == 1
        if not flat:
            if self.moments & PAIRED and target.ndim > 2:
                rows = len(target), math.prod(target.shape[1:])
                preds, target, weight = (x if x is None else x.reshape(rows) for x in (preds, target, weight))
            flat = self._columns(target) == 1
        return columns.of(preds, target, weight, flat=flat)

    def _check_columns(self, shape: tuple[int, ...]) -> None:
        if self.moments & COLUMNS and len(shape) > 2:
            raise ValueError(f"it needs shapes (N,) or (N, outputs), got {tuple(shape)}. Flatten the inputs.")
        if self.moments & STATED:
            check_columns(shape, self.num_outputs)
        if self.num_outputs > 1 and shape[1:] != (self.num_outputs,):
            raise ValueError(f"`num_outputs` needs the shape (N, {self.num_outputs}), but `preds` is {tuple(shape)}.")

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        return loops.sum_errors(preds, target, sample_weight, self._width, self._rank, self._details, 1.0)

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        if not target.numel():
            return {}
        wanted = self.wanted(self._columns(target))
        if (parts := by_triton(sum_details, preds, target, weight, wanted, self._constants)) is not NotImplemented:
            return parts
        size = TILE if weight is None else TILE // 2  # weights double the temporaries
        if not self._plain:
            size = TILE // 4
        return in_tiles(self, self._sum, (preds, target, weight), size, 1 if self._columns(target) > 1 else None)

    def _sum(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        if weight is None and self._plain:
            return sum_errors(preds, target, self._columns(target), bool(self.moments), self._constants)
        return sum_details(preds, target, weight, self.wanted(self._columns(target)), self._constants)

    def check_saved(self, saved: Parts) -> None:
        for name, field in self.layout.items():
            if field.open and saved[name].shape[-1] != saved["sums"].shape[-1]:
                raise ValueError(f"the saved state is damaged: 'sums' and {name!r} must have as many columns.")

    def narrowed(self, totals: Totals) -> Parts:
        names = [name for name in self.layout if name not in FAULT_FIELDS]
        return {name: totals[name] if self.keeps_columns else pooled(totals, name) for name in names}

    def _columns(self, target: Tensor) -> int:
        """How many are kept apart."""
        return target.shape[1] if self.moments and self.keeps_columns and target.ndim == 2 else self.num_outputs


def pooled(totals: Totals, name: str) -> Tensor:
    """A field with `num_outputs` columns, even if the data's own are kept apart."""
    state, outputs = totals[name], totals.statistic.num_outputs
    if state.shape[-1] == outputs:
        return state
    if not state.numel():
        return totals.statistic.layout[name].empty(totals.device, outputs)
    pool = {"least": torch.amin, "greatest": torch.amax}.get(name, torch.sum)
    return pooled_moments(state) if name == "target" else pool(state, -1, keepdim=True)


def mean_term(totals: Totals, term: str) -> Tensor:
    """The weighted mean of a further sum, such as "relative", for each output."""
    if (part := totals.quick(term)) is not None and len(total := part.flat()) == 1:
        return totals.result(total[0] / totals.quick("sums").flat()[WEIGHT])
    return (pooled(totals, term) / pooled(totals, "sums")[WEIGHT]).squeeze(0)


def mean_error(totals: Totals, row: int) -> Tensor:
    """The weighted mean of a row of "sums", `ABSOLUTE` or `SQUARED`, for each output."""
    if (part := totals.quick("sums")) is not None and len(sums := part.flat()) == 4:
        return totals.result(sums[row] / sums[WEIGHT])
    sums = totals["sums"]
    if totals.statistic.num_outputs == 1:
        sums = sums.view(4) if sums.shape[1] == 1 else sums.sum(1)
    elif not sums.numel():
        sums = pooled(totals, "sums")
    return sums[row] / sums[WEIGHT]


def errors_for(num_outputs: int, detail: int, validate_args: bool) -> Errors:
    """The statistic for a metric's `num_outputs`, once that is checked."""
    outputs = integer("num_outputs", num_outputs, 1)
    check_state_size(4 * outputs, f"`num_outputs` {outputs}", "Leave it out for the mean over all outputs.")
    return Errors(outputs, detail, validate_args=validate_args)


class MeanError(RealMetric):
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
    _detail: ClassVar[int] = 0

    def __init__(self, num_outputs: int = 1, *, validate_args: bool = True, **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(errors_for(num_outputs, self._detail, validate_args), **kwargs)

    def _why_nan(self) -> str:
        return NO_SAMPLES


class MeanAbsoluteError(MeanError):
    """The mean of `abs(preds - target)`: over all elements, or with `num_outputs` for each column."""

    def formula(self, statistic: Totals) -> Tensor:
        return mean_error(statistic, ABSOLUTE)


class RootMeanSquaredError(MeanError):
    """The square root of the mean squared error."""

    def formula(self, statistic: Totals) -> Tensor:
        return root(mean_error(statistic, SQUARED))


class MeanSquaredError(MeanError):
    """The mean of `(preds - target) ** 2`: over all elements, or with `num_outputs` for each column.

    Args:
        squared: False gives its root.

    >>> MeanSquaredError()([1.0, 2.0], [1.0, 5.0])
    tensor(4.5000, dtype=torch.float64)
    """

    def __init__(self, squared: bool = True, num_outputs: int = 1, **kwargs: Unpack[CheckedOptions]) -> None:
        super().__init__(num_outputs, **kwargs)
        self.squared = one_of("squared", squared, (True, False))

    def formula(self, statistic: Totals) -> Tensor:
        return mean_error(statistic, SQUARED) if self.squared else root(mean_error(statistic, SQUARED))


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
        multioutput: Multioutput = "uniform_average",
        *,
        validate_args: bool = True,
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        super().__init__(Errors(num_outputs=1, moments=COLUMNS, validate_args=validate_args), **kwargs)
        self.adjusted = integer("adjusted", adjusted, 0)
        self.multioutput = one_of("multioutput", multioutput, get_args(Multioutput))

    def _why_nan(self) -> str:
        return f"fewer than {2 + self.adjusted} samples count, so R2 is NaN. Take it over more, as compute() does."

    def formula(self, statistic: Totals) -> Tensor:
        samples, _, _, errors = statistic["sums"]
        deviations = statistic["target"][DEVIATIONS]
        if not len(deviations):
            return deviations.new_full((), math.nan)
        unexplained = divide(errors, deviations, 1).masked_fill(errors == 0, 0)
        if self.adjusted:
            unexplained = unexplained * divide(samples - 1, samples - 1 - self.adjusted, 0)
        values = (1 - unexplained).masked_fill(samples <= 1 + self.adjusted, math.nan)
        return over_outputs(values, deviations, self.multioutput)


def over_outputs(values: Tensor, deviations: Tensor, multioutput: Multioutput) -> Tensor:
    """The outputs' values as `multioutput` asks for them. If no target varies, all outputs weigh the same."""
    if multioutput == "raw_values":
        return values.squeeze(0)
    if multioutput == "uniform_average":
        return values.mean()
    return torch.where(deviations.any(), divide((values * deviations).sum(), deviations.sum(), 0), values.mean())
