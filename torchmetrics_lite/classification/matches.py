"""Samples that are right in every position, or in every label."""

from typing import Any, Literal

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.classification.counts import ClassCounts, LabelCounts, counts_for
from torchmetrics_lite.classification.scores import MultidimAverage
from torchmetrics_lite.classification.tables import label_counts
from torchmetrics_lite.classification.task import NO_SAMPLES, TaskMetric, task_options
from torchmetrics_lite.core.parts import in_tiles
from torchmetrics_lite.core.statistic import options_of
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.counting.choices import Choice, choose
from torchmetrics_lite.kernels.counting.pairs import predict
from torchmetrics_lite.kernels.dispatch import loops
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import Screen, comparable
from torchmetrics_lite.tensors.tiles import TILE

__all__ = ["ExactMatch"]


def _any_wrong(screen: Screen, wrong: Tensor) -> Tensor:
    return (wrong if screen.keep is None else wrong & screen.keep).any(1)


def _amounts(screen: Screen, weight: Tensor | None) -> Tensor | None:
    """How much each run along dimension 1 counts: as its weightiest element, and not at all if one is bad."""
    if (amounts := screen.amounts(weight)) is None:
        return None
    return amounts.amax(1) if (bad := screen.failed()) is None else amounts.amax(1).masked_fill_(bad.any(1), 0)


class ClassMatches(ClassCounts):
    """The samples that are `[right, wrong]` somewhere."""

    _by_element = False

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (2,)

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        if sample_weight is not None:
            return NotImplemented
        counts = loops.match_classes(preds, target, self.num_classes, self.ignore_index, self.samplewise)
        return counts if counts is NotImplemented else {"counts": counts}

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None, *choice: Any) -> Parts:
        if not target.numel():
            return {"counts": target.new_zeros(len(target), 2, dtype=torch.int64)} if self.samplewise else {}
        best, best_score, _ = Choice(preds, choice[0]) if choice else choose(preds, target, 1, self._constants)
        return in_tiles(self, self._match, _in_rows(target, weight, best, best_score), whole=1)

    def _match(self, target: Tensor, weight: Tensor | None, *choice: Any) -> Parts:
        screen = Screen(self._constants)
        weight = screen.weights(weight)
        target = screen.labels("bad_target", target, self.columns, self.ignore_index)
        wrong = _any_wrong(screen, predict(screen, Choice(*choice), target, self.columns, 1) != target)
        return self._by_sample({"counts": Cells(Scatter(wrong.long(), _amounts(screen, weight))), **screen.parts()})


def _in_rows(*tensors: Any) -> list[Any]:
    return [None if tensor is None else tensor.reshape(len(tensor), -1) for tensor in tensors]


class LabelMatches(LabelCounts):
    """The sets of labels that are `[wrong as probabilities, wrong as logits]`."""

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (2, 2)

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        return self._in_tiles(self._match, (preds, target, weight), TILE, 1)

    def _match(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        screen, logits = Screen(self._constants), None
        weight = screen.weights(weight)
        true = screen.labels("bad_target", target, 2, self.ignore_index).bool()
        if preds.is_floating_point():
            logits = screen.scores(preds, self.from_logits)
            readings = [comparable(preds) > cut for cut in (self.threshold, self._decision.logit)]
        else:
            readings = [screen.labels("bad_preds", preds, 2).bool()]
        wrong = [_any_wrong(screen, predicted ^ true) for predicted in readings]
        cells = Cells(Scatter(torch.add(wrong[-1], wrong[0].long(), alpha=2), _amounts(screen, weight)))
        return self._by_sample({"counts": cells, "logits": logits, **screen.parts()})

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        if sample_weight is not None:
            return NotImplemented
        return loops.match_labels(preds, target, self._decision, self.samplewise)


def right_and_wrong(totals: Totals) -> Tensor:
    """The counts of the samples that are wholly right, and of the others."""
    return totals["counts"] if totals.statistic.task == "multiclass" else label_counts(totals).sum(-1)


class ExactMatch(TaskMetric):
    """The share of samples that are wholly right: in every position of a sequence, or in every label.

    Ignored elements decide nothing, and a sample that has no others is left out. With a multilabel task, each position
    in the extra dimensions is a sample. Given a weight for each element, a sample takes its greatest.

    Returns:
        One number, or `[N]` if it is samplewise.

    Args:
        task: "multiclass" or "multilabel".
        multidim_average: "samplewise" gives a value for each of the N samples.

    >>> ExactMatch(task="multiclass", num_classes=3)([[0, 1], [2, 2]], [[0, 1], [2, 0]])
    tensor(0.5000, dtype=torch.float64)
    """

    higher_is_better: bool | None = True
    _forms = {
        "multiclass": "num_classes | multidim_average ignore_index validate_args",
        "multilabel": "num_labels | threshold multidim_average ignore_index validate_args",
    }
    _function_order = {None: "task num_classes num_labels threshold"}

    def __init__(
        self,
        task: Literal["multiclass", "multilabel"],
        threshold: float = 0.5,
        num_classes: int | None = None,
        num_labels: int | None = None,
        multidim_average: MultidimAverage = "global",
        ignore_index: int | None = None,
        validate_args: bool = True,
        *,
        from_logits: bool | None = None,
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        options = task_options(task, num_classes, num_labels, ignore_index, validate_args, from_logits, self._forms)
        counts = counts_for(options, threshold, multidim_average=multidim_average)
        kind = ClassMatches if counts.task == "multiclass" else LabelMatches
        super().__init__(kind(**options_of(counts)), **kwargs)

    def _why_nan(self) -> str:
        return NO_SAMPLES

    def formula(self, statistic: Totals) -> Tensor:
        counts = widen(right_and_wrong(statistic))
        return counts[..., 0] / counts.sum(-1)
