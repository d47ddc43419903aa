# mypy: allow-untyped-defs, allow-incomplete-defs
"""The sums of Dice and IoU over the samples, in one launch.

For each reading, a program sums the samples of a few classes, and one more sums the classes of each sample.
"""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.trials import awkward
from torchmetrics_lite.tensors.parts import Parts

_SAMPLES, _CLASSES = tl.constexpr(16), tl.constexpr(32)  # in a tile


def sum_regions(tables: Tensor, weight: Tensor | None, skipped: tuple[int, ...], one_image: bool) -> Parts:
    samples, readings, _, classes = tables.shape
    shapes = {"pooled": (3, classes), "dice": (2, classes), "iou": (2, classes), "samples": (4,)}
    parts = {name: tables.new_empty((readings, *shape), dtype=torch.float64) for name, shape in shapes.items()}
    inputs = tables.contiguous(), None if weight is None else weight.contiguous()
    grid = triton.cdiv(classes, _CLASSES.value) + 1, readings
    _sum[grid](*inputs, samples, classes, *(*skipped, -1, -1)[:2], one_image, tuple(parts.values()))
    return parts


def sum_regions_trials(tables: Tensor, weight: Tensor | None, *options: Any) -> Iterator[tuple[Any, ...]]:
    skipped = tuple(range(len(options[0])))
    yield awkward(tables, (19, 2, 3, 35), (0, 0, 0, 1, 7)), awkward(weight, [19], (0, 0.5, 2)), skipped, *options[1:]


@triton.jit
def _share(part, whole):
    return tl.where(whole > 0, part / whole, 0)


@triton.jit
def _tile(tables, sample, label, samples, classes, skipped):
    """`[samples, classes]`: the hits, the true pixels, and the true and the predicted ones together."""
    wanted = (sample < samples)[:, None] & ((label < classes) & (label != skipped[0]) & (label != skipped[1]))[None, :]
    cells = tables + (sample[:, None] * tl.num_programs(1) + tl.program_id(1)) * 3 * classes + label[None, :]
    hits = tl.load(cells, wanted, other=0).to(tl.float64)
    true = tl.load(cells + classes, wanted, other=0).to(tl.float64) + hits
    return hits, true, tl.load(cells + 2 * classes, wanted, other=0).to(tl.float64) + (true + hits)


@triton.jit
def _weights_of(weights, sample, samples):
    weight = (sample < samples).to(tl.float64)
    if weights is not None:
        weight = tl.load(weights + sample, sample < samples, other=0)
    return weight


@triton.jit(do_not_specialize=["samples", "classes", "background", "ignored"])
def _sum(tables, weights, samples: tl.int64, classes: tl.int64, background, ignored, one_image, parts):
    skipped = background, ignored
    if tl.program_id(0) * _CLASSES < classes:
        _sum_by_class(tables, weights, samples, classes, skipped, one_image, parts)
    else:
        _sum_by_sample(tables, weights, samples, classes, skipped, parts[3])


@triton.jit
def _sum_by_class(tables, weights, samples, classes, skipped, one_image, parts):
    label = tl.program_id(0) * _CLASSES + tl.arange(0, _CLASSES)
    zero = tl.zeros((_CLASSES,), tl.float64)
    all_hits, all_true, all_both, dice, iou, present, heaviest = zero, zero, zero, zero, zero, zero, tl.sum(zero)
    for start in range(0, samples, _SAMPLES):
        sample = start + tl.arange(0, _SAMPLES).to(tl.int64)
        hits, true, both = _tile(tables, sample, label, samples, classes, skipped)
        weight = _weights_of(weights, sample, samples)[:, None]
        all_hits, all_true, all_both = (
            all_hits + tl.sum(hits, 0),
            all_true + tl.sum(true, 0),
            all_both + tl.sum(both, 0),
        )
        dice += tl.sum(_share(2 * hits, both) * weight, 0)
        iou += tl.sum(_share(hits, both - hits) * weight, 0)
        present += tl.sum(tl.where(both > 0, weight, 0), 0)
        heaviest = tl.maximum(heaviest, tl.max(weight))
    iou = tl.where(one_image, _share(all_hits, all_both - all_hits) * heaviest, iou)
    images = tl.where(one_image, tl.where(all_both > 0, heaviest, 0), present)
    _store_rows(parts[0], (all_hits, all_true, all_both), label, classes)
    _store_rows(parts[1], (dice, present), label, classes)
    _store_rows(parts[2], (iou, images), label, classes)


@triton.jit
def _store_rows(part, rows, label, classes):
    for row in tl.static_range(len(rows)):
        tl.store(part + (tl.program_id(1) * len(rows) + row) * classes + label, rows[row], label < classes)


@triton.jit
def _sum_by_sample(tables, weights, samples, classes, skipped, part):
    zero = tl.zeros((_SAMPLES,), tl.float64)
    macro, micro, by_size, counted = zero, zero, zero, zero
    for start in range(0, samples, _SAMPLES):
        sample = start + tl.arange(0, _SAMPLES).to(tl.int64)
        all_hits, all_true, all_both, all_dice, sized_dice, present = zero, zero, zero, zero, zero, zero
        for first in range(0, classes, _CLASSES):
            hits, true, both = _tile(tables, sample, first + tl.arange(0, _CLASSES), samples, classes, skipped)
            dice = _share(2 * hits, both)
            all_hits, all_true, all_both = (
                all_hits + tl.sum(hits, 1),
                all_true + tl.sum(true, 1),
                all_both + tl.sum(both, 1),
            )
            all_dice, sized_dice = all_dice + tl.sum(dice, 1), sized_dice + tl.sum(dice * true, 1)
            present += tl.sum((both > 0).to(tl.int32), 1)
        weight = _weights_of(weights, sample, samples)
        macro += _share(all_dice, present) * weight
        micro += _share(2 * all_hits, all_both) * weight
        by_size += _share(sized_dice, all_true) * weight
        counted += tl.where(all_both > 0, weight, 0)
    _store_rows(part, (tl.sum(macro), tl.sum(micro), tl.sum(by_size), tl.sum(counted)), tl.zeros((), tl.int32), 1)
