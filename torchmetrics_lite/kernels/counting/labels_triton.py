# mypy: allow-untyped-defs, allow-incomplete-defs
"""The decisions, the checks and the counts of a binary or multilabel batch in one pass.

Each program sums the eight cells of a few labels over its tiles, and writes them once.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.counting.labels import Decision
from torchmetrics_lite.kernels.cuda.faults_triton import (
    TASK_FAULTS,
    no_faults,
    program_number,
    refuse,
    report,
    room_for_faults,
    screen_labels,
    screen_weights,
    screened,
)
from torchmetrics_lite.kernels.cuda.trials import awkward, awkward_labels, awkward_weights, few_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    ALL_REGISTERS,
    comparable,
    locate,
    most_pieces,
    one_column,
    own_columns,
    own_tiles,
    read,
    summed,
    tile_shape,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import margin_of


def count_labels(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, samplewise: bool, constants: Constants
) -> Parts:
    tensors = [preds, target, weight] if decision.labels else [*map(one_column, (preds, target, weight))]
    labels, scored = decision.labels or 1, preds.is_floating_point()
    block, width = tile_shape(labels, preds.stride(1) if decision.labels else 0, 1024)
    most = most_pieces(tensors, 8 * labels * (len(preds) if samplewise else 1))
    if (walk := walk_over(tensors, block, triton.cdiv(labels, width), samplewise, most)) is None:
        return NotImplemented
    counts = preds.new_empty((*walk.grid[:2], labels, 2, 2, 2), dtype=torch.int64 if weight is None else torch.float64)
    faults = room_for_faults(preds, walk.grid)
    logits = (
        preds.new_empty(math.prod(walk.grid), dtype=torch.int64) if scored and decision.from_logits is None else None
    )
    cuts = float(decision.threshold), decision.logit, margin_of(preds) if scored else 0.0
    _count[walk.grid](
        *walk.views,
        *walk.sizes,
        labels,
        decision.ignore_index,
        *cuts,
        counts,
        logits,
        faults,
        block,
        width,
        **ALL_REGISTERS,
    )
    counts = summed(counts, 1)
    parts = {"counts": counts if samplewise else counts[0], "logits": None if logits is None else summed(logits)}
    return {**parts, **screened(faults, TASK_FAULTS)}


def count_labels_trials(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, *options: Any
) -> Iterator[tuple[Any, ...]]:
    labels = few_like(decision.labels or 1, 32)
    by_rows = decision.labels is not None and preds.stride(1) == 1
    for size, faulty in ((3, False), (5200 // labels if by_rows else 2100, True)):
        shape = (2, size, labels) if by_rows else (2, min(labels, 3), size)
        if preds.is_floating_point():
            rare = (decision.threshold, decision.logit, math.nan, math.inf, -3, 1.00001) * faulty
            drawn = awkward(preds, shape, (0, 0.1, 0.4, 0.7, 1), rare)
        else:
            drawn = awkward_labels(preds, shape, 2, None, faulty)
        batch = (
            drawn,
            awkward_labels(target, shape, 2, decision.ignore_index, faulty),
            awkward_weights(weight, shape, faulty),
        )
        sides = [side.movedim(-1, 1) if by_rows and side is not None else side for side in batch]
        yield *sides, decision._replace(labels=decision.labels and sides[0].shape[1]), *options


@walking
def _count(
    preds,
    target,
    weights,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    labels,
    ignored,
    threshold: tl.float64,
    logit: tl.float64,
    margin: tl.float64,
    counts,
    logits,
    faults,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    label, all_labels = own_columns(labels, WIDTH)
    cell = tl.arange(0, 8)[None, :]
    found, table, outside = no_faults(), tl.zeros((WIDTH, 8), counts.dtype.element_ty), tl.zeros((), tl.int64)
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, whole = locate(tile, middle, inner, BLOCK)
        at = place, label[None, :], exists & (label < labels)[None, :], whole & all_labels
        keep = at[2]
        if weights is not None:
            weight = widened(read(weights, *at))
            found, keep = screen_weights(found, 3, keep, weight)
        found, keep, true = screen_labels(found, 0, keep, read(target, *at), 2, ignored)
        given = read(preds, *at)
        if given.dtype.is_floating():
            given = comparable(given)  # a cut is rounded to this type too, so that 0.3 equals a cut at 0.3
            found, keep = refuse(found, 2, keep & (given != given), None), keep & (given == given)
            index = tl.where(given > threshold.to(given.dtype), 2, 0) + tl.where(given > logit.to(given.dtype), 1, 0)
            if logits is not None:
                beyond = (given < -margin.to(given.dtype)) | (given > (1 + margin).to(given.dtype))
                outside += tl.sum((keep & beyond).to(tl.int32))
        else:
            found, keep, predicted = screen_labels(found, 1, keep, given, 2, None)
            index = 3 * predicted.to(tl.int32)
        if weights is None:  # the four cells of a true value are counted at once, in 16 bits each
            ones = keep.to(tl.int64) << (16 * index)
            packed = tl.where(
                cell < 4,
                tl.sum(tl.where(true == 0, ones, 0), 0)[:, None],
                tl.sum(tl.where(true == 1, ones, 0), 0)[:, None],
            )
            table += (packed >> (16 * (cell % 4))) & 0xFFFF
        else:
            index = tl.where(keep, index + 4 * true.to(tl.int32), 8)
            for each in range(8):
                table += tl.where(cell == each, tl.sum(tl.where(index == each, weight, 0), 0)[:, None], 0)
    counts += 8 * labels * (program_number() // tl.num_programs(2))
    tl.store(counts + 8 * label[:, None] + cell, table, (label < labels)[:, None])
    if logits is not None:
        tl.store(logits + program_number(), outside)
    report(faults, found)
