"""How the positives of a class rank among its negatives. Every curve and area is a formula over this.

Exact scores and histograms both fit: a *level* is one sample, or one bin, with its weight of positives.
"""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorting import levels_of, rank_in, sort_apart
from torchmetrics_lite.tensors.arithmetic import divide
from torchmetrics_lite.tensors.devices import wide, widen


class Points(NamedTuple):
    """Ascending thresholds, and the weight of the positives and of the negatives that reach each."""

    cuts: Tensor
    tp: Tensor
    fp: Tensor


class Ranking:
    """One class's scores, or those of several along leading dimensions. A subclass says how they are held."""

    positives: Tensor  # total weights, wide
    negatives: Tensor
    weight: Tensor | None  # the positives' weight at each level; None for 1

    def negatives_ahead(self) -> tuple[Tensor, Tensor]:
        """For each level, the weight of the negatives above it, and of those above or tied."""
        raise NotImplementedError

    def positives_from(self) -> Tensor:
        """For each level, the weight of the positives above or tied."""
        raise NotImplementedError

    def points(self) -> Points:
        """The curve's points, one for each distinct threshold."""
        raise NotImplementedError

    def levels(self) -> Points:
        """The points, from the highest threshold down. Some may be repeated, and some be NaN in `tp`."""
        return Points(*(column.flip(-1) for column in self.points()))

    def swapped(self) -> "Ranking":
        """The same scores, with the negatives as the positives."""
        raise NotImplementedError

    def total(self, values: Tensor) -> Tensor:
        """The sum over the positives of a value for each level."""
        return (values if self.weight is None else values * self.weight).sum(-1)

    def mean(self, values: Tensor) -> Tensor:
        """The mean over the positives of a value for each level."""
        return self.total(values) / self.positives  # with no positives, 0 / 0

    def auroc(self, max_fpr: float | None = None) -> Tensor:
        """The chance that a positive outranks a negative, or McClish's standardised area up to `max_fpr`."""
        if max_fpr is None:
            above, from_here = self.negatives_ahead()
            return 1 - (self.total(above) + self.total(from_here)) / (2 * self.positives * self.negatives)
        return 0.5 + (self._areas(max_fpr)[1] - max_fpr**2 / 2) / (max_fpr * (2 - max_fpr))

    def tie_error(self, max_fpr: float | None = None) -> Tensor:
        """The most that `auroc` could move if the ties were broken in any way."""
        limit = max_fpr or 1.0
        least, halfway, most = self._areas(limit)
        return torch.maximum(most - halfway, halfway - least) / (limit * (2 - limit))

    def average_precision(self) -> Tensor:
        """The mean over the positives of the precision at their level."""
        found = widen(self.positives_from())
        return self.mean(divide(found, found + self.negatives_ahead()[1], 0))

    def auroc_variance(self) -> Tensor:
        """DeLong's estimate: each side's variance in the share of the other side that a sample outranks.

        It is NaN unless each side has two samples, and also where it is 0: that shows too few samples, not certainty.
        """
        sides = (self, self.swapped())
        spreads = torch.stack([side._placement_spread() for side in sides])
        freedom = torch.stack([side.positives - 1 for side in sides])
        varies = spreads.amax(0) > torch.finfo(spreads.dtype).eps ** 1.5  # by more than weights' sums are rounded
        return (spreads / freedom).sum(0).where(varies & (freedom.amin(0) >= 1), math.nan)

    def _placement_spread(self) -> Tensor:
        above, from_here = self.negatives_ahead()
        placement = divide(above + from_here, 2 * self.negatives[..., None])
        return self.mean((placement - self.mean(placement)[..., None]).square())

    def _areas(self, limit: float) -> tuple[Tensor, Tensor, Tensor]:
        """The ROC's area up to a false positive rate, with each level's rise after, along and before its ties."""
        start, end = (divide(ahead, self.negatives[..., None]) for ahead in self.negatives_ahead())
        late, early = (limit - end).clamp(min=0), (limit - start).clamp(min=0)
        ramp = divide((early - late).square(), 2 * (end - start), 0)
        return self.mean(late), self.mean(late + ramp), self.mean(early)


class _Side(NamedTuple):
    scores: Tensor  # ascending
    weight: Tensor | None

    def from_index(self, index: Tensor) -> Tensor:
        """The weight of the samples from each index on."""
        return torch.rsub(index, self.scores.numel()) if self.weight is None else _from_each(self.weight)[index]

    def total(self) -> Tensor:
        if self.weight is None:
            return self.scores.new_full((), self.scores.numel(), dtype=wide(self.scores.device))
        return _from_each(self.weight)[0]


