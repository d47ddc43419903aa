"""Choosing a threshold on a curve."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.classification.ranking import Ranking
from torchmetrics_lite.classification.task import BELOW_ZERO
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.tensors.arithmetic import divide
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.inputs import number, one_of


class OperatingPoint(NamedTuple):
    """A threshold, and what counting the scores above it as positive achieves."""

    threshold: Tensor
    precision: Tensor
    recall: Tensor
    false_positive_rate: Tensor


# From precision, recall and the false positive rate: how good each point is, and NaN for one that does not qualify.
Preference = Callable[[Tensor, Tensor, Tensor], Tensor]


def preference(
    criterion: str | None, default: str, beta: float, min_precision: float | None, min_recall: float | None
) -> Preference:
    """What `best_threshold` maximises, from its arguments and the metric's `default` criterion."""
    one_of("criterion", criterion, ("f_beta", "youden", None))
    squared = number("beta", beta, 0, 1e100, above=True) ** 2
    least_precision = 0.0 if min_precision is None else number("min_precision", min_precision, 0, 1)
    least_recall = 0.0 if min_recall is None else number("min_recall", min_recall, 0, 1)
    if criterion == "youden" and beta != 1:
        raise ValueError('`beta` weighs F-beta, and "youden" has none. Leave out one of the two.')
    if criterion is None and beta != 1:
        criterion = "f_beta"
    elif criterion is None and (min_precision is None) != (min_recall is None):
        criterion = "recall" if min_recall is None else "precision"

    def merit(precision: Tensor, recall: Tensor, false_positive_rate: Tensor) -> Tensor:
        value = {
            "f_beta": lambda: divide((1 + squared) * precision * recall, squared * precision + recall, 0),
            "youden": lambda: recall - false_positive_rate,
            "recall": lambda: recall,
            "precision": lambda: precision,
        }[criterion or default]()
        return torch.where((precision >= least_precision) & (recall >= least_recall), value, math.nan)

    return merit


def best_point(ranking: Ranking, merit: Preference, exact: bool, logits: bool) -> Tensor:
    """The four values of an OperatingPoint, along the last dimension."""
    cuts, tp, fp = ranking.points()
    if not len(cuts):
        return ranking.positives.new_full((4,), math.nan)
    precision, recall = divide(tp, tp + fp), divide(tp, ranking.positives[..., None])
    false_positive_rate = divide(fp, ranking.negatives[..., None])
    merits = merit(precision, recall, false_positive_rate).nan_to_num(-math.inf, neginf=-math.inf)
    best = merits.amax(-1, keepdim=True)
    # Among equals take the most recall, and for that recall the highest threshold.
    recalls = torch.where(merits == best, recall, -1)
    index = len(cuts) - 1 - recalls.flip(-1).argmax(-1, keepdim=True)
    thresholds = _between(cuts, logits) if exact else _just_below(cuts)
    columns = (thresholds.expand_as(recall), precision, recall, false_positive_rate)
    point = torch.cat([column.gather(-1, index) for column in columns], -1).masked_fill(best == -math.inf, math.nan)
    if exact and logits and ((point[..., 0] == 0) | (point[..., 0] > 1 - 1e-15)).any():
        warn("The best cut is a logit too extreme for a probability to hold. Scale the logits down.")
    return point


def _between(cuts: Tensor, logits: bool) -> Tensor:
    """Probabilities midway from each score to the next lower, so that `>` and `>=` both give the curve's point."""
    if logits:
        cuts = cuts.nan_to_num()
    lower = torch.cat([cuts[:1] - 1 if logits else torch.where(cuts[:1] > 0, 0, cuts[:1] - 1), cuts[:-1]])
    middle = lower / 2 + cuts / 2
    if logits:  # beside an infinite or huge logit, the middle would saturate
        middle = torch.minimum(middle, torch.maximum(lower + 1, torch.zeros_like(lower)))
        middle = torch.maximum(middle, torch.minimum(cuts - 1, torch.zeros_like(cuts)))
    middle = widen(torch.where(middle < cuts, middle, lower))  # neighbouring floats have nothing between them
    return middle.sigmoid() if logits else middle.masked_fill((cuts == 0) & (middle == -0.5), BELOW_ZERO)


def _just_below(cuts: Tensor) -> Tensor:
    """A bin starts at its threshold, but `threshold=` leaves an equal score out."""
    return widen(torch.nextafter(cuts.float(), torch.zeros_like(cuts, dtype=torch.float32))).masked_fill(
        cuts == 0, BELOW_ZERO
    )
