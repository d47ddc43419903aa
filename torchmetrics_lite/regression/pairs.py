"""What every metric of two real tensors asks of them."""

from typing import Any, ClassVar

from torch import Tensor

from torchmetrics_lite.fields import BAD_WEIGHT, Fault, Field
from torchmetrics_lite.inputs import as_tensors
from torchmetrics_lite.signatures import PairMetric

__all__ = ["FAULTS", "NO_SAMPLES", "RealMetric", "same_shape"]

NO_SAMPLES = "no sample counts, so the mean is NaN. Check for empty inputs, masks and weights of 0."

_NOT_FINITE = (
    "has {count} value(s) that are not finite, such as {example}. Find their source, or pass validate_args=False to "
    "leave them out."
)
FAULTS: dict[str, Field] = {
    "bad_preds": Fault(f"`preds` {_NOT_FINITE}"),
    "bad_target": Fault(f"`target` {_NOT_FINITE}"),
    "bad_weight": BAD_WEIGHT,
}


class RealMetric(PairMetric):
    _sample: ClassVar[dict[None, tuple[str, str]]] = {None: ("", "[[1.0, 2.0], [3.0, 5.0]], [[1.0, 3.0], [2.0, 5.0]]")}


def same_shape(preds: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Both as tensors. Nothing is broadcast: (N,) against (N, 1) would compare every pair."""
    preds, target = as_tensors(preds, target)
    if preds.shape != target.shape:
        hint = "; squeeze the dimension of size 1" if preds.squeeze().shape == target.squeeze().shape else ""
        raise ValueError(
            f"`preds` has shape {tuple(preds.shape)} and `target` {tuple(target.shape)}. Pass equal shapes{hint}."
        )
    return preds, target
