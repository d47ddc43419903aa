"""The statistics behind curves and their areas: all scores, or a histogram of them."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.classification.ranking import BinnedRanking, ExactRanking, Ranking
from torchmetrics_lite.classification.task import TaskStatistic, comparable
from torchmetrics_lite.fields import Field, Rows, Sum
from torchmetrics_lite.inputs import integer, number, wide, widen
from torchmetrics_lite.kernels.curves.binning import Grid, bin_of, log_odds
from torchmetrics_lite.kernels.dispatch import on_host
from torchmetrics_lite.kernels.memory import empty_result
from torchmetrics_lite.kernels.parts import Cells
from torchmetrics_lite.kernels.screening import Screen
from torchmetrics_lite.statistic import Parts

__all__ = ["BinnedScores", "ExactScores", "Scores", "Thresholds", "scores_for"]

Thresholds = int | list[float] | tuple[float, ...] | Tensor | None

_LEFT_OUT = -1


class Scores(TaskStatistic):
    def by_class(self) -> list[Ranking]:
        """A ranking for each class or label, or a single one with a leading dimension for them."""
        raise NotImplementedError

    def pooled(self) -> list[Ranking]:
        """One ranking of all classes' scores together."""
        raise NotImplementedError

    def holds_logits(self) -> Tensor:
        return self["logits"] > 0 if self.from_logits is None else torch.full((), self.from_logits, device=self.device)

    def table(self, preds: Any, target: Any, sample_weight: Any) -> tuple[Screen, Tensor, Tensor, Tensor | None, Parts]:
        """A batch with its extra dimensions folded into the first: screen, scores, target, weights and other parts."""
        preds, target = self.shaped(preds, target)
        if not preds.is_floating_point() or (self.task == "multiclass" and preds.ndim == target.ndim):
            wanted = "(N, num_classes, ...) " * (self.task == "multiclass")
            raise ValueError(
                f"a curve needs float scores {wanted}as `preds`, not labels; got {preds.dtype}, {tuple(preds.shape)}."
            )
        screen, target, weight = self.screened(target, sample_weight)
        logits = self.screen_scores(screen, preds, 1 if self.task == "multiclass" else None)

        def folded(tensor: Tensor) -> Tensor:
            by_column = self.task != "binary" and tensor.ndim == preds.ndim
            return tensor.movedim(1, -1).reshape(-1, self.columns) if by_column else tensor.flatten()

        screen.keep = None if screen.keep is None else folded(screen.keep)
        others = {"logits": logits, **screen.faults}
        return screen, folded(comparable(preds)), folded(target), None if weight is None else folded(weight), others


