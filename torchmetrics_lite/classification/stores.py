"""The statistics behind curves and their areas: all scores, or a histogram of them."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.classification.task import TaskStatistic
from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Field, Rows, Sum
from torchmetrics_lite.core.parts import in_tiles
from torchmetrics_lite.kernels.curves.binning import Grid
from torchmetrics_lite.kernels.curves.histograms import bin_scores
from torchmetrics_lite.kernels.curves.scores import Scoring, screen_scores
from torchmetrics_lite.kernels.dispatch import by_triton, loops
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.inputs import check_state_size, integer, number
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import comparable
from torchmetrics_lite.tensors.tiles import CACHED_TILE, TILE

Thresholds = int | list[float] | tuple[float, ...] | Tensor | None

LEFT_OUT = -1


class Folded(TaskStatistic):
    """A batch is *folded* to have no extra dimensions: scores `[N]` or `[N, columns]`, with a target and weights."""

    def __post_init__(self) -> None:
        self._task = self.num_classes, self.num_labels, self.ignore_index, self.from_logits  # as the loops take it
        self._scoring = Scoring(self.task, self.ignore_index, self.from_logits)
        self.readings = self._scoring.readings
        super().__post_init__()

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        raise NotImplementedError

    def tile_size(self, scores: Tensor) -> int:
        return TILE

    def checked(self, preds: Any, target: Any, sample_weight: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        preds, target, _ = inputs = super().checked(preds, target, sample_weight)
        if not preds.is_floating_point() or (self.task == "multiclass" and preds.ndim == target.ndim):
            wanted, dtype = "(N, num_classes, ...) " * (self.task == "multiclass"), preds.dtype
            raise ValueError(
                f"it needs float scores {wanted}as `preds`, not labels; got {dtype}, {tuple(preds.shape)}."
            )
        return inputs

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        """A small batch is folded here. A large one is folded a tile at a time, since that may take a copy."""
        preds, target, weight = self.checked(preds, target, sample_weight)
        if not columns.is_small(preds):
            return preds, target, weight
        return self._as_rows(*columns.of(*self._columns_last(preds, target, weight)))

    def measure(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        def measure_tile(*tile: Any) -> Parts:
            return self.measure_folded(*self._as_rows(*self._columns_last(*tile)))

        whole = None if self.task == "binary" else 1
        return in_tiles(self, measure_tile, (scores, target, weight), self.tile_size(scores), whole)

    def _by_loop(self, loop: Callable[..., Parts], preds: Any, target: Any, weight: Any, *rest: Any) -> Parts:
        if weight is not None and self.task == "multilabel":
            preds, target, weight = self.checked(preds, target, weight)
        return loop(preds, target, weight, self._task, *rest)

    def _columns_last(self, preds: Tensor, *others: Any) -> tuple[Any, ...]:
        if self.task == "binary" or preds.ndim == 2:
            return preds, *others
        return tuple([t.movedim(1, -1) if t is not None and t.ndim == preds.ndim else t for t in (preds, *others)])

    def _as_rows(self, scores: Any, target: Any, weight: Any) -> tuple[Any, Any, Any]:
        """Folded columns, from those whose columns are last."""
        shape = (-1, self.columns) if self.task == "multilabel" else (-1,)
        scores = scores.reshape(-1) if self.task == "binary" else scores.reshape(-1, self.columns)
        return scores, target.reshape(shape), None if weight is None else weight.reshape(shape)


class ExactScores(Folded):
    """Every score, as given, with its label. Weighted batches have a table of their own, so the others store none."""

    def fields(self) -> dict[str, Field]:
        scores = Rows(() if self.task == "binary" else (self.columns,))
        shape = (self.columns,) if self.task == "multilabel" else ()
        labels = Rows(shape, torch.int32 if self.task == "multiclass" else torch.int8)
        weighted = {"weighted_scores": scores, "weighted_labels": labels, "weights": Rows(shape, torch.float64)}
        return {"scores": scores, "labels": labels, **weighted, "logits": Sum(), **self.fault_fields()}

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        return self._by_loop(loops.store_scores, preds, target, sample_weight)

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        screen, target, weight, logits = screen_scores(scores, target, weight, self._scoring, self._constants)
        labels = screen.masked(target, LEFT_OUT).to(torch.int32 if self.task == "multiclass" else torch.int8)
        parts = {"logits": logits, **screen.parts()}
        if weight is None:
            return {"scores": comparable(scores), "labels": [labels], **parts}
        return {"weighted_scores": comparable(scores), "weighted_labels": [labels], "weights": weight, **parts}

    def check_saved(self, saved: Parts) -> None:
        for names in (("scores", "labels"), ("weighted_scores", "weighted_labels", "weights")):
            lengths = {name: len(saved[name]) for name in names}
            if len(set(lengths.values())) > 1:
                raise ValueError(f"the saved state is damaged: these must have as many rows each, but have {lengths}.")
            labels = saved[names[1]]
            if ((labels < LEFT_OUT) | (labels >= (self.num_classes or 2))).any():
                raise ValueError(f"the saved state is damaged: {names[1]!r} has labels that are out of range.")


class BinnedScores(Folded):
    """A histogram `[reading, column, label, bin]`. While `from_logits` is open it has both readings."""

    thresholds: int | tuple[float, ...]

    def __post_init__(self) -> None:
        self.grid = Grid.of(self.thresholds)
        self.bins = len(self.grid.logits) + 1
        super().__post_init__()

    def fields(self) -> dict[str, Field]:
        histogram = Sum((len(self.readings), self.columns, 2, self.bins))
        return {"histogram": histogram, "logits": Sum(), **self.fault_fields()}

    def tile_size(self, scores: Tensor) -> int:
        # Each tile would cost a pass over a large histogram.
        return CACHED_TILE if scores.is_cpu and self.columns * self.bins <= CACHED_TILE else TILE

    @cached_property
    def _cuts(self) -> tuple[Tensor, Tensor, float]:
        return self.grid.for_loops()

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        return self._by_loop(loops.bin_scores, preds, target, sample_weight, self._cuts)

    def measure(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        parts = by_triton(bin_scores, scores, target, weight, self._scoring, self.grid, self._constants)
        return super().measure(scores, target, weight) if parts is NotImplemented else parts

    def measure_folded(self, scores: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        return bin_scores(scores, target, weight, self._scoring, self.grid, self._constants)

    @quiet
    def check_saved(self, saved: Parts) -> None:
        if not (saved["histogram"] >= 0).all():
            raise ValueError("the saved state is damaged: it has counts that are negative or NaN.")


def scores_for(options: dict[str, Any], thresholds: Thresholds) -> Folded:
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
    width, readings = options[name] or 1, 2 if options["from_logits"] is None else 1
    check_state_size(
        (2 * readings * width + 2) * thresholds,  # the histogram, and the grid in both readings
        f"{thresholds} `thresholds`" + f" with `{name}` {width}" * (width > 1),
        "Use fewer, or pass thresholds=None for the exact value.",
    )
