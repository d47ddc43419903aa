"""The statistics behind curves and their areas: all scores, or a histogram of them."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.classification.ranking import BinnedRanking, ExactRanking, Ranking, SortedRanking
from torchmetrics_lite.classification.task import TaskStatistic
from torchmetrics_lite.core.columns import Batch, Column, keep_labels, keep_scores, keep_weights
from torchmetrics_lite.core.fields import Field, Rows, Sum
from torchmetrics_lite.core.statistic import Parts
from torchmetrics_lite.kernels.arrays import beyond_probabilities
from torchmetrics_lite.kernels.curves.binning import Grid, bin_of, log_odds
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.tensors.devices import on_host, wide, widen
from torchmetrics_lite.tensors.inputs import check_state_size, integer, number
from torchmetrics_lite.tensors.memory import empty_result
from torchmetrics_lite.tensors.parts import Cells, Scatter
from torchmetrics_lite.tensors.screening import Screen, comparable
from torchmetrics_lite.tensors.tiles import CACHED_TILE, TILE

T = TypeVar("T")

Thresholds = int | list[float] | tuple[float, ...] | Tensor | None

_LEFT_OUT = -1
_SORTED_APART = 1000  # from so many samples on, a sort for each class repays its calls
_SEARCHED = 2**11  # scores that NumPy bins in less time than the calls of tensor operations take
_RANKED = 2**24  # scores that tensor operations rank at once


class Folded(TaskStatistic):
    """A batch is *folded* to have no extra dimensions: scores `[N]` or `[N, columns]`, with a target and weights."""

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        raise NotImplementedError

    def tile_size(self, scores: Tensor) -> int:
        return TILE

    def measure(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        preds, target, weight = self.inputs(preds, target, sample_weight)
        whole = None if self.task == "binary" else 1

        def measure_tile(*tile: Any) -> Parts:
            return self.measure_folded(*self._as_rows(*self._columns_last(*tile)))

        return self.in_tiles(measure_tile, (preds, target, weight), self.tile_size(preds), whole)

    def condense(self, preds: Column, target: Column, weight: Tensor | None = None) -> Batch:
        preds, target, weight = self._columns_last(preds, target, weight)
        classes = self.num_classes or 2
        return self._as_rows(keep_scores(preds), keep_labels(target, classes, self.ignore_index), keep_weights(weight))

    def measure_condensed(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        return self.measure_folded(scores, target, weight)

    def inputs(self, preds: Any, target: Any, sample_weight: Any = None) -> tuple[Tensor, Tensor, Tensor | None]:
        preds, target = self.shaped(preds, target)
        if not preds.is_floating_point() or (self.task == "multiclass" and preds.ndim == target.ndim):
            wanted = "(N, num_classes, ...) " * (self.task == "multiclass")
            raise ValueError(
                f"it needs float scores {wanted}as `preds`, not labels; got {preds.dtype}, {tuple(preds.shape)}."
            )
        return preds, target, None if sample_weight is None else self.weights(sample_weight, target)

    def _columns_last(self, preds: Column, *others: Any) -> tuple[Any, ...]:
        if self.task == "binary" or preds.ndim == 2:
            return preds, *others
        move = np.moveaxis if isinstance(preds, np.ndarray) else torch.movedim
        return tuple([move(t, 1, -1) if t is not None and t.ndim == preds.ndim else t for t in (preds, *others)])

    def _as_rows(self, scores: Any, target: Any, weight: Any) -> tuple[Any, Any, Any]:
        """Folded tensors or arrays, from those whose columns are last."""
        shape = (-1, self.columns) if self.task == "multilabel" else (-1,)
        scores = scores.reshape(-1) if self.task == "binary" else scores.reshape(-1, self.columns)
        return scores, target.reshape(shape), None if weight is None else weight.reshape(shape)

    def _screened(
        self, scores: Tensor, target: Tensor, weight: Tensor | None
    ) -> tuple[Screen, Tensor, Tensor | None, Tensor | None]:
        """A screen that has seen a folded batch, the target as int64, the wide weights and the part "logits"."""
        screen = Screen(self._constants)
        weight = screen.weights(weight)
        target = screen.labels("bad_target", target, self.num_classes or 2, self.ignore_index)
        return screen, target, weight, screen.scores(scores, self.from_logits, 1 if self.task == "multiclass" else None)


class Scores(Folded):
    """Scores that can be ranked."""

    def rankings(self, pooled: bool, points: bool) -> Iterable[Ranking]:
        """The rankings of the classes or labels in order, each of one or of several along a leading dimension.

        `pooled` gives one ranking of all scores. Without `points`, they may be of a kind that has areas alone.
        """
        raise NotImplementedError

    def ranked(self, formula: Callable[[Ranking], T], pooled: bool, points: bool) -> list[T]:
        """The formula of each of the `rankings`. Their totals are kept, since to rank again may take another sort."""
        found = [(formula(r), (r.positives, r.negatives)) for r in self.rankings(pooled, points)]
        self.once(self._kept_totals)[pooled] = [totals for _, totals in found]
        return [value for value, _ in found]

    def totals(self, pooled: bool) -> tuple[list[float], list[float]]:
        """The weight of the positives and of the negatives in each ranking."""
        if not (kept := self.once(self._kept_totals).get(pooled)):
            kept = self.ranked(lambda r: (r.positives, r.negatives), pooled, points=False)
        positives, negatives = (torch.hstack(side).tolist() for side in zip(*kept, strict=True))
        return positives, negatives

    def _kept_totals(self) -> dict[bool, list[tuple[Tensor, Tensor]]]:
        return {}


class ExactScores(Scores):
    """Every score, as given, with its label. Weighted batches have a table of their own, so the others store none."""

    def fields(self) -> dict[str, Field]:
        scores = Rows(() if self.task == "binary" else (self.columns,))
        shape = (self.columns,) if self.task == "multilabel" else ()
        labels = Rows(shape, torch.int32 if self.task == "multiclass" else torch.int8)
        weighted = {"weighted_scores": scores, "weighted_labels": labels, "weights": Rows(shape, torch.float64)}
        return {"scores": scores, "labels": labels, **weighted, "logits": Sum(), **self.fault_fields()}

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        screen, target, weight, logits = self._screened(scores, target, weight)
        labels = screen.masked(target, _LEFT_OUT).to(torch.int32 if self.task == "multiclass" else torch.int8)
        parts = {"logits": logits, **screen.parts()}
        if weight is None:
            return {"scores": comparable(scores), "labels": [labels], **parts}
        return {"weighted_scores": comparable(scores), "weighted_labels": [labels], "weights": weight, **parts}

    def measure_condensed(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        parts = self.measure_folded(scores, target, weight)
        # These are copies already, and a chunk in a list is stored as it is.
        return {
            name: [part] if name in ("scores", "weighted_scores", "weights") else part for name, part in parts.items()
        }

    def check_saved(self, saved: Parts) -> None:
        for names in (("scores", "labels"), ("weighted_scores", "weighted_labels", "weights")):
            lengths = {name: len(saved[name]) for name in names}
            if len(set(lengths.values())) > 1:
                raise ValueError(f"the saved state is damaged: these must have as many rows each, but have {lengths}.")
            labels = saved[names[1]]
            if ((labels < _LEFT_OUT) | (labels >= (self.num_classes or 2))).any():
                raise ValueError(f"the saved state is damaged: {names[1]!r} has labels that are out of range.")

    def rankings(self, pooled: bool, points: bool) -> Iterable[Ranking]:
        samples = len(self["labels"]) + len(self["weighted_labels"])
        if points or (has_twins(self["scores"]) and (pooled or samples >= _SORTED_APART)):
            return self.once(self._ranked_apart, pooled)
        scores, labels, weight = self._columns(pooled)
        step = max(_RANKED // max(scores.shape[1], 1), 1)
        tiles = [slice(start, start + step) for start in range(0, len(scores), step)]
        return (SortedRanking.of_rows(scores[t], labels[t], None if weight is None else weight[t]) for t in tiles)

    def _ranked_apart(self, pooled: bool) -> list[Ranking]:
        return ExactRanking.of_rows(*self._columns(pooled), scratch=self.task != "binary")

    def _columns(self, pooled: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        """Scores that rank as the probabilities do, labels 1, 0 or left out, and weights, each `[columns, samples]`."""
        scores, labels, weight = self["scores"], self["labels"], None
        if len(self["weights"]):
            weight = torch.cat([self["weights"].new_ones(labels.shape), self["weights"]])
            scores, labels = torch.cat([scores, self["weighted_scores"]]), torch.cat([labels, self["weighted_labels"]])
        if self.task == "multilabel":
            scores, labels = _transposed(scores, logits=False), labels.T.contiguous()
            weight = None if weight is None else weight.T
        elif self.task == "multiclass":
            kept = labels != _LEFT_OUT
            if has_twins(scores) and not kept.all():
                scores, labels, weight = scores[kept], labels[kept], None if weight is None else weight[kept]
                kept = kept[kept]
            scores = _transposed(scores, self.holds_logits())
            left_out = (kept.to(torch.int8) - 1).expand(scores.shape)
            labels = left_out.scatter(0, labels.clamp(min=0).long()[None], (2 * left_out[:1] + 1))
            weight = None if weight is None else weight.expand(scores.shape)
        if pooled:
            return scores.reshape(1, -1), labels.reshape(1, -1), None if weight is None else weight.reshape(1, -1)
        return scores, labels, weight


def _transposed(scores: Tensor, logits: bool | Tensor) -> Tensor:
    """`[columns, samples]`, of log-odds if the scores are `logits`. Tiles keep the temporaries small."""
    columns = empty_result(scores if logits is False else widen(scores[:0]), *scores.shape[::-1])
    rows = max(16, (CACHED_TILE if has_twins(scores) else 2 * _RANKED) // scores.shape[1])
    for tile, destination in zip(scores.split(rows), columns.split(rows, 1), strict=True):
        keys = tile if logits is False else log_odds(tile)
        destination.copy_((keys if isinstance(logits, bool) else torch.where(logits, keys, tile)).T)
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

    def tile_size(self, scores: Tensor) -> int:
        # Each tile would cost a pass over a large histogram.
        return CACHED_TILE if scores.is_cpu and self.columns * self.bins <= CACHED_TILE else TILE

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        screen, target, weight, evidence = self._screened(scores, target, weight)
        scores, amounts = comparable(scores), screen.amounts(weight)
        row = target
        if self.task != "binary":
            columns = self._constants.get(np.arange(self.columns), torch.int64, scores.device, "columns")
            row = torch.add(target[:, None] == columns if self.task == "multiclass" else target, columns, alpha=2)
        if self.task == "multiclass" and amounts is not None:
            amounts = amounts[:, None].expand(scores.shape).contiguous()
        surely_logits = evidence is not None and on_host(scores) and bool(evidence)
        scatters = []
        for reading, logits in enumerate(self.readings):
            if logits or not surely_logits:
                keys = log_odds(scores) if logits and self.task == "multiclass" else scores
                index = torch.add(bin_of(keys, self.grid, logits, self._constants), row, alpha=self.bins)
                scatters.append(Scatter(index, amounts, reading * self.columns * 2 * self.bins))
        return {"histogram": Cells(*scatters), "logits": evidence, **screen.parts()}

    def measure_arrays(self, scores: np.ndarray, target: np.ndarray, weight: Any) -> dict[str, np.ndarray] | None:
        if weight is not None or scores.size > _SEARCHED or scores.dtype == np.float16:
            return None
        histogram = np.zeros((len(self.readings), self.columns, 2, self.bins), np.int64)
        columns = np.arange(self.columns)
        row = 2 * columns + (target[:, None] == columns if self.task == "multiclass" else target == 1)
        counted = slice(None) if self.ignore_index is None else target != self.ignore_index
        evidence = self.from_logits is None and beyond_probabilities(scores[counted])
        for reading, logits in enumerate(self.readings):
            if logits or not evidence:
                keys = log_odds(torch.from_numpy(scores)).numpy() if logits and self.task == "multiclass" else scores
                cuts = (self.grid.logits if logits else self.grid.probabilities).astype(keys.dtype)
                cells = (row * self.bins + cuts.searchsorted(keys, "right"))[counted]
                histogram[reading] = np.bincount(cells.ravel(), minlength=histogram[0].size).reshape(-1, 2, self.bins)
        return {"histogram": histogram, **({"logits": np.array(1)} if evidence else {})}

    def check_saved(self, saved: Parts) -> None:
        if not (saved["histogram"] >= 0).all():
            raise ValueError("the saved state is damaged: it has counts that are negative or NaN.")

    def rankings(self, pooled: bool, points: bool) -> Iterable[Ranking]:
        return self.once(self._ranked, pooled)

    def _ranked(self, pooled: bool) -> list[Ranking]:
        histogram = self.as_read(self["histogram"])
        if pooled:
            histogram = histogram[0] if self.columns == 1 else histogram.sum(0)
        cuts = self.grid.cuts(False, wide(self.device), self.device, self._constants)
        return [BinnedRanking(histogram, cuts)]


def scores_for(options: dict[str, Any], thresholds: Thresholds) -> Scores:
    """The statistic for the result of `task_options`."""
    if thresholds is None:
        return ExactScores(**options)
    if isinstance(thresholds, Integral):
        _check_size(options, count := integer("thresholds", thresholds, 2))
        return BinnedScores(**options, thresholds=count)
    cuts: Any = thresholds
    if not (isinstance(cuts, list | tuple) or getattr(cuts, "ndim", 0) == 1) or not len(cuts):
        raise ValueError(f"`thresholds` must be a count, or a list or tensor of probabilities; got {thresholds!r:.60}.")
    _check_size(options, len(cuts))
    cuts = cuts.tolist() if hasattr(cuts, "tolist") else cuts
    return BinnedScores(**options, thresholds=tuple(sorted(number("thresholds", cut, 0, 1) for cut in cuts)))


def _check_size(options: dict[str, Any], thresholds: int) -> None:
    name = "num_labels" if options["task"] == "multilabel" else "num_classes"
    columns, readings = options[name] or 1, 2 if options["from_logits"] is None else 1
    check_state_size(
        (2 * readings * columns + 2) * thresholds,  # the histogram, and the grid in both readings
        f"{thresholds} `thresholds`" + f" with `{name}` {columns}" * (columns > 1),
        "Use fewer, or pass thresholds=None for the exact value.",
    )
