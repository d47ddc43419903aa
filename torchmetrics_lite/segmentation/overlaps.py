"""The statistic behind Dice and IoU: each sample's overlap in each class, summed so that memory is constant."""

import math
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.classification.task import TaskStatistic, as_read
from torchmetrics_lite.core import columns
from torchmetrics_lite.core.columns import Columns
from torchmetrics_lite.core.fields import Fault, Field, Rows, Sum, WideSum
from torchmetrics_lite.core.parts import in_tiles, merged
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.counting.labels import Decision, count_labels
from torchmetrics_lite.kernels.counting.pairs import Pairing, count_pairs
from torchmetrics_lite.kernels.counting.regions import region_scores, sum_regions
from torchmetrics_lite.kernels.dispatch import by_triton, loops
from torchmetrics_lite.segmentation.masks import (
    masks_of_labels,
    masks_of_scores,
    not_exclusive,
    scored_pixels,
    with_classes,
)
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.inputs import as_tensor
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.tiles import TILE, tiles

_LEFT_OUT = -1


class _BadPreds(Fault):
    """Values that no mask or label can have or, if there is no example of one, scores that are `_unmatched`."""

    def describe(self, count: float, example: float) -> str:
        if example > -math.inf:
            return super().describe(count, example)
        return (
            f"in {count:.0f} pixel(s) `preds` has scores, of which the best class is taken, but the masks of `target` "
            "overlap or have no class. For a sigmoid on each channel, pass masks as `preds`: `probabilities > 0.5` or "
            "`logits > 0`. For a softmax, give the pixels that have no class the value `ignore_index`. If it is "
            "`target` that has the scores, make masks of that."
        )


