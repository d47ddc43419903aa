"""How well a model predicts the next token."""

from typing import Any

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.classification.task import NO_SAMPLES
from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import BAD_WEIGHT, Fault, Field, WideSum
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import by_triton, loops
from torchmetrics_lite.kernels.sums.softmax import MANY_WORDS, sum_surprises
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures.bases import PairMetric
from torchmetrics_lite.tensors.inputs import integer
from torchmetrics_lite.tensors.masked_arrays import without_masked
from torchmetrics_lite.tensors.parts import Parts

__all__ = ["Perplexity"]

_FAULTS = {
    "bad_preds": Fault(
        "`preds` has {count} token(s) with probabilities in place of logits, with NaN or +inf, or with nothing but "
        "-inf. Pass probabilities as preds.log(). For the others, check the model's output, or pass "
        "validate_args=False to leave them out."
    ),
    "bad_target": Fault(
        "`target` has {count} token(s) outside the vocabulary, such as {example}. For padding, pass its label as "
        "`ignore_index`."
    ),
    "bad_weight": BAD_WEIGHT,
}


def _checked(preds: Any, target: Any, sample_weight: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    preds, target = columns.pair(preds, target)
    if not preds.ndim or preds.shape[:-1] != target.shape or not preds.shape[-1]:
        raise ValueError(
            f"`preds` has shape {tuple(preds.shape)}, but `target` {tuple(target.shape)} needs the same and then the "
            "vocabulary, which must be the last dimension. If you shift the labels, shift both."
        )
    if not preds.is_floating_point():
        raise ValueError(f"`preds` must hold float logits, not {preds.dtype}.")
    return preds, target, columns.spread(sample_weight, target)


class Surprises(Statistic):
    """The weighted total of the targets' negative log-probabilities, and the weight."""

    ignore_index: int | None

    def fields(self) -> dict[str, Field]:
        return {"total": WideSum(), "weight": WideSum(), **_FAULTS}

    def unmasked(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        return without_masked(_checked, preds, target, sample_weight, vectors=-1)

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        preds, target, weight = _checked(preds, target, sample_weight)
        if not columns.is_small(preds):
            return preds, target, weight
        logits, *others = columns.of(preds, target, weight)
        return logits.reshape(-1, preds.shape[-1]), *others

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        return loops.sum_surprises(preds, target, sample_weight, self.ignore_index, MANY_WORDS)

    def measure(self, logits: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        if not target.numel():
            return {}
        arguments = logits, target, weight, self.ignore_index, self._constants
        parts = by_triton(sum_surprises, *arguments)
        return sum_surprises(*arguments) if parts is NotImplemented else parts


class Perplexity(PairMetric):
    """`exp` of the mean over tokens of `-log(softmax(preds)[target])`: among how many words the model is in doubt.

    It is taken in float64, a tile at a time, with no copy of the logits. Nothing is shifted: for a causal model, pass
    `logits[:, :-1]` and `labels[:, 1:]`.

    Inputs:
        preds: logits or log-probabilities `[..., vocabulary]`, in any float type. -inf rules a word out.
        target: the true tokens, `[...]`.

    Returns:
        One number; inf if a true token was ruled out.

    Args:
        ignore_index: a target value whose tokens are left out, such as -100.

    >>> Perplexity()([[[0.0, 0.0, 0.0, 0.0]]], [[2]])
    tensor(4., dtype=torch.float64)
    """

    higher_is_better: bool | None = False
    is_differentiable = True
    _sample = {None: ("", "[[[2.0, 0.0], [1.0, 3.0]]], [[0, 1]]")}

    def __init__(
        self, ignore_index: int | None = None, *, validate_args: bool = True, **kwargs: Unpack[MetricOptions]
    ) -> None:
        ignored = None if ignore_index is None else integer("ignore_index", ignore_index)
        super().__init__(Surprises(ignored, validate_args=validate_args), **kwargs)

    def _why_nan(self) -> str:
        return NO_SAMPLES

    def formula(self, statistic: Totals) -> Tensor:
        return (statistic["total"] / statistic["weight"]).exp()
