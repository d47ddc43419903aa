"""The statistics behind accuracy, precision, recall, F-scores and confusion matrices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.classification.outcomes import Outcomes
from torchmetrics_lite.classification.task import BELOW_ZERO, TaskStatistic
from torchmetrics_lite.core.columns import Batch, Column, keep, keep_labels, keep_scores, keep_weights
from torchmetrics_lite.core.fields import Field, Rows, Sum
from torchmetrics_lite.core.statistic import Parts
from torchmetrics_lite.kernels.arrays import best_classes, scores_of, top_k_classes
from torchmetrics_lite.kernels.counting.labels import Decision, count_labels, label_cells
from torchmetrics_lite.kernels.counting.labels_numpy import count_arrays
from torchmetrics_lite.kernels.counting.pairs import Choice, choose, count_pairs, linear_counts, pair_cells, predict
from torchmetrics_lite.kernels.counting.pairs_numpy import linear_table, small_table
from torchmetrics_lite.kernels.counting.samples import labels_by_sample, pairs_by_sample
from torchmetrics_lite.tensors.devices import on_host, wide, widen
from torchmetrics_lite.tensors.inputs import check_state_size, integer, number, one_of
from torchmetrics_lite.tensors.screening import Screen, comparable
from torchmetrics_lite.tensors.tiles import TILE

VIEWED_CLASSES = 256  # up to so many, a metric that torchmetrics gives a `confmat` keeps the matrix for that view
_ANY_CLASSES = 2**62
_TOP_K_TILE = 4 * TILE  # scores; each takes a few bytes of temporaries


class Counts(TaskStatistic):
    """A table of counts: one for all the data or, if it is samplewise, one for each sample."""

    multidim_average: str

    @property
    def samplewise(self) -> bool:
        return self.multidim_average == "samplewise"

    @property
    def table_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def outcomes(self, floats: bool = False, pooled: bool = False) -> Outcomes:
        """The outcomes of each class, as counted or as wide `floats`. `pooled` gives floats summed over classes."""
        raise NotImplementedError

    def quick_outcomes(self, pooled: bool) -> Outcomes:
        """The outcomes as floats. For a small batch on the CPU they are NumPy arrays or numbers, which is quicker."""
        counts = self.array("counts")
        return self.outcomes(True, pooled) if counts is None else self._array_outcomes(counts, pooled)

    def _array_outcomes(self, counts: np.ndarray, pooled: bool) -> Outcomes:
        raise NotImplementedError

    def confusion(self) -> Tensor:
        """`[true, predicted]`; for a multilabel task, one such for each label."""
        raise NotImplementedError

    def fields(self) -> dict[str, Field]:
        counts = Rows(self.table_shape, torch.int64) if self.samplewise else Sum(self.table_shape)
        return {"counts": counts, **self.fault_fields()}

    def check_saved(self, saved: Parts) -> None:
        if not (saved["counts"] >= 0).all():
            raise ValueError("the saved state is damaged: it has counts that are negative or NaN.")

    def inputs(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor, Tensor | None]:
        preds, target = self.shaped(preds, target)
        if self.samplewise and preds.ndim < 2 + (self.task == "multilabel"):
            raise ValueError(
                f'multidim_average="samplewise" needs an extra dimension, but `preds` is {tuple(preds.shape)}.'
            )
        return preds, target, None if sample_weight is None else self.weights(sample_weight, target)

    def _in_tiles(self, count: Callable[..., Parts], inputs: Sequence[Any], size: int, whole: int | None) -> Parts:
        parts = self.in_tiles(count, inputs, size, whole)
        if self.samplewise and len(parts["counts"]) > 1:  # each sample was cut into as many tiles
            parts["counts"] = [torch.cat(parts["counts"]).view(len(inputs[0]), -1, *self.table_shape).sum(1)]
        return parts

    def _by_sample(self, parts: Parts) -> Parts:
        return {**parts, "counts": [parts["counts"].per_sample(self.table_shape)]} if self.samplewise else parts


def _as_rows(parts: Parts) -> Parts:
    return {**parts, "counts": [parts["counts"]]}  # a chunk in a list is stored with no copy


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

    @property
    def _flat(self) -> bool:
        """Whether it does not matter to which sample an element belongs."""
        return self.multidim_average == "global"

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        preds, target, _ = inputs = self.inputs(preds, target, sample_weight)
        if preds.ndim == target.ndim:
            return self._in_tiles(self._count, inputs, TILE, None)
        size = TILE * preds.shape[1]  # the best class needs no temporary
        return self._in_tiles(self._count, inputs, size if self.top_k == 1 else min(size, _TOP_K_TILE), 1)

    def condense(self, preds: Column, target: Column, weight: Tensor | None = None) -> Batch | None:
        """The columns are the target, the weights, and the predicted labels or else those of `_keep_choice`."""
        scored, flat = preds.ndim > target.ndim, self._flat
        classes = preds.shape[1] if scored else self.num_classes or _ANY_CLASSES
        if self.top_k > 1 and math.prod(preds.shape) > _TOP_K_TILE:
            return None
        kept = keep_labels(target, classes, self.ignore_index, flat), keep_weights(weight, flat)
        if not scored:
            return *kept, keep_labels(preds, classes, None, flat)
        if type(preds) is not np.ndarray:
            if not on_host(preds) or (scores := scores_of(preds)) is None:
                return *kept, *self._keep_choice(preds, target, flat)
            preds = scores
        predicted = best_classes(preds) if self.top_k == 1 else top_k_classes(preds, kept[0], self.top_k)
        return None if predicted is None else (*kept, predicted.ravel() if flat else predicted)

    def _keep_choice(self, preds: Tensor, target: Tensor, flat: bool) -> Batch:
        """A Choice and, if only the scores tell how many classes there are, an empty column that is as wide."""
        best, best_score, ahead = choose(preds, target, self.top_k, self._constants)
        assert best_score is not None
        return (
            kept := keep(best, flat, True),
            keep_scores(comparable(best_score) if best.is_cpu else best_score, flat, True),
            None if ahead is None else keep(ahead, flat, True),
            best.new_empty(len(kept), preds.shape[1], 0) if self.num_classes is None and not best.is_cpu else None,
        )

    def measure_condensed(
        self,
        target: Tensor,
        weight: Tensor | None,
        best: Tensor,
        best_score: Tensor | None = None,
        ahead: Tensor | None = None,
        classes: Tensor | None = None,
    ) -> Parts:
        if best_score is None and self.top_k == 1:
            return self._count(best, target, weight)
        return self._count_choice(
            Choice(best, best_score, ahead), target, weight, None if classes is None else classes.shape[1]
        )

    def measure_arrays(self, target: np.ndarray, weight: Any, *choice: np.ndarray) -> dict[str, np.ndarray] | None:
        if self.num_classes is None or self.samplewise or weight is not None or len(choice) > 1:
            return None
        counts = small_table(choice[0], target, self.num_classes, self.ignore_index, self.matrix)
        return None if counts is None else {"counts": counts}

    def simplify(self) -> Parts:
        return {**self.state, "counts": linear_counts(self["counts"])}

    def outcomes(self, floats: bool = False, pooled: bool = False) -> Outcomes:
        table = self.once(self._linear)
        if pooled:
            tp, fn, fp = table.sum(-1, dtype=wide(table.device)).unbind(-1)
            return Outcomes(tp, fp, fn, lambda: ((self.columns - 1) * (tp + fn) - fp).clamp(min=0))
        tp, fn, fp = (widen(table) if floats else table).unbind(-2)

        def true_negatives() -> Tensor:
            support = tp + fn
            return (support.sum(-1, keepdim=True) - support - fp).clamp(min=0)

        return Outcomes(tp, fp, fn, true_negatives)

    def confusion(self) -> Tensor:
        return self["counts"]

    def _array_outcomes(self, counts: np.ndarray, pooled: bool) -> Outcomes:
        if self.matrix:
            counts = linear_table(counts)
        if pooled:
            tp, fn, fp = counts.sum(1).tolist()
            return Outcomes(tp, fp, fn, lambda: (self.columns - 1) * (tp + fn) - fp)
        tp, fn, fp = counts.astype(np.float64)
        return Outcomes(tp, fp, fn, lambda: (tp + fn).sum() - tp - fn - fp)

    def _linear(self) -> Tensor:
        return linear_counts(self["counts"]) if self.matrix else self["counts"]

    def inputs(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor, Tensor | None]:
        preds, target, weight = super().inputs(preds, target, sample_weight)
        if self.top_k > 1 and preds.ndim == target.ndim:
            raise ValueError(
                f"top_k={self.top_k} needs scores (N, num_classes, ...), but `preds` is {tuple(preds.shape)}."
            )
        return preds, target, weight

    def _count(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        if self.num_classes and weight is None and self.top_k == 1 and not self.samplewise:
            return count_pairs(preds, target, self.num_classes, self.ignore_index, self.matrix, self._constants)
        if self.num_classes and self.top_k == 1 and self.samplewise:
            return _as_rows(
                pairs_by_sample(preds, target, weight, self.num_classes, self.ignore_index, self._constants)
            )
        choice = choose(preds, target, self.top_k, self._constants)
        return self._count_choice(choice, target, weight, preds.shape[1] if preds.ndim > target.ndim else None)

    def _count_choice(self, choice: Choice, target: Tensor, weight: Tensor | None, scored_classes: int | None) -> Parts:
        screen, classes = Screen(self._constants), self.num_classes or scored_classes or _ANY_CLASSES
        weight = screen.weights(weight)
        target = screen.labels("bad_target", target, classes, self.ignore_index)
        predicted = predict(screen, choice, target, classes, self.top_k)
        if self.num_classes is None:
            predicted, target = (predicted != target).long(), torch.zeros_like(target)
        cells = pair_cells(predicted, target, screen.amounts(weight), self.num_classes or 2, self.matrix)
        return self._by_sample({"counts": cells, **screen.parts()})


class LabelCounts(Counts):
    """A binary or multilabel task's counts: `[label, true, predicted as a probability, predicted as a logit]`.

    Both readings are counted, so that which of them holds can be decided from all the data, at the end.
    """

    threshold: float

    def __post_init__(self) -> None:
        self._decision = Decision(self.num_labels, self.threshold, self.ignore_index, self.from_logits)
        super().__post_init__()

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (self.columns, 2, 2, 2)

    def fields(self) -> dict[str, Field]:
        return {**super().fields(), "logits": Sum()}

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        inputs = self.inputs(preds, target, sample_weight)
        return self._in_tiles(self.measure_condensed, inputs, TILE, None if self.task == "binary" else 1)

    def condense(self, preds: Column, target: Column, weight: Tensor | None = None) -> Batch:
        flat = self.task == "binary" and not self.samplewise
        scored = preds.dtype.kind == "f" if isinstance(preds, np.ndarray) else preds.is_floating_point()
        scores = keep_scores(preds, flat) if scored else keep_labels(preds, 2, None, flat)
        return scores, keep_labels(target, 2, self.ignore_index, flat), keep_weights(weight, flat)

    def measure_condensed(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        if self.samplewise:
            return _as_rows(labels_by_sample(preds, target, weight, self._decision, self._constants))
        if weight is None:
            return count_labels(preds, target, self._decision, self._constants)
        return label_cells(preds, target, weight, self._decision, self._constants)

    def measure_arrays(self, preds: np.ndarray, target: np.ndarray, weight: Any) -> dict[str, np.ndarray] | None:
        if self.samplewise or weight is not None or preds.dtype == np.float16:
            return None
        return count_arrays(preds, target, self._decision)

    def outcomes(self, floats: bool = False, pooled: bool = False) -> Outcomes:
        counts = self.once(self._as_read)
        dtype = wide(counts.device) if floats or pooled else counts.dtype
        if self.samplewise:  # over many short runs `sum` is slow
            tables = torch.add(*counts.unbind(-1)).to(dtype)
            tables = tables.sum(-3) if pooled else tables
        else:
            tables = counts.sum((-4, -1) if pooled else -1, dtype=dtype)
        tn, fp, fn, tp = tables.flatten(-2).unbind(-1)
        return Outcomes(tp, fp, fn, lambda: tn)

    def confusion(self) -> Tensor:
        tables = self.once(self._as_read).sum(-1)
        return tables[0] if self.task == "binary" else tables

    def _array_outcomes(self, counts: np.ndarray, pooled: bool) -> Outcomes:
        other_reading = -2 if self.holds_logits() else -1
        if pooled:
            (tn, fp), (fn, tp) = counts.sum((0, other_reading)).tolist()
        else:
            tn, fp, fn, tp = counts.sum(other_reading, np.float64).reshape(-1, 4).T
        return Outcomes(tp, fp, fn, lambda: tn)

    def _as_read(self) -> Tensor:
        """The counts with the reading that does not hold as the last dimension."""
        counts, logits = self["counts"], self.holds_logits()
        if isinstance(logits, bool):
            return counts.mT if logits else counts
        return torch.where(logits, counts.mT, counts)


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
    if matrix:
        remedy = "Use StatScores(average=None), or Precision, Recall or F1Score: their memory is linear in the classes."
        check_state_size(classes**2, f"A confusion matrix with `num_classes` {classes}", remedy)
    options["from_logits"] = None  # the best class is the same in both readings
    return ClassCounts(**options, top_k=top_k, matrix=matrix)
