"""The statistics behind accuracy, precision, recall, F-scores and confusion matrices."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from torchmetrics_lite.classification.task import BELOW_ZERO, TaskStatistic
from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Field, Rows, Sum
from torchmetrics_lite.core.parts import in_tiles
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.counting.choices import choose
from torchmetrics_lite.kernels.counting.labels import Decision, count_labels
from torchmetrics_lite.kernels.counting.pairs import Pairing, count_pairs, linear_counts
from torchmetrics_lite.kernels.dispatch import by_triton, loops
from torchmetrics_lite.tensors.inputs import check_state_size, integer, number, one_of
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.tiles import TILE

VIEWED_CLASSES = 256  # up to so many, a metric that torchmetrics gives a `confmat` keeps the matrix for that view
_ANY_CLASSES = 2**62
_TOP_K_TILE = 4 * TILE  # scores; each takes a few bytes of temporaries


class Counts(TaskStatistic):
    """A table of counts: one for all the data or, if it is samplewise, one for each sample."""

    multidim_average: str

    def __post_init__(self) -> None:
        self.samplewise = self.multidim_average == "samplewise"
        super().__post_init__()

    @property
    def table_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def fields(self) -> dict[str, Field]:
        counts = Rows(self.table_shape, torch.int64) if self.samplewise else Sum(self.table_shape)
        return {"counts": counts, **self.fault_fields()}

    def check_saved(self, saved: Parts) -> None:
        if not (saved["counts"] >= 0).all():
            raise ValueError("the saved state is damaged: it has counts that are negative or NaN.")

    def require_samples(self, preds: Tensor) -> None:
        """For a samplewise table."""
        if preds.ndim < 2 + (self.task == "multilabel"):
            raise ValueError(
                f'multidim_average="samplewise" needs an extra dimension, but `preds` is {tuple(preds.shape)}.'
            )

    def _counted(
        self, count: Callable[..., Parts], inputs: Sequence[Any], options: Sequence[Any], size: int, whole: int | None
    ) -> Parts:
        """What the kernel `count` gives: by its twin on CUDA, or else over tiles."""

        def as_parts(parts: Parts) -> Parts:  # a chunk in a list is stored with no copy
            return {**parts, "counts": [parts["counts"]]} if self.samplewise else parts

        if (parts := by_triton(count, *inputs, *options)) is not NotImplemented:
            return as_parts(parts)
        return self._in_tiles(lambda *tile: as_parts(count(*tile, *options)), inputs, size, whole)

    def _in_tiles(self, count: Callable[..., Parts], inputs: Sequence[Any], size: int, whole: int | None) -> Parts:
        parts = in_tiles(self, count, inputs, size, whole)
        if self.samplewise and len(parts["counts"]) > 1:  # each sample was cut into as many tiles
            parts["counts"] = [torch.cat(parts["counts"]).view(len(inputs[0]), -1, *self.table_shape).sum(1)]
        return parts

    def _by_sample(self, parts: Parts) -> Parts:
        return {**parts, "counts": [parts["counts"].per_sample(self.table_shape)]} if self.samplewise else parts


class ClassCounts(Counts):
    """A multiclass task's hits and misses by class, or with `matrix` all pairs of a true and a predicted class.

    Without `num_classes`, every sample is counted under class 0: that is enough for a micro average.
    """

    top_k: int
    matrix: bool
    detail = "matrix"
    _by_element: ClassVar[bool] = True  # whether the elements of a sample are counted each on its own

    def __post_init__(self) -> None:
        self._flat = self._by_element and self.multidim_average == "global"
        super().__post_init__()
        self._counting = self.num_classes, self.ignore_index, self.top_k, bool(self.matrix), self.samplewise

    @property
    def table_shape(self) -> tuple[int, ...]:
        classes = self.num_classes or 2
        return (classes if self.matrix else 3, classes)

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        """Of the scores of a small batch only each sample's predicted class is kept, or else the rest of a Choice."""
        preds, target, weight = self.checked(preds, target, sample_weight)
        if self.samplewise:
            self.require_samples(preds)
        scored, top_k = preds.ndim > target.ndim, self.top_k
        if top_k > 1 and not scored:
            raise ValueError(f"top_k={top_k} needs scores (N, num_classes, ...), but `preds` is {tuple(preds.shape)}.")
        if not columns.is_small(target):
            return preds, target, weight
        if not scored:
            return columns.of(preds, target, weight, flat=self._flat)
        if top_k == 1 or (choice := by_triton(choose, preds, target, top_k, self._constants)) is NotImplemented:
            if top_k > 1 and preds.numel() > _TOP_K_TILE:
                return preds, target, weight
            choice = choose(preds, target, top_k, self._constants)
        best, *rest = columns.fresh(*choice, flat=self._flat)
        return best, *columns.of(target, weight, flat=self._flat), *rest, self.num_classes or preds.shape[1]

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        counts = loops.count_pairs(preds, target, sample_weight, *self._counting)
        if type(counts) is tuple:
            return {"counts": Cells(Scatter(*counts))}
        return counts if counts is NotImplemented else {"counts": counts}

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None, *choice: Any) -> Parts:
        scored = preds.ndim > target.ndim
        best_score, ahead, classes = choice or (None, None, preds.shape[1] if scored else _ANY_CLASSES)
        table = "matrix" if self.matrix else "linear" if self.num_classes else "pooled"
        pairing = Pairing(self.num_classes or classes, self.ignore_index, self.top_k, table, self.samplewise)
        size = TILE * preds.shape[1] if scored else TILE  # the best class needs no temporary
        size = size if self.top_k == 1 else min(size, _TOP_K_TILE)
        inputs = preds, target, weight, best_score, ahead
        return self._counted(count_pairs, inputs, (pairing, self._constants), size, 1 if scored else None)

    def narrowed(self, totals: Totals) -> Parts:
        return {"counts": linear_counts(totals["counts"])}


