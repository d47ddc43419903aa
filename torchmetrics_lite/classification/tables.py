"""Reading a table of counts: the outcomes of each class, and the confusion matrix."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.classification.outcomes import Outcomes
from torchmetrics_lite.classification.task import holds_logits
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.counting.pairs import linear_counts
from torchmetrics_lite.tensors.devices import wide, widen


def outcomes_of(totals: Totals, floats: bool = False, pooled: bool = False) -> Outcomes:
    """The outcomes of each class, as counted or as wide `floats`. `pooled` gives floats summed over the classes."""
    return (_class_outcomes if totals.statistic.task == "multiclass" else _label_outcomes)(totals, floats, pooled)


def quick_outcomes(totals: Totals, pooled: bool) -> Outcomes:
    """The outcomes as floats. For a small batch on the CPU they are NumPy arrays or numbers, which is quicker."""
    part, statistic = totals.quick("counts"), totals.statistic
    if part is None:
        return outcomes_of(totals, True, pooled)
    if statistic.task != "multiclass":
        if statistic.task == "binary":
            cells = part.flat()
        else:
            cells = np.asarray(part, np.float64).reshape(-1, 8)
            cells = cells.sum(0).tolist() if pooled else cells.T
        other, own = (2, 1) if holds_logits(totals) else (1, 2)  # each reading's step among a label's eight cells
        fp, fn, tp = cells[own] + cells[3], cells[4] + cells[4 + other], cells[4 + own] + cells[7]
        return Outcomes(tp, fp, fn, lambda: cells[0] + cells[other])
    if statistic.matrix:
        hits = (matrix := np.asarray(part, np.float64)).diagonal()
        counts = np.array([hits, matrix.sum(1) - hits, matrix.sum(0) - hits])
        tp, fn, fp = counts.sum(1).tolist() if pooled else counts
    else:
        tp, fn, fp = part.row_sums() if pooled else np.asarray(part, np.float64)
    if pooled:
        return Outcomes(tp, fp, fn, lambda: (statistic.columns - 1) * (tp + fn) - fp)
    return Outcomes(tp, fp, fn, lambda: (tp + fn).sum() - tp - fn - fp)


def confusion_of(totals: Totals) -> Tensor:
    """`[true, predicted]`; for a multilabel task, one such for each label."""
    if totals.statistic.task == "multiclass":
        return totals["counts"]
    tables = totals.once(label_counts).sum(-1)
    return tables[0] if totals.statistic.task == "binary" else tables


def label_counts(totals: Totals) -> Tensor:
    """Counts under both readings of the scores, with the reading that does not hold as the last dimension."""
    counts, logits = totals["counts"], holds_logits(totals)
    if isinstance(logits, bool):
        return counts.mT if logits else counts
    return torch.where(logits, counts.mT, counts)


def table_and_reading(totals: Totals) -> tuple[Tensor, Tensor | None]:
    """The first two arguments of `mean_ratio`, with as few launches as can be."""
    if totals.statistic.task == "multiclass":
        return totals.once(_linear), None
    logits = holds_logits(totals)
    return (label_counts(totals), None) if isinstance(logits, bool) else (totals["counts"], logits)


def _class_outcomes(totals: Totals, floats: bool, pooled: bool) -> Outcomes:
    table, classes = totals.once(_linear), totals.statistic.columns
    if pooled:
        tp, fn, fp = table.sum(-1, dtype=wide(table.device)).unbind(-1)
        return Outcomes(tp, fp, fn, lambda: ((classes - 1) * (tp + fn) - fp).clamp(min=0))
    tp, fn, fp = (widen(table) if floats else table).unbind(-2)

    def true_negatives() -> Tensor:
        support = tp + fn
        return (support.sum(-1, keepdim=True) - support - fp).clamp(min=0)

    return Outcomes(tp, fp, fn, true_negatives)


def _linear(totals: Totals) -> Tensor:
    return linear_counts(totals["counts"]) if totals.statistic.matrix else totals["counts"]


def _label_outcomes(totals: Totals, floats: bool, pooled: bool) -> Outcomes:
    counts = totals.once(label_counts)
    dtype = wide(counts.device) if floats or pooled else counts.dtype
    if totals.statistic.samplewise:  # over many short runs `sum` is slow
        tables = torch.add(*counts.unbind(-1)).to(dtype)
        tables = tables.sum(-3) if pooled else tables
    else:
        tables = counts.sum((-4, -1) if pooled else -1, dtype=dtype)
    tn, fp, fn, tp = tables.flatten(-2).unbind(-1)
    return Outcomes(tp, fp, fn, lambda: tn)