class Overlaps(TaskStatistic):
    """Weighted sums over the samples. Each field begins with the reading of scores, which matters for one channel.

    pooled    `[3, classes]`: the hits, the true pixels, and the true and the predicted ones together
    dice      `[2, classes]`: the scores of the samples that have the class on either side, and those samples
    iou       likewise
    samples   `[4]`: each sample's macro, micro and weighted Dice score, and the samples that have any class
    """

    include_background: bool
    input_format: str

    @property
    def readings(self) -> int:
        return 1 if (self.num_classes or 1) > 1 else 2

    def shapes(self) -> dict[str, tuple[int, ...]]:
        classes = self.num_classes or -1
        shapes = {"pooled": (3, classes), "dice": (2, classes), "iou": (2, classes), "samples": (4,)}
        return {name: (self.readings, *shape) for name, shape in shapes.items()}

    def fields(self) -> dict[str, Field]:
        rule = (
            "has {count} bad value(s), such as {example}. A mask holds 0 and 1, and a map of labels whole numbers "
            f"below `num_classes`. Check `input_format`, which is {self.input_format!r}"
        )
        faults = {
            "bad_preds": _BadPreds(f"`preds` {rule}."),
            "bad_target": Fault(f"`target` {rule}, or pass `ignore_index`."),
        }
        sums = {name: WideSum(shape) for name, shape in self.shapes().items()}
        return {**sums, "logits": Sum(), **self.fault_fields(), **faults}

    def checked(self, preds: Any, target: Any, sample_weight: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each side is `[N, classes, ...]`, or labels that lack the classes. The weights have the target's shape."""
        preds, target = columns.pair(preds, target)
        if preds.ndim == target.ndim == 1 and self.input_format == "index":
            preds, target = preds[None], target[None]
            sample_weight = None if sample_weight is None else as_tensor(sample_weight, "sample_weight")[None]
        self._check_shapes(tuple(preds.shape), tuple(target.shape))
        if sample_weight is None:
            return preds, target, None
        weight = as_tensor(sample_weight, "sample_weight")
        if self._channels(preds, target)[1] and weight.shape == (len(target), *target.shape[2:]):
            weight = weight.unsqueeze(1).expand(target.shape)
        return preds, target, columns.spread(weight, target)

    def _check_shapes(self, given: tuple[int, ...], true: tuple[int, ...]) -> None:
        labels, full = sorted((given, true), key=len)
        found = f"`preds` has shape {given} and `target` {true}"
        if labels != (full if len(full) == len(labels) else full[:1] + full[2:]) or len(labels) < 2:
            hint = " Labels have no class dimension: pass target.squeeze(1)." * (true[1:2] == (1,) != given[1:2])
            raise ValueError(f"{found}. Each must be (N, classes, ...) or (N, ...), at one resolution.{hint}")
        if len(full) == len(labels) and self.input_format == "index":
            return
        if len(full) == len(labels) and self.input_format == "mixed":
            raise ValueError(f'{found}, but with `input_format` "mixed" one of them has no class dimension.')
        if len(full) < 3 or full[1] != (self.num_classes or full[1] or 1):
            hint = ' For two maps of labels, pass input_format="index".' * (len(full) == len(labels))
            raise ValueError(
                f"{found}, but `num_classes` needs (N, {self.num_classes or 'classes'}, pixels, ...).{hint}"
            )

    def _channels(self, preds: Tensor, target: Tensor) -> tuple[bool, bool]:
        """Whether each side has a class dimension."""
        both = preds.ndim == target.ndim and self.input_format != "index"
        return both or preds.ndim > target.ndim, both or target.ndim > preds.ndim

    def _classes(self, preds: Tensor, target: Tensor) -> int:
        return self.num_classes or (preds if preds.ndim > target.ndim else target).shape[1]

    def prepare(self, preds: Any, target: Any, sample_weight: Any = None) -> Columns:
        preds, target, weight = self.checked(preds, target, sample_weight)
        # Labels in two dimensions may be one image: a constant that equals no other keeps it apart.
        return *columns.of(preds, target, weight, flat=False), object() if preds.ndim == target.ndim == 2 else None

    def _twin(self, preds: Any, target: Any, sample_weight: Any = None) -> Parts:
        if sample_weight is not None or type(preds) is not Tensor or type(target) is not Tensor:
            return NotImplemented
        preds, target, _ = self.checked(preds, target, None)
        if (counted := self._counted_by_loops(preds, target)) is NotImplemented:
            return counted
        one_image = preds.ndim == target.ndim == 2
        (counts,) = counted.pop("counts")
        sums = loops.score_regions(counts, self.readings, self.include_background, self.ignore_index, one_image)
        return sums if sums is NotImplemented else sums | counted

    def _counted_by_loops(self, preds: Tensor, target: Tensor) -> Parts:
        """Integer masks on both sides are counted as they are. Otherwise each pixel must have one class."""
        classes, (given, true), ignored = self._classes(preds, target), self._channels(preds, target), self.ignore_index
        if classes == 1:
            preds, target = preds if given else preds.unsqueeze(1), target if true else target.unsqueeze(1)
            return loops.count_labels(preds, target, None, Decision.of(1, 0.5, ignored, self.from_logits), True)
        if given and true and not preds.is_floating_point() and ignored not in range(classes):
            return loops.count_labels(preds, target, None, Decision.of(classes, 0.5, ignored, False), True)
        truths = loops.only_classes(target, False) if true else target
        as_given = not given or truths is NotImplemented or (preds.is_floating_point() and not true)
        predictions = preds if as_given else loops.only_classes(preds, True)
        if truths is NotImplemented or predictions is NotImplemented:
            return NotImplemented
        counts = loops.count_pairs(predictions, truths, None, classes, ignored, 1, False, True)
        return counts if counts is NotImplemented else {"counts": counts}

    def measure(self, preds: Tensor, target: Tensor, weight: Tensor | None, *_: Any) -> Parts:
        if not target.numel():
            return {}
        tables, parts = self._tables(preds, target, weight)
        heaviest = None if weight is None else _heaviest(weight)
        one_image = preds.ndim == target.ndim == 2  # to IoU, as in torchmetrics
        return {**parts, **self._scored(tables, heaviest, tuple(self.skipped(tables.shape[-1])), one_image)}

    def _tables(self, preds: Tensor, target: Tensor, weight: Tensor | None) -> tuple[Tensor, Parts]:
        """`[N, reading, 3, classes]` of hits, misses by true class and by predicted class; and the other parts."""
        classes, (given, true) = self._classes(preds, target), self._channels(preds, target)
        # Beside true labels, each pixel has one class, and floats give the best. All else is compared as masks.
        as_labels = classes > 1 and not true and (not given or preds.is_floating_point())
        pairs = None, None, Pairing(classes, self.ignore_index, samplewise=True), self._constants
        if as_labels and (parts := by_triton(count_pairs, preds, target, weight, *pairs)) is not NotImplemented:
            return parts.pop("counts")[:, None], parts
        if not as_labels:
            preds, target = (x if has else with_classes(x, classes) for x, has in ((preds, given), (target, true)))
            weight = weight if true or weight is None else with_classes(weight, classes)
            if (parts := self._masks_by_triton(preds, target, weight, given and true)) is not NotImplemented:
                return _as_tables(parts.pop("counts"), classes == 1).expand(-1, self.readings, -1, -1), parts
        tables = []

        def count(preds: Tensor, target: Tensor, weight: "Tensor | None") -> Parts:  # torch 2.6 cannot trace a union
            if as_labels:
                parts = count_pairs(preds, target, weight, *pairs)
                tables.append(parts.pop("counts")[:, None])
            else:
                parts = self._count_masks(preds, target, weight, (given, true))
                tables.append(_as_tables(parts.pop("counts"), classes == 1))
            return parts

        size = TILE * (classes if as_labels and given else 1)  # the best class needs no temporary
        parts = in_tiles(self, count, (preds, target, weight), size, 1 if given or not as_labels else None)
        whole = tables[0] if len(tables) == 1 else torch.cat(tables).unflatten(0, (len(target), -1)).sum(1)
        return whole.expand(-1, self.readings, -1, -1), parts

    def _masks_by_triton(self, preds: Tensor, target: Tensor, weight: Tensor | None, both_masks: bool) -> Parts:
        """One channel, and masks of integers, are counted as they are."""
        classes, ignored = target.shape[1], self.ignore_index
        floats = preds.is_floating_point() or target.is_floating_point()
        if classes > 1 and (floats or not both_masks or (ignored is not None and 0 <= ignored < classes)):
            return NotImplemented
        decision = Decision.of(classes, 0.5, ignored, self.from_logits)
        return by_triton(count_labels, preds, target, weight, decision, True, self._constants)

    def _count_masks(self, preds: Tensor, target: Tensor, weight: Tensor | None, channels: tuple[bool, bool]) -> Parts:
        classes, ignored = target.shape[1], self.ignore_index
        if classes == 1:
            decision = Decision.of(1, 0.5, ignored, self.from_logits)
            return count_labels(preds, target, weight, decision, True, self._constants)
        given = scored_pixels(preds, None) if channels[0] else None
        true = scored_pixels(target, ignored) if channels[1] else None
        preds = masks_of_scores(preds, given) if channels[0] else masks_of_labels(preds)
        target = masks_of_scores(target, true) if channels[1] else masks_of_labels(target)
        if ignored is not None and 0 <= ignored < classes:
            target = target if target.is_floating_point() else target.long()
            target, ignored = target.masked_fill(target[:, ignored, None] == 1, _LEFT_OUT), _LEFT_OUT
        fault = None
        if all(channels) and not (given is None and true is None):
            unmatched = _unmatched(preds, target, given, true, weight)
            if (fault := Fault.of(unmatched)) is not None:  # what neither side has counts for nothing
                preds, target = (side.masked_fill(unmatched.unsqueeze(1), 0) for side in (preds, target))
        parts = count_labels(preds, target, weight, Decision.of(classes, 0.5, ignored, False), True, self._constants)
        if fault is None:
            return parts
        return {"counts": parts.pop("counts"), **merged(self, [parts, {"bad_preds": fault}], target.device)}

    def _scored(self, *arguments: Any) -> Parts:
        return sum_regions(*arguments)

    def skipped(self, classes: int) -> list[int]:
        """The classes that have no score. A single channel is never the background."""
        unwanted = (None if self.include_background else 0, self.ignore_index)
        return [label for label in unwanted if label is not None and classes > 1 and 0 <= label < classes]

    def check_saved(self, saved: Parts) -> None:
        if not all((saved[name] >= 0).all() for name in self.shapes()):
            raise ValueError("the saved state is damaged: it has sums that are negative or NaN.")


class SampleOverlaps(Overlaps):
    """Keeps each sample's scores: what `read` gives begins with the samples."""

    _twin = None  # type: ignore[assignment]

    def fields(self) -> dict[str, Field]:
        return {**super().fields(), **{name: Rows(shape, torch.float64) for name, shape in self.shapes().items()}}

    def _scored(self, *arguments: Any) -> Parts:
        return {name: score.movedim(-1, 0) for name, score in region_scores(*arguments).items()}


def read(totals: Totals, name: str) -> Tensor:
    """A field in the reading that holds."""
    if isinstance(totals.statistic, SampleOverlaps):
        return as_read(totals, totals[name].transpose(0, 1))
    return totals[name][0] if totals.statistic.readings == 1 else as_read(totals, totals[name])


def _heaviest(weight: Tensor) -> Tensor:
    """Each sample's greatest good weight."""
    found = [tile.nan_to_num(0, 0, 0).flatten(1).amax(1) for (tile,) in tiles([weight])]
    return widen(torch.cat(found)).view(len(weight), -1).amax(1).clamp_(min=0)


def _unmatched(preds: Tensor, target: Tensor, given: Any, true: Any, weight: Tensor | None) -> Tensor:
    """The pixels that count, where one side has taken its best class and the other has several classes or none.

    `given` and `true` are the `scored_pixels` of the two, of which one may be None.
    """
    found = [] if given is None else [given & not_exclusive(target)]
    found += [] if true is None else [true & not_exclusive(preds) & (target == 1).any(1)]
    unmatched = found[0] if len(found) == 1 else found[0] | found[1]
    return unmatched if weight is None else unmatched & (weight != 0).all(1)


def _as_tables(counts: Tensor, both_readings: bool) -> Tensor:
    """From `[N, classes, true, as a probability, as a logit]`."""
    readings = [torch.add(*counts.unbind(other)) for other in (-1, -2)[: 1 + both_readings]]  # `sum` is slow on pairs
    cells = [table[..., true, predicted] for table in readings for true, predicted in ((1, 1), (1, 0), (0, 1))]
    return torch.stack(cells, 1).unflatten(1, (-1, 3))
