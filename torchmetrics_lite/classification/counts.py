"""The statistics behind accuracy, precision, recall, F-scores and confusion matrices."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.classification.task import BELOW_ZERO, TaskStatistic, comparable, logit
from torchmetrics_lite.fields import Field, Rows, Sum
from torchmetrics_lite.inputs import integer, number, one_of
from torchmetrics_lite.kernels.counting.pairs import count_pairs, linear_counts, pair_cells, predict
from torchmetrics_lite.kernels.parts import Cells
from torchmetrics_lite.statistic import Parts

__all__ = ["ClassCounts", "Counts", "LabelCounts", "Outcomes", "counts_for"]

_MATRIX_BYTES = 2**32


class Outcomes(NamedTuple):
    """Each is `[classes]`, or `[samples, classes]`. A binary task has one class."""

    tp: Tensor
    fp: Tensor
    tn: Tensor
    fn: Tensor


class Counts(TaskStatistic):
    multidim_average: str

    @property
    def samplewise(self) -> bool:
        return self.multidim_average == "samplewise"

    @property
    def table_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def outcomes(self) -> Outcomes:
        raise NotImplementedError

    def confusion(self) -> Tensor:
        """`[true, predicted]`; for a multilabel task, one such for each label."""
        raise NotImplementedError

    def fields(self) -> dict[str, Field]:
        counts = Rows(self.table_shape, torch.int64) if self.samplewise else Sum(self.table_shape)
        return {"counts": counts, **self.fault_fields()}

    def part(self, cells: Cells, preds: Tensor) -> Tensor | Cells:
        if not self.samplewise:
            return cells
        if preds.ndim < 2 + (self.task == "multilabel"):
            raise ValueError(
                f'multidim_average="samplewise" needs an extra dimension, but `preds` is {tuple(preds.shape)}.'
            )
        return cells.per_sample(self.table_shape)


class ClassCounts(Counts):
    """A multiclass task's hits and misses by class, or with `matrix` all pairs of a true and a predicted class.

    Without `num_classes`, every sample is counted under class 0: that is enough for a micro average.
    """

    top_k: int
    matrix: bool
    detail = "matrix"

    @property
    def table_shape(self) -> tuple[int, ...]:
        classes = self.num_classes or 2
        return (classes if self.matrix else 3, classes)

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        preds, target = self.shaped(preds, target)
        classes = self.num_classes
        if classes and sample_weight is None and self.top_k == 1 and self.multidim_average == "global":
            return count_pairs(preds, target, classes, self.ignore_index, self.matrix)
        scored = preds.ndim > target.ndim
        if self.top_k > 1 and not scored:
            raise ValueError(
                f"top_k={self.top_k} needs scores (N, num_classes, ...), but `preds` is {tuple(preds.shape)}."
            )
        screen, target, weight = self.screened(target, sample_weight)
        if classes is None and scored:
            target = screen.labels("bad_target", target, preds.shape[1])
        predicted = predict(screen, preds, target, preds.shape[1] if scored else classes or 2**62, self.top_k)
        if classes is None:
            predicted, target = (predicted != target).long(), torch.zeros_like(target)
        cells = pair_cells(screen, predicted, target, classes or 2, self.matrix, weight)
        return {"counts": self.part(cells, preds), **screen.faults}

    def simplify(self) -> Parts:
        return {**self.state, "counts": linear_counts(self["counts"])}

    def outcomes(self) -> Outcomes:
        tp, fn, fp = (linear_counts(self["counts"]) if self.matrix else self["counts"]).unbind(-2)
        support = tp + fn
        return Outcomes(tp, fp, (support.sum(-1, keepdim=True) - support - fp).clamp(min=0), fn)

    def confusion(self) -> Tensor:
        return self["counts"]


class LabelCounts(Counts):
    """A binary or multilabel task's counts: `[label, true, predicted as a probability, predicted as a logit]`.

    Both readings are counted, so that which of them holds can be decided from all the data, at the end.
    """

    threshold: float

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (self.columns, 2, 2, 2)

    def fields(self) -> dict[str, Field]:
        return {**super().fields(), "logits": Sum()}

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        preds, target = self.shaped(preds, target)
        screen, target, weight = self.screened(target, sample_weight)
        logits = None
        if preds.is_floating_point():
            logits = self.screen_scores(screen, preds)
            scores = comparable(preds)
            predicted = torch.add(scores > logit(self.threshold), (scores > self.threshold).long(), alpha=2)
        else:
            predicted = 3 * screen.labels("bad_preds", preds, 2)
        index = torch.add(predicted, target, alpha=4)
        if self.task == "multilabel":
            index = index + 8 * self.column_index(index)
        cells = Cells(screen.masked(index), screen.amounts(weight))
        return {"counts": self.part(cells, preds), "logits": logits, **screen.faults}

    def outcomes(self) -> Outcomes:
        tn, fp, fn, tp = self._tables().flatten(-2).unbind(-1)
        return Outcomes(tp, fp, tn, fn)

    def confusion(self) -> Tensor:
        return self._tables()[0] if self.task == "binary" else self._tables()

    def _tables(self) -> Tensor:
        counts = self["counts"]
        if self.from_logits is None:
            return torch.where(self["logits"] > 0, counts.sum(-2), counts.sum(-1))
        return counts.sum(-2 if self.from_logits else -1)


def counts_for(
    options: dict[str, Any],
    threshold: float,
    top_k: int | None = 1,
    multidim_average: str = "global",
    matrix: bool = False,
) -> Counts:
    """The statistic for the result of `task_options`."""
    options = {**options, "multidim_average": one_of("multidim_average", multidim_average, ("global", "samplewise"))}
    if options["task"] != "multiclass":
        below_zero = isinstance(threshold, float | Tensor) and float(threshold) == BELOW_ZERO
        return LabelCounts(**options, threshold=BELOW_ZERO if below_zero else number("threshold", threshold, 0, 1))
    classes, top_k = options["num_classes"], integer("top_k", 1 if top_k is None else top_k, 1)
    if classes and top_k > classes:
        raise ValueError(f"`top_k` is {top_k}, but there are only {classes} classes.")
    if matrix and 8 * classes**2 > _MATRIX_BYTES:
        raise ValueError(
            f"A confusion matrix with `num_classes` {classes} would take {8 * classes**2 / 1e9:.1f} GB. Use "
            "StatScores(average=None), or Precision, Recall or F1Score: their memory is linear in the classes."
        )
    options["from_logits"] = None  # the best class is the same in both readings
    return ClassCounts(**options, top_k=top_k, matrix=matrix)