class ExactScores(Scores):
    """Every score, as given, with its label. Weighted batches have a table of their own, so the others store none."""

    def fields(self) -> dict[str, Field]:
        scores = Rows(() if self.task == "binary" else (self.columns,))
        shape = (self.columns,) if self.task == "multilabel" else ()
        labels = Rows(shape, torch.int32 if self.task == "multiclass" else torch.int8)
        weighted = {"weighted_scores": scores, "weighted_labels": labels, "weights": Rows(shape, torch.float64)}
        return {"scores": scores, "labels": labels, **weighted, "logits": Sum(), **self.fault_fields()}

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        screen, scores, target, weight, parts = self.table(preds, target, sample_weight)
        labels = screen.masked(target, _LEFT_OUT).to(torch.int32 if self.task == "multiclass" else torch.int8)
        if weight is None:
            return {"scores": scores, "labels": labels, **parts}
        return {"weighted_scores": scores, "weighted_labels": labels, "weights": weight, **parts}

    def by_class(self) -> list[Ranking]:
        return ExactRanking.of_rows(*self._columns(), scratch=self.task != "binary")

    def pooled(self) -> list[Ranking]:
        scores, labels, weight = self._columns()
        return ExactRanking.of_rows(
            scores.view(1, -1), labels.view(1, -1), None if weight is None else weight.reshape(1, -1)
        )

    def _columns(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Scores that rank as the probabilities do, labels 1, 0 or left out, and weights, each `[columns, samples]`."""
        scores, labels, weight = self["scores"], self["labels"], None
        if len(self["weights"]):
            weight = torch.cat([self["weights"].new_ones(labels.shape), self["weights"]])
            scores, labels = torch.cat([scores, self["weighted_scores"]]), torch.cat([labels, self["weighted_labels"]])
        if self.task == "binary":
            return scores[None], labels[None], None if weight is None else weight[None]
        if self.task == "multilabel":
            return _transposed(scores, False), labels.T.contiguous(), None if weight is None else weight.T
        kept = labels != _LEFT_OUT
        if not kept.all():
            scores, labels, weight = scores[kept], labels[kept], None if weight is None else weight[kept]
        one_hot = labels.new_zeros(self.columns, len(labels), dtype=torch.int8).scatter_(0, labels.long()[None], 1)
        weight = None if weight is None else weight.expand(one_hot.shape)
        return _transposed(scores, bool(self.holds_logits())), one_hot, weight


def _transposed(scores: Tensor, as_log_odds: bool) -> Tensor:
    """`[columns, samples]`, built in tiles that keep the temporaries small: on the CPU, within the cache."""
    columns = empty_result(widen(scores[:0]) if as_log_odds else scores, *scores.shape[::-1])
    rows = max(16, (2**17 if scores.is_cpu else 2**24) // scores.shape[1])
    for tile, destination in zip(scores.split(rows), columns.split(rows, 1), strict=True):
        destination.copy_((log_odds(tile) if as_log_odds else tile).T)
    return columns


class BinnedScores(Scores):
    """A histogram `[reading, column, label, bin]`. While `from_logits` is open it has both readings."""

    thresholds: int | tuple[float, ...]

    def __post_init__(self) -> None:
        self.grid = Grid.of(self.thresholds)
        self.bins = len(self.grid.logits) + 1
        self.readings = (False, True) if self.from_logits is None else (self.from_logits,)
        super().__post_init__()

    def fields(self) -> dict[str, Field]:
        histogram = Sum((len(self.readings), self.columns, 2, self.bins))
        return {"histogram": histogram, "logits": Sum(), **self.fault_fields()}

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        screen, scores, target, weight, parts = self.table(preds, target, sample_weight)
        amounts = screen.amounts(weight)
        if self.task == "multiclass":
            target = target[:, None] == self.column_index(scores)
            amounts = None if amounts is None else amounts[:, None]
        else:
            target = screen.masked(target)
        row = target if self.task == "binary" else target + 2 * self.column_index(scores)
        surely_logits = parts["logits"] is not None and on_host(scores) and bool(parts["logits"])
        cells = []
        for reading, logits in enumerate(self.readings):
            if logits or not surely_logits:
                keys = log_odds(scores) if logits and self.task == "multiclass" else scores
                bins = bin_of(keys, self.grid, logits).add_(reading * self.columns * 2 * self.bins)
                cells.append(torch.add(bins, row, alpha=self.bins))
        index = torch.stack(cells)
        return {"histogram": Cells(index, None if amounts is None else amounts.expand(index.shape)), **parts}

    def by_class(self) -> list[Ranking]:
        return [self._ranking(self._histogram())]

    def pooled(self) -> list[Ranking]:
        return [self._ranking(self._histogram().sum(0))]

    def _histogram(self) -> Tensor:
        return torch.where(self.holds_logits(), self["histogram"][-1], self["histogram"][0])

    def _ranking(self, histogram: Tensor) -> Ranking:
        cuts = torch.from_numpy(self.grid.probabilities.copy()).to(self.device, wide(self.device), non_blocking=True)
        return BinnedRanking(histogram[..., 1, :], histogram[..., 0, :], cuts)


def scores_for(options: dict[str, Any], thresholds: Thresholds) -> Scores:
    """The statistic for the result of `task_options`."""
    if thresholds is None:
        return ExactScores(**options)
    if isinstance(thresholds, Integral):
        return BinnedScores(**options, thresholds=integer("thresholds", thresholds, 2))
    cuts = thresholds.tolist() if hasattr(thresholds, "tolist") else thresholds
    if not isinstance(cuts, list | tuple) or not cuts:
        raise ValueError(f"`thresholds` must be a count, or a list or tensor of probabilities; got {thresholds!r:.60}.")
    return BinnedScores(**options, thresholds=tuple(sorted(number("thresholds", cut, 0, 1) for cut in cuts)))