class ExactRanking(Ranking):
    """One class's exact scores, with the positives and the negatives sorted apart. Each positive is a level."""

    def __init__(self, positive: _Side, negative: _Side) -> None:
        self._positive, self._negative = positive, negative
        self.positives, self.negatives, self.weight = positive.total(), negative.total(), positive.weight

    @classmethod
    def of_rows(cls, scores: Tensor, labels: Tensor, weight: Tensor | None, scratch: bool = False) -> list[Ranking]:
        """One for each row of scores, whose labels are 1, 0, or anything else for a sample that is left out."""
        if weight is None:
            return [
                cls(_Side(positive, None), _Side(negative, None))
                for positive, negative in sort_apart(scores, labels, scratch)
            ]
        rankings: list[Ranking] = []
        for values, kinds, weights in zip(scores, labels, weight, strict=True):
            values, order = values.sort()
            kinds, weights = kinds[order], weights[order]
            rankings.append(cls(*(_Side(values[kinds == label], weights[kinds == label]) for label in (1, 0))))
        return rankings

    @cached_property
    def _ahead(self) -> tuple[Tensor, Tensor]:
        less, up_to = rank_in(self._negative.scores, self._positive.scores)
        if self._negative.weight is None:
            count = self._negative.scores.numel()
            return up_to.neg_().add_(count), less.neg_().add_(count)
        return self._negative.from_index(up_to), self._negative.from_index(less)

    def negatives_ahead(self) -> tuple[Tensor, Tensor]:
        return self._ahead

    def positives_from(self) -> Tensor:
        return self._positive.from_index(rank_in(self._positive.scores, self._positive.scores)[0])

    def points(self) -> Points:
        cuts, positives_below, negatives_below = levels_of(self._negative.scores, self._positive.scores)
        return Points(cuts, self._positive.from_index(positives_below), self._negative.from_index(negatives_below))

    def swapped(self) -> "ExactRanking":
        return ExactRanking(self._negative, self._positive)


class SortedRanking(Ranking):
    """Exact scores `[classes, samples]`, with a level for every sample. It has areas and levels, but no points.

    No shape depends on a value, so all classes are ranked at once, and the host never waits.
    """

    weight: Tensor

    def __init__(self, positive: Tensor, negative: Tensor, keys: Tensor, ties: tuple[Tensor, Tensor]) -> None:
        """For each sample, best first: its weight on either side, its negated score, and the bounds of its ties."""
        self.weight, self._negative, self._keys, self._ties = positive, negative, keys, ties
        self._negatives_before = _before_each(negative)
        weighted = positive.is_floating_point()
        # Weights are summed as the levels' are, so that the last level has a recall of exactly 1.
        self.positives = (
            _before_each(positive)[..., -1].clone() if weighted else positive.sum(-1, dtype=wide(keys.device))
        )
        self.negatives = self._negatives_before[..., -1].to(wide(positive.device), copy=True)

    @classmethod
    def of_rows(cls, scores: Tensor, labels: Tensor, weight: Tensor | None) -> "SortedRanking":
        """The arguments are those of `ExactRanking.of_rows`."""
        # A NaN, which only a sample that is left out can have, would mislead the searches.
        keys, order = scores.neg().nan_to_num_(0, math.inf, -math.inf).sort()
        labels = labels.gather(-1, order)
        positive, negative = labels == 1, labels == 0
        if weight is not None:
            weight = weight.gather(-1, order).nan_to_num_(0, 0, 0)
            positive, negative = weight * positive, weight * negative
        del order
        ties = torch.searchsorted(keys, keys), torch.searchsorted(keys, keys, right=True)
        return cls(positive, negative, keys, ties)

    def negatives_ahead(self) -> tuple[Tensor, Tensor]:
        start, end = self._ties
        return self._negatives_before.gather(-1, start), self._negatives_before.gather(-1, end)

    def positives_from(self) -> Tensor:
        return _before_each(self.weight).gather(-1, self._ties[1])

    def levels(self) -> Points:
        tp = widen(self.positives_from()).where(torch.logical_or(self.weight, self._negative), math.nan)
        return Points(-self._keys, tp, self._negatives_before.gather(-1, self._ties[1]))

    def swapped(self) -> "SortedRanking":
        return SortedRanking(self._negative, self.weight, self._keys, self._ties)


class BinnedRanking(Ranking):
    """From histograms `[..., label, thresholds + 1]`, whose bin `i` holds the scores that reach `i` thresholds."""

    weight: Tensor

    def __init__(self, histogram: Tensor, cuts: Tensor) -> None:
        self._histogram, self._cuts, self.weight = histogram, cuts, histogram[..., 1, :]
        self._fp, self._tp = widen(_from_each(histogram)).unbind(-2)
        self.positives, self.negatives = self._tp[..., 0], self._fp[..., 0]

    def negatives_ahead(self) -> tuple[Tensor, Tensor]:
        return self._fp[..., 1:], self._fp[..., :-1]

    def positives_from(self) -> Tensor:
        return self._tp[..., :-1]

    def points(self) -> Points:
        return Points(self._cuts, self._tp[..., 1:-1], self._fp[..., 1:-1])

    def swapped(self) -> "BinnedRanking":
        return BinnedRanking(self._histogram.flip(-2), self._cuts)


def _before_each(weight: Tensor) -> Tensor:
    """Sums of all before each index, and then of all."""
    return torch.nn.functional.pad(weight.cumsum(-1), (1, 0))


def _from_each(weight: Tensor) -> Tensor:
    """Sums from each index on, and a last 0. Summing from the top keeps small weights exact beside large ones."""
    return torch.nn.functional.pad(weight.flip(-1).cumsum(-1).flip(-1), (0, 1))
