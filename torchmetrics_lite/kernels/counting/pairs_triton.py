# mypy: allow-untyped-defs, allow-incomplete-defs
"""The best class, the checks and the counts of a batch in one pass.

Counts are added by integer atomics, whose order does not matter; a small table is counted in a histogram first.
Weights go into a table for each piece of the batch. A cell there has one owner, so the order of its sum is fixed.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.counting.choices import choose
from torchmetrics_lite.kernels.counting.pairs import Pairing
from torchmetrics_lite.kernels.cuda.faults_triton import (
    INF,
    TASK_FAULTS,
    no_faults,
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
    Walk,
    locate,
    most_pieces,
    one_column,
    own_tiles,
    read,
    summed,
    tile_shape,
    walk_over,
    widened,
)
from torchmetrics_lite.kernels.dispatch import by_triton
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_BINS = tl.constexpr(512)  # of the histogram. The one after the cells takes what does not count
_CLEARED_CELLS = 2**14  # a program clears so many itself, to save a launch
_BUSY = 512  # programs
_MOST_CELLS = 2**20  # the definition's sparse cells cost less than to clear and add a larger table
_MANY_CLASSES = 256  # more are left to `choose`, which spreads a few long rows over the card


def count_pairs(
    preds: Tensor,
    target: Tensor,
    weight: Tensor | None,
    best_score: Tensor | None,
    ahead: Tensor | None,
    pairing: Pairing,
    constants: Constants,
) -> Parts:
    cells, scored = math.prod(pairing.shape), preds.ndim > target.ndim
    if cells > _MOST_CELLS or not target.numel():
        return NotImplemented
    if scored and pairing.classes > _MANY_CLASSES:
        choice = (choose if pairing.top_k == 1 else partial(by_triton, choose))(preds, target, pairing.top_k, constants)
        if choice is NotImplemented:
            return NotImplemented
        (preds, best_score, ahead), scored = choice, False
    block, width = tile_shape(pairing.classes, preds.stride(1), 2048, 16) if scored else (512, 1)
    tensors = [preds if scored else one_column(preds), *map(one_column, (target, weight, best_score, ahead))]
    most = most_pieces(tensors, cells if weight is not None or cells < _BINS.value else 0)
    if (walk := walk_over(tensors, block, apart=pairing.samplewise, most=most)) is None:
        return NotImplemented
    (samples, pieces, _), top_k = walk.grid, pairing.top_k if pairing.top_k > 1 else None
    tables, dtype = (1, torch.int64) if weight is None else (pieces, torch.float64)
    owners = 1 if weight is None or scored else _owners(walk, cells)
    grid, clears = (samples, pieces, owners), tables == pieces and owners == 1 and cells <= _CLEARED_CELLS
    counts = (target.new_empty if clears else target.new_zeros)((samples, tables, *pairing.shape), dtype=dtype)
    faults, options = room_for_faults(target, grid), (pairing.classes, pairing.ignore_index, top_k)
    _count[grid](
        *walk.views,
        *walk.sizes,
        *options,
        counts,
        cells,
        clears,
        faults,
        scored,
        pairing.table,
        block,
        width,
        **ALL_REGISTERS,
    )
    counts = summed(counts, 1)
    return {"counts": counts if pairing.samplewise else counts[0], **screened(faults, TASK_FAULTS)}


def _owners(walk: Walk, cells: int) -> int:
    """Among how many programs the cells of each table of weights are shared out, where the tables are few."""
    return 1 if walk.sizes[0] == 1 else max(min(cells // 64, _BUSY // math.prod(walk.grid)), 1)


def count_pairs_trials(
    preds: Tensor, target: Tensor, weight: Any, best_score: Any, ahead: Any, pairing: Pairing, constants: Constants
) -> Iterator[tuple[Any, ...]]:
    trials = [((2, 19), 200, False), ((2, 2600), 5 if weight is None else 50, True)]
    if preds.ndim > target.ndim:  # the number of classes decides the shape of a tile
        trials.append(((2, 48), few_like(pairing.classes, _MANY_CLASSES), True))
    for shape, classes, faulty in trials:
        rare = (math.nan, math.inf, -math.inf) * faulty
        if preds.ndim == target.ndim:
            drawn = awkward_labels(preds, shape, classes, None, faulty and best_score is None)
        elif preds.stride(1) == 1:
            drawn = awkward(preds, (*shape, classes), (-2, 0, 0.5, 1), rare).movedim(-1, 1)
        else:
            drawn = awkward(preds, (shape[0], classes, shape[1]), (-2, 0, 0.5, 1), rare)
        labels = awkward_labels(target, shape, classes, pairing.ignore_index, faulty)
        choice = awkward(best_score, shape, (0, 1), rare), awkward(ahead, shape, range(pairing.top_k + 2))
        yield (
            drawn,
            labels,
            awkward_weights(weight, shape, faulty),
            *choice,
            pairing._replace(classes=classes),
            constants,
        )


@triton.jit(do_not_specialize=["tiles", "middle", "inner", "classes", "ignored", "top_k", "cells"])
def _count(
    preds,
    target,
    weights,
    best_scores,
    aheads,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    classes: tl.int64,
    ignored,
    top_k,
    counts,
    cells,
    clears,
    faults,
    SCORED: tl.constexpr,
    TABLE: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    table = tl.program_id(0).to(tl.int64)
    if weights is not None:
        table = table * tl.num_programs(1) + tl.program_id(1)
    counts += table * cells
    bins = tl.arange(0, _BINS)
    if clears:
        for start in range(0, cells, _BINS):
            tl.store(counts + start + bins, 0, start + bins < cells)
    tl.debug_barrier()  # other threads add to the cells that one has cleared

    found, histogram = no_faults(), tl.zeros((_BINS,), tl.int64)
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, whole = locate(tile, middle, inner, BLOCK)
        keep, weight = exists, None
        if weights is not None:
            weight = widened(read(weights, place, 0, exists, whole))
            found, keep = screen_weights(found, 3, keep, weight)
        found, keep, true = screen_labels(found, 0, keep, read(target, place, 0, exists, whole), classes, ignored)
        if SCORED:
            predicted, nans = _predict(preds, place, exists, whole, classes, true, top_k, BLOCK, WIDTH)
            found, keep = refuse(found, 2, keep & nans, None), keep & ~nans
        elif best_scores is not None:
            predicted, score = read(preds, place, 0, exists, whole), widened(read(best_scores, place, 0, exists, whole))
            found, keep = refuse(found, 2, keep & (score != score), None), keep & (score == score)
            if aheads is not None:
                predicted = tl.where(read(aheads, place, 0, exists, whole) < top_k, true, predicted)
        else:
            found, keep, predicted = screen_labels(found, 1, keep, read(preds, place, 0, exists, whole), classes, None)

        missed = predicted != true
        if TABLE == "matrix":
            histogram = _add(counts, cells, histogram, true * classes + predicted, keep, weight)
        elif TABLE == "pooled":
            histogram = _add(counts, cells, histogram, tl.where(missed, 2, 0), keep, weight)
            histogram = _add(counts, cells, histogram, tl.where(missed, 5, 0), keep & missed, weight)
        else:
            histogram = _add(counts, cells, histogram, tl.where(missed, classes + true, true), keep, weight)
            histogram = _add(counts, cells, histogram, 2 * classes + predicted, keep & missed, weight)
    if weights is None:
        tl.atomic_add(counts + bins, histogram, (bins < cells) & (histogram > 0), sem="relaxed")
    report(faults, tl.where(tl.program_id(2) == 0, found, no_faults()))  # the other owners have seen the same


@triton.jit
def _predict(preds, place, exists, whole, classes, true, top_k, BLOCK: tl.constexpr, WIDTH: tl.constexpr):
    """As the definition's `predict`, and whether any score is NaN. Each lane keeps the best of those that it meets."""
    lanes = tl.arange(0, WIDTH)[None, :]
    top = tl.full((BLOCK, WIDTH), -INF, tl.float64 if preds[0].dtype.element_ty == tl.float64 else tl.float32)
    ahead = tl.zeros((BLOCK, WIDTH), tl.int32)
    best = ahead + lanes
    if top_k is not None:
        own = read(preds, place, true, exists, whole).to(top.dtype)
    for start in range(0, classes.to(tl.int32), WIDTH):
        label = start + lanes
        scores = read(preds, place, label.to(tl.int64), exists & (label < classes), whole & (start + WIDTH <= classes))
        scores = scores.to(top.dtype)
        better = (label < classes) & ((scores > top) | (scores != scores))  # nothing is then better than the NaN
        top, best = tl.where(better, scores, top), tl.where(better, label, best)
        if top_k is not None:
            ahead += ((label < classes) & ((scores > own) | ((scores == own) & (label < true)))).to(tl.int32)
    nans = tl.max((top != top).to(tl.int32), 1, keep_dims=True) > 0
    predicted = tl.min(tl.where(top == tl.max(top, 1, keep_dims=True), best, classes), 1, keep_dims=True)
    if top_k is not None:
        predicted = tl.where(tl.sum(ahead, 1, keep_dims=True) < top_k, true, predicted)
    return predicted, nans


@triton.jit
def _add(counts, cells, histogram, index, keep, weight):
    """Add each element that is kept to the cell at its `index`, in the table or in the histogram."""
    index = tl.where(keep, index, cells).to(tl.int32)
    if weight is not None:
        index = tl.where(index % tl.num_programs(2) == tl.program_id(2), index, cells)
        cell = tl.min(index)
        while cell < cells:
            tl.store(counts + cell, tl.load(counts + cell) + tl.sum(tl.where(index == cell, weight, 0)))
            tl.debug_barrier()
            cell = tl.min(tl.where(index > cell, index, cells))
    elif cells < _BINS:
        histogram += tl.histogram(tl.reshape(index, (index.shape[0],)), _BINS)
    else:
        tl.atomic_add(counts + index, 1, keep, sem="relaxed")
    return histogram
