"""What every metric of two real tensors asks of them."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor

from torchmetrics_lite.core import columns
from torchmetrics_lite.core.fields import BAD_WEIGHT, Fault, Field
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.signatures.bases import PairMetric
from torchmetrics_lite.tensors.masked_arrays import without_masked

NO_SAMPLES = "no sample counts, so the mean is NaN. Check for empty inputs, masks and weights of 0."

_NOT_FINITE = (
    "has {count} value(s) that are not finite, such as {example}. Find their source, or pass validate_args=False to "
    "leave them out."
)
FAULT_FIELDS: dict[str, Field] = {
    "bad_preds": Fault(f"`preds` {_NOT_FINITE}"),
    "bad_target": Fault(f"`target` {_NOT_FINITE}"),
    "bad_weight": BAD_WEIGHT,
}


class RealMetric(PairMetric):
    """A metric of two tensors of real numbers."""

    _sample: ClassVar[dict[None, tuple[str, str]]] = {None: ("", "[[1.0, 2.0], [3.0, 5.0]], [[1.0, 3.0], [2.0, 5.0]]")}


def unequal_shapes(preds: Tensor, target: Tensor, names: tuple[str, str] = ("preds", "target")) -> ValueError:
    """The error for them. Nothing is broadcast: (N,) against (N, 1) would compare every pair."""
    hint = "; squeeze the dimension of size 1" if preds.squeeze().shape == target.squeeze().shape else ""
    shapes = f"`{names[0]}` has shape {tuple(preds.shape)} and `{names[1]}` {tuple(target.shape)}"
    return ValueError(f"{shapes}. Pass equal shapes{hint}.")


def same_shape(preds: Any, target: Any, names: tuple[str, str] = ("preds", "target")) -> tuple[Tensor, Tensor]:
    """The `columns.pair`, if their shapes are equal."""
    preds, target = columns.pair(preds, target, names)
    if preds.shape != target.shape:
        raise unequal_shapes(preds, target, names)
    return preds, target


def weighted_pair(preds: Any, target: Any, sample_weight: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """Two inputs of one shape, and any weights in that shape."""
    preds, target = same_shape(preds, target)
    return preds, target, columns.spread(sample_weight, target)


class PairStatistic(Statistic):
    """A statistic of two real tensors of one shape, and weights. What NumPy's masked arrays hide weighs 0."""

    def unmasked(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        return without_masked(weighted_pair, preds, target, sample_weight)


def check_columns(shape: Sequence[int], outputs: int) -> None:
    """For a correlation, which has a value for each column and cannot tell which samples several should pool."""
    if tuple(shape[1:]) != (outputs,) and (outputs > 1 or len(shape) > 1):
        remedy = "Flatten the inputs for one value, or pass their number of columns as `num_outputs`."
        raise ValueError(f"`num_outputs` needs the shape (N, {outputs}), but `preds` is {tuple(shape)}. {remedy}")
