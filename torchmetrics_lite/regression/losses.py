"""Errors under another loss than the square or the magnitude."""

import math
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Fault, Field
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import loops
from torchmetrics_lite.kernels.sums.details import Wanted
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.regression.errors import LOG_COSH, Errors, MeanError, mean_term
from torchmetrics_lite.regression.pairs import NO_SAMPLES, RealMetric
from torchmetrics_lite.signatures.bases import Data, declared
from torchmetrics_lite.tensors.inputs import number
from torchmetrics_lite.tensors.parts import Parts

__all__ = ["LogCoshError", "MeanSquaredLogError", "MinkowskiDistance"]

_NO_LOGARITHM = (
    "has {count} value(s) that are not finite and above -1, such as {example}, where log(1 + x) does not exist. Clamp "
    "them, or pass validate_args=False to leave them out."
)


class LogErrors(Errors):
    """The squared errors of logarithms. It is a statistic of its own, since it refuses values that `Errors` takes."""

    def wanted(self, width: int) -> Wanted:
        return Wanted(width, terms=("squared_log",))

    def fields(self) -> dict[str, Field]:
        faults = {f"bad_{name}": Fault(f"`{name}` {_NO_LOGARITHM}") for name in ("preds", "target")}
        return {**super().fields(), **faults}


class ErrorPowers(Errors):
    """The errors to the power `p`."""

    p: float

    def wanted(self, width: int) -> Wanted:
        return Wanted(width, terms=("powers",), power=self.p)

    # torchmetrics names the second input `targets` here.

    def unmasked(self, preds: Any, targets: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        return super().unmasked(preds, targets, sample_weight)

    def prepare(self, preds: Any, targets: Any, sample_weight: Any = None) -> Columns:
        return super().prepare(preds, targets, sample_weight)

    def _twin(self, preds: Any, targets: Any, sample_weight: Any = None) -> Parts:
        return loops.sum_errors(preds, targets, sample_weight, self._width, self._rank, self._details, self.p)


class LogCoshError(MeanError):
    """The mean of `log(cosh(preds - target))`: half the square of a small error, and the magnitude of a large one."""

    _detail = LOG_COSH
    _outputs_inferred = True

    def formula(self, statistic: Totals) -> Tensor:
        return mean_term(statistic, "log_cosh")


class MeanSquaredLogError(RealMetric):
    """The mean of `(log(1 + preds) - log(1 + target)) ** 2`.

    Inputs:
        preds, target: numbers above -1, of one shape.

    Returns:
        One number.
    """

    higher_is_better: bool | None = False
    is_differentiable = True

    def __init__(self, *, validate_args: bool = True, **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(LogErrors(num_outputs=1, moments=0, validate_args=validate_args), **kwargs)

    def _why_nan(self) -> str:
        return NO_SAMPLES

    def formula(self, statistic: Totals) -> Tensor:
        return mean_term(statistic, "squared_log")


class MinkowskiDistance(RealMetric):
    """`sum(abs(preds - targets) ** p) ** (1 / p)`, over all elements of all batches.

    Inputs:
        preds, targets: real numbers of one shape.

    Returns:
        One number; NaN if the powers leave the range of floats.

    Args:
        p: the power, from 1 to 1000.
    """

    higher_is_better: bool | None = False
    is_differentiable = True
    _sample_options = "p=3"

    def __init__(self, p: float, *, validate_args: bool = True, **kwargs: Unpack[MetricOptions]) -> None:
        powers = ErrorPowers(num_outputs=1, moments=0, p=number("p", p, 1, 1000), validate_args=validate_args)
        super().__init__(powers, **kwargs)

    @declared
    def update(self, preds: Data, targets: Data, sample_weight: Data | None = None) -> None:
        """Add a batch. `sample_weight` has one for each sample or element."""

    def _why_nan(self) -> str:
        return "the errors' powers leave the range of floats, so the value is NaN. Lower `p`, or scale the inputs."

    def formula(self, statistic: Totals) -> Tensor:
        if (part := statistic.quick("powers")) is not None and 1e-290 < (total := part.flat()[0]) < math.inf:
            return statistic.result(total ** (1 / self._statistic.p))
        powers, exact = statistic["powers"][0], statistic["sums"][ABSOLUTE, 0] == 0
        floats = torch.finfo(powers.dtype)
        lost = powers.clamp(floats.tiny / floats.eps, floats.max) != powers
        distance = powers.masked_fill(lost, 1) ** (1 / self._statistic.p)
        return distance.masked_fill(lost, math.nan).masked_fill(exact, 0)
