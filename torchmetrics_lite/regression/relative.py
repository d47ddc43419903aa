"""Errors relative to the target's size or spread."""

import math
from typing import Literal, get_args

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.sums.errors import ABSOLUTE, SAMPLES, SQUARED
from torchmetrics_lite.kernels.sums.moments import DEVIATIONS
from torchmetrics_lite.metric import CheckedOptions
from torchmetrics_lite.regression import errors
from torchmetrics_lite.regression.errors import MeanError, Multioutput, mean_error, mean_term, over_outputs, pooled
from torchmetrics_lite.tensors.arithmetic import divide, root
from torchmetrics_lite.tensors.inputs import one_of

__all__ = [
    "ExplainedVariance",
    "MeanAbsolutePercentageError",
    "NormalizedRootMeanSquaredError",
    "RelativeSquaredError",
    "SymmetricMeanAbsolutePercentageError",
    "WeightedMeanAbsolutePercentageError",
]

Normalization = Literal["mean", "range", "std", "l2"]


class _Percentage(MeanError):
    """An error as a share, over all elements.

    Inputs:
        preds, target: real numbers of one shape.

    Returns:
        One number, where 1 is 100%.
    """

    def __init__(self, **kwargs: Unpack[CheckedOptions]) -> None:
        if "num_outputs" in kwargs:
            raise ValueError(f"{type(self).__name__} has no `num_outputs`. For each column, use MultioutputWrapper.")
        super().__init__(**kwargs)


class MeanAbsolutePercentageError(_Percentage):
    """The mean of `abs(preds - target) / abs(target)`. A target of 0 counts as 2.2e-16, with a warning.

    >>> MeanAbsolutePercentageError()([3.0, 4.0], [2.0, 4.0])
    tensor(0.2500, dtype=torch.float64)
    """

    _detail = errors.RELATIVE

    def formula(self, statistic: Totals) -> Tensor:
        return mean_term(statistic, "relative")

    def cautions(self, statistic: Totals) -> dict[str, str]:
        text = (
            "some targets are 0, so any error there is divided by 2.2e-16 and swamps the rest. Give them the weight 0, "
            "or use WeightedMeanAbsolutePercentageError."
        )
        return {"zero targets": text} if statistic["zeros"].any() else {}


class SymmetricMeanAbsolutePercentageError(_Percentage):
    """The mean of `2 * abs(preds - target) / (abs(preds) + abs(target))`, in [0, 2]. Where both are 0, so is that."""

    _detail = errors.SYMMETRIC

    def formula(self, statistic: Totals) -> Tensor:
        return mean_term(statistic, "symmetric")


class WeightedMeanAbsolutePercentageError(_Percentage):
    """`sum(abs(preds - target)) / sum(abs(target))`; NaN if all targets are 0."""

    _detail = errors.SCALE

    def _why_nan(self) -> str:
        return "no target that counts differs from 0, so the value is NaN. Use more data, or MeanAbsoluteError."

    def formula(self, statistic: Totals) -> Tensor:
        return divide(pooled(statistic, "sums")[ABSOLUTE, 0], pooled(statistic, "scale")[0])


class NormalizedRootMeanSquaredError(MeanError):
    """The root mean squared error over a scale of the target; NaN if that is 0.

    Args:
        normalization: the scale: the target's "mean", its "range", its standard deviation "std", or its "l2" norm.
    """

    _detail = errors.SPREAD

    def __init__(
        self, normalization: Normalization = "mean", num_outputs: int = 1, **kwargs: Unpack[CheckedOptions]
    ) -> None:
        super().__init__(num_outputs, **kwargs)
        self.normalization = one_of("normalization", normalization, get_args(Normalization))

    def _why_nan(self) -> str:
        return f"the target's {self.normalization!r} is 0, so the value is NaN. Use more data, or the plain RMSE."

    def formula(self, statistic: Totals) -> Tensor:
        weight, anchor, offset, deviations = pooled(statistic, "target")
        scale = {
            "mean": lambda: anchor + offset,
            "range": lambda: pooled(statistic, "greatest") - pooled(statistic, "least"),
            "std": lambda: root(deviations / weight),
            "l2": lambda: root(deviations + weight * (anchor + offset).square()),
        }[self.normalization]()
        return divide(root(mean_error(statistic, SQUARED)), scale.squeeze(0))


class RelativeSquaredError(MeanError):
    """The squared errors over the target's squared deviations, which is 1 - R2; NaN for a constant target.

    Inputs:
        preds, target: real numbers, both `[N]` or both `[N, outputs]`.

    Returns:
        One number: the mean over the outputs.

    Args:
        num_outputs: above 1, the number of columns that the inputs must have.
        squared: False takes each output's root before the mean.
    """

    _detail = errors.COLUMNS
    _often_nan = True
    _outputs_inferred = True

    def __init__(self, num_outputs: int = 1, squared: bool = True, **kwargs: Unpack[CheckedOptions]) -> None:
        super().__init__(num_outputs, **kwargs)
        self.squared = one_of("squared", squared, (True, False))

    def _why_nan(self) -> str:
        return "the target is constant, so the value is NaN. Take it over more samples, as compute() does."

    def formula(self, statistic: Totals) -> Tensor:
        shares = divide(statistic["sums"][SQUARED], statistic["target"][DEVIATIONS])
        return (shares if self.squared else root(shares)).mean()


class ExplainedVariance(MeanError):
    """One less the errors' variance over the target's. Unlike R2, it overlooks a constant bias.

    A constant target gives 1 if the predictions are constant too, and else 0. Fewer than two samples give NaN.

    Inputs:
        preds, target: real numbers, both `[N]` or both `[N, ...]`, where each further element is an output.

    Returns:
        One number, or `[outputs]` for "raw_values".

    Args:
        multioutput: "raw_values" gives each output's value, "uniform_average" their mean, and "variance_weighted"
            their mean weighted by the target's variance.
    """

    higher_is_better = True
    _detail = errors.PAIRED
    _often_nan = True

    def __init__(self, multioutput: Multioutput = "uniform_average", **kwargs: Unpack[CheckedOptions]) -> None:
        super().__init__(**kwargs)
        self.multioutput = one_of("multioutput", multioutput, get_args(Multioutput))

    def _why_nan(self) -> str:
        return "fewer than 2 samples count, so the value is NaN. Take it over more, as compute() does."

    def formula(self, statistic: Totals) -> Tensor:
        squares, products = statistic["pairs"][DEVIATIONS:]
        if not squares.numel():
            return squares.new_full((), math.nan)
        left = (squares - products).sum(0).clamp(min=0)  # the errors' squared deviations
        values = 1 - divide(left, squares[1], 1).masked_fill(left == 0, 0)
        return over_outputs(values.masked_fill(statistic["sums"][SAMPLES] < 2, math.nan), squares[1], self.multioutput)
