"""From stored or binned scores to the rankings of their classes."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from torchmetrics_lite.classification.ranking import BinnedRanking, ExactRanking, Ranking, SortedRanking
from torchmetrics_lite.classification.stores import LEFT_OUT, ExactScores
from torchmetrics_lite.classification.task import as_read, holds_logits
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.curves.binning import by_column
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.tensors.devices import wide

T = TypeVar("T")

_SORTED_APART = 1000  # from so many samples on, a sort for each class repays its calls
_RANKED = 2**24  # scores that tensor operations rank at once


def is_exact(totals: Totals) -> bool:
    return isinstance(totals.statistic, ExactScores)


def ranked(totals: Totals, formula: Callable[[Ranking], T], pooled: bool, points: bool) -> list[T]:
    """The formula of the rankings of the classes or labels in order, each of one or of several along a first dimension.

    `pooled` gives one ranking of all scores. Without `points`, they may be of a kind that has areas alone.
    """
    found = [(formula(r), (r.positives, r.negatives)) for r in _rankings(totals, pooled, points)]
    totals.once(_kept_weights)[pooled] = [weights for _, weights in found]
    return [value for value, _ in found]


def class_weights(totals: Totals, pooled: bool) -> tuple[list[float], list[float]]:
    """The weight of the positives and of the negatives in each ranking."""
    if not (kept := totals.once(_kept_weights).get(pooled)):
        kept = ranked(totals, lambda r: (r.positives, r.negatives), pooled, points=False)
    positives, negatives = (torch.hstack(side).tolist() for side in zip(*kept, strict=True))
    return positives, negatives


def _kept_weights(totals: Totals) -> dict[bool, list[tuple[Tensor, Tensor]]]:
    """A dict for `once` to keep, since to rank again may take another sort."""
    return {}


def _rankings(totals: Totals, pooled: bool, points: bool) -> Iterable[Ranking]:
    if not is_exact(totals):
        return totals.once(_binned, pooled)
    samples = len(totals["labels"]) + len(totals["weighted_labels"])
    if points or (has_twins(totals["scores"]) and (pooled or samples >= _SORTED_APART)):
        return totals.once(_ranked_apart, pooled)
    scores, labels, weight = _columns(totals, pooled)
    step = max(_RANKED // max(scores.shape[1], 1), 1)
    tiles = [slice(start, start + step) for start in range(0, len(scores), step)]
    return (SortedRanking.of_rows(scores[t], labels[t], None if weight is None else weight[t]) for t in tiles)


def _binned(totals: Totals, pooled: bool) -> list[Ranking]:
    statistic, histogram = totals.statistic, as_read(totals, totals["histogram"])
    if pooled:
        histogram = histogram[0] if statistic.columns == 1 else histogram.sum(0)
    cuts = statistic.grid.cuts(False, wide(totals.device), totals.device, statistic._constants)
    return [BinnedRanking(histogram, cuts)]


def _ranked_apart(totals: Totals, pooled: bool) -> list[Ranking]:
    return ExactRanking.of_rows(*_columns(totals, pooled), scratch=totals.statistic.task != "binary")


def _columns(totals: Totals, pooled: bool) -> tuple[Tensor, Tensor, Tensor | None]:
    """Scores that rank as the probabilities do, labels 1, 0 or left out, and weights, each `[columns, samples]`."""
    scores, labels, weight = totals["scores"], totals["labels"], None
    if len(totals["weights"]):
        weight = torch.cat([totals["weights"].new_ones(labels.shape), totals["weights"]])
        scores, labels = torch.cat([scores, totals["weighted_scores"]]), torch.cat([labels, totals["weighted_labels"]])
    if totals.statistic.task == "multilabel":
        scores, labels = by_column(scores, False), labels.T.contiguous()
        weight = None if weight is None else weight.T
    elif totals.statistic.task == "multiclass":
        kept, all_kept = labels != LEFT_OUT, has_twins(scores)
        if all_kept and not kept.all():
            scores, labels, weight = scores[kept], labels[kept], None if weight is None else weight[kept]
        scores = by_column(scores, holds_logits(totals))
        if all_kept:
            labels = scores.new_zeros(scores.shape, dtype=torch.int8).scatter_(0, labels.long()[None], 1)
        else:
            left_out = (kept.to(torch.int8) - 1).expand(scores.shape)
            labels = left_out.scatter(0, labels.clamp(min=0).long()[None], (2 * left_out[:1] + 1))
        weight = None if weight is None else weight.expand(scores.shape)
    if pooled:
        return scores.reshape(1, -1), labels.reshape(1, -1), None if weight is None else weight.reshape(1, -1)
    return scores, labels, weight
