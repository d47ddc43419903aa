"""Exact scores under many sets of weights, as a bootstrap needs. They are sorted once."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.classification.ranked import _columns
from torchmetrics_lite.classification.ranking import Ranking
from torchmetrics_lite.classification.stores import LEFT_OUT
from torchmetrics_lite.core.totals import Totals


class _Side(NamedTuple):
    """The positives or the negatives of one class, best first."""

    keys: Tensor  # the negated scores
    rows: Tensor  # where each is stored
    weight: Tensor | None  # the user's, `[side, 1]`

    def weighted(self, weights: Tensor) -> Tensor:
        own = weights.index_select(0, self.rows)
        return own if self.weight is None else own.mul_(self.weight)


class Order:
    """All of one class's ranking that no weight changes."""

    def __init__(self, positive: _Side, negative: _Side) -> None:
        self.positive, self.negative = positive, negative
        self.negatives_above = torch.searchsorted(negative.keys, positive.keys)
        self.negatives_from = torch.searchsorted(negative.keys, positive.keys, right=True)
        self.positives_from = torch.searchsorted(positive.keys, positive.keys, right=True)
        self.has_ties = not self.negatives_above.equal(self.negatives_from)


class ReweightedRanking(Ranking):
    """One class in each resample, from `weights` `[stored rows, resamples]`. It has areas, but no points."""

    weight: Tensor

    def __init__(self, order: Order, weights: Tensor) -> None:
        self._order, self.weight = order, order.positive.weighted(weights).T
        self._negatives_before = _before_each(order.negative.weighted(weights))
        self.positives, self.negatives = self.weight.sum(-1), self._negatives_before[-1]

    def negatives_ahead(self) -> tuple[Tensor, Tensor]:
        order, before = self._order, self._negatives_before
        above = before.index_select(0, order.negatives_above).T
        return above, before.index_select(0, order.negatives_from).T if order.has_ties else above

    def positives_from(self) -> Tensor:
        return _before_each(self.weight.T).index_select(0, self._order.positives_from).T


def orders_of(totals: Totals, pooled: bool) -> list[Order]:
    """One for each class or label, or one for all scores `pooled`. Weighted rows are numbered after the others."""
    stored = torch.cat([totals["labels"], totals["weighted_labels"]])
    scores, labels, weight = _columns(totals, False)
    rows = torch.arange(len(stored)) if scores.shape[-1] == len(stored) else (stored != LEFT_OUT).nonzero()[:, 0]
    shape = (1, -1) if pooled else (-1, len(rows)) if len(rows) else (totals.statistic.columns, 0)
    columns = [
        None if column is None else column.expand(scores.shape).reshape(shape) for column in (labels, rows, weight)
    ]
    orders = []
    for place, own in enumerate(scores.reshape(shape)):
        keys, best_first = own.neg().sort()
        kinds, places, weights = (None if column is None else column[place][best_first] for column in columns)
        assert kinds is not None and places is not None
        sides = [kinds == 1, kinds == 0]
        orders.append(Order(*(_Side(keys[s], places[s], None if weights is None else weights[s, None]) for s in sides)))
    return orders


def _before_each(weights: Tensor) -> Tensor:
    """Along the first dimension, the sums of all before each index, and then of all."""
    sums = weights.new_empty(len(weights) + 1, weights.shape[1])
    sums[0] = 0
    torch.cumsum(weights, 0, out=sums[1:])
    return sums