class LabelCounts(Counts):
    """A binary or multilabel task's counts: `[label, true, predicted as a probability, predicted as a logit]`.

    Both readings are counted, so that which of them holds can be decided from all the data, at the end.
    """

    threshold: float

    def __post_init__(self) -> None:
        self._decision = Decision.of(self.num_labels, self.threshold, self.ignore_index, self.from_logits)
        super().__post_init__()

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (self.columns, 2, 2, 2)

    def fields(self) -> dict[str, Field]:
        return {**super().fields(), "logits": Sum()}

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        preds, target, weight = self.checked(preds, target, sample_weight)
        if self.samplewise:
            self.require_samples(preds)
        return columns.of(preds, target, weight, flat=self.task == "binary" and not self.samplewise)

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        if sample_weight is not None and self.task == "multilabel":
            preds, target, sample_weight = self.checked(preds, target, sample_weight)
        return loops.count_labels(preds, target, sample_weight, self._decision, self.samplewise)

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> Parts:
        options = self._decision, self.samplewise, self._constants
        return self._counted(count_labels, (preds, target, weight), options, TILE, None if self.task == "binary" else 1)


def counts_for(
    options: dict[str, Any],
    threshold: float,
    top_k: int | None = None,
    multidim_average: str = "global",
    matrix: bool = False,
) -> Counts:
    """The statistic for the result of `task_options`. An option that its task cannot honour is refused."""
    options = {**options, "multidim_average": one_of("multidim_average", multidim_average, ("global", "samplewise"))}
    if options["task"] != "multiclass":
        _refuse_top_k(options["task"], top_k)
        below_zero = isinstance(threshold, float | Tensor) and float(threshold) == BELOW_ZERO
        return LabelCounts(**options, threshold=BELOW_ZERO if below_zero else number("threshold", threshold, 0, 1))
    if threshold is not None and threshold != 0.5:
        raise ValueError(
            f"`threshold` is {threshold!r}, but a multiclass task takes the best class. Leave it out or, to cut the "
            'score of one class, use task="binary" with that score.'
        )
    classes, top_k = options["num_classes"], integer("top_k", 1 if top_k is None else top_k, 1)
    if classes and top_k > classes:
        raise ValueError(f"`top_k` is {top_k}, but there are only {classes} classes.")
    if matrix:
        remedy = "Use StatScores(average=None), or Precision, Recall or F1Score: their memory is linear in the classes."
        check_state_size(classes**2, f"A confusion matrix with `num_classes` {classes}", remedy)
    options["from_logits"] = None  # the best class is the same in both readings
    return ClassCounts(**options, top_k=top_k, matrix=matrix)


def _refuse_top_k(task: str, top_k: int | None) -> None:
    """A binary prediction is already the better of two classes, so there `top_k=1` asks for nothing else."""
    if top_k is not None and (task == "multilabel" or top_k != 1):
        best = "each sample's k best labels" if task == "multilabel" else "the k best scores"
        raise ValueError(
            f"`top_k` is {top_k!r}, but a {task} task compares each score with `threshold`. Leave `top_k` out. To "
            f"take {best} as positive, also pass utilities.select_topk(preds, k{', dim=0' * (task == 'binary')}) as "
            "`preds`."
        )
