# mypy: allow-untyped-defs, allow-incomplete-defs
"""The denominator of a softmax in one pass over the logits, and the tokens' surprises from it.

The sum is measured from the greatest logit so far, and is scaled down when a greater one comes. Exponentials and
logarithms are float64, for which Triton calls CUDA's own routines; in float32 it would approximate.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.faults_triton import (
    INF,
    no_faults,
    refuse,
    report,
    room_for_faults,
    screen_labels,
    screen_weights,
    screened,
)
from torchmetrics_lite.kernels.cuda.trials import awkward, awkward_labels, awkward_weights, few_like, layouts_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    comparable,
    locate,
    one_column,
    own_tiles,
    read,
    summed,
    tile_shape,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.kernels.sums.softmax import MANY_WORDS
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

ROW_TILE = 512  # logits
_MANY_WORDS = tl.constexpr(MANY_WORDS)


def row_tile(logits: Tensor, most: int = 128) -> tuple[int, int]:
    """The samples, `most` at most, and the classes in a tile of logits `[N, classes, ...]`."""
    block, width = tile_shape(logits.shape[1], logits.stride(1), ROW_TILE, ROW_TILE)
    return min(block, most), width


def sum_surprises(
    logits: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int | None, constants: Constants
) -> Parts:
    logits = (logits if target.ndim else logits[None]).movedim(-1, 1)
    block, width = row_tile(logits)
    if logits.shape[1] >= 2**30 or (walk := walk_over([logits, one_column(target), one_column(weight)], block)) is None:
        return NotImplemented
    pieces, faults = logits.new_empty((walk.grid[1], 2), dtype=torch.float64), room_for_faults(logits, walk.grid)
    # Left to itself, or held to fewer registers, ptxas spills some for a short vocabulary with weights.
    _sum[walk.grid](*walk.views, *walk.sizes, logits.shape[1], ignore_index, pieces, faults, block, width, maxnreg=255)
    total, amount = summed(pieces)
    return {"total": total, "weight": amount, **screened(faults, ("bad_preds", "bad_target", "bad_weight"))}


def sum_surprises_trials(
    logits: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int | None, constants: Constants
) -> Iterator[tuple[Any, ...]]:
    words = few_like(logits.shape[-1], ROW_TILE)
    for tokens, faulty in ((1, False), (4 * ROW_TILE // min(words, 128) + 19, True)):
        drawn = awkward(logits, (tokens, words), (-30, -2, 0, 0.3, 1, 7), (math.nan, math.inf) * faulty)
        labels = awkward_labels(target, [tokens], words, ignore_index if faulty else None, faulty)
        for laid_out in layouts_like(logits, drawn, -1):
            yield laid_out, labels, awkward_weights(weight, [tokens], faulty), ignore_index, Constants()


@triton.jit
def some_classes(logits, place, wanted, start, classes, WIDTH: tl.constexpr):
    """The `wanted` samples' next logits, as float32 or float64; which of them exist; and their classes."""
    column = start + tl.arange(0, WIDTH)[None, :]
    inside = wanted & (column < classes)
    return comparable(read(logits, place, column.to(tl.int64), inside, False)), inside, column


@triton.jit
def _exp_of_gap(values, top):
    """Infinity less infinity is no gap."""
    return tl.exp(tl.where(values == top, 0, widened(values) - widened(top)))


@triton.jit
def softmax_terms(logits, place, wanted, classes, WIDTH: tl.constexpr):
    """For each sample: its greatest logit, the first class with that, the sum of `exp(logit - greatest)`, its least
    logit and the sum of its logits. Only the sums show a NaN. What a caller leaves unused is not compiled.
    """
    real: tl.constexpr = tl.float64 if logits[0].dtype.element_ty == tl.float64 else tl.float32
    top, best = tl.full(wanted.shape, -INF, real), tl.zeros(wanted.shape, tl.int32)
    total = tl.zeros((wanted.shape[0], WIDTH), tl.float64)
    least, plain = tl.full(total.shape, INF, real), tl.zeros(total.shape, real)
    for start in range(0, classes, WIDTH):
        logit, inside, column = some_classes(logits, place, wanted, start, classes, WIDTH)
        highest = tl.max(tl.where(inside & (logit == logit), logit, -INF), 1, keep_dims=True)
        first = tl.min(tl.where(inside & (logit == highest), column, classes), 1, keep_dims=True)
        best, earlier, top = tl.where(highest > top, first, best), top, tl.maximum(top, highest)
        total = total * _exp_of_gap(earlier, top) + tl.where(inside, _exp_of_gap(logit, top), 0)
        least, plain = tl.where(inside & (logit < least), logit, least), plain + logit
    total, plain = tl.sum(total, 1, keep_dims=True), tl.sum(plain, 1, keep_dims=True)
    return top, best, total, tl.min(least, 1, keep_dims=True), plain


@walking
def _sum(
    logits,
    target,
    weights,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    words,
    ignored,
    pieces,
    faults,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    found = no_faults()
    surprises, amount = tl.zeros((BLOCK, 1), tl.float64), tl.zeros((BLOCK, 1), tl.float64)
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, keep, _ = locate(tile, middle, inner, BLOCK)
        weight = tl.full((BLOCK, 1), 1, tl.float64)
        if weights is not None:
            weight = widened(read(weights, place, 0, keep, False))
            found, keep = screen_weights(found, 2, keep, weight)
        found, keep, true = screen_labels(found, 1, keep, read(target, place, 0, keep, False), words, ignored)
        top, _best, total, least, plain = softmax_terms(logits, place, keep, words, WIDTH)
        plain = widened(plain.to(logits[0].dtype.element_ty))  # torch rounds a sum to the type of its terms
        probabilities = (least >= 0) & (top < 1) & (tl.abs(plain - 1) < 0.01) & (words >= _MANY_WORDS)
        bad = keep & ((total != total) | (tl.abs(top) == INF) | probabilities)
        found, keep = refuse(found, 0, bad, None), keep & ~bad
        own = widened(read(logits, place, true, keep, False))
        surprises += tl.where(keep, (tl.log(total) + (widened(top) - own)) * weight, 0)
        amount += tl.where(keep, weight, 0)
    tl.store(pieces + 2 * tl.program_id(1), tl.sum(surprises))
    tl.store(pieces + 2 * tl.program_id(1) + 1, tl.sum(amount))
    report(faults, found)
