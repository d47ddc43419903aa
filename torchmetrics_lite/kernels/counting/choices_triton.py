# mypy: allow-untyped-defs, allow-incomplete-defs
"""The best class and the target's rank in one pass over the scores, with no temporary."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.counting.choices import Choice
from torchmetrics_lite.kernels.cuda.faults_triton import INF
from torchmetrics_lite.kernels.cuda.trials import awkward, few_like, layouts_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    addresses,
    comparable,
    locate,
    one_column,
    own_tiles,
    read,
    tile_shape,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.tensors.devices import Constants

_TILE = 2048


def choose(preds: Tensor, target: Tensor, top_k: int, constants: Constants) -> Choice:
    if top_k == 1 or preds.shape[1] >= 2**30:  # the best class alone is one launch of torch's
        return NotImplemented
    best, ahead = (target.new_empty(target.shape, dtype=torch.int64) for _ in range(2))
    choice = Choice(best, preds.new_empty(target.shape), ahead)
    block, width = tile_shape(preds.shape[1], preds.stride(1), _TILE, _TILE)
    block = min(block, 256)
    if (walk := walk_over([preds, *map(one_column, (target, *choice))], block)) is None:
        return NotImplemented
    _choose[walk.grid](*walk.views, *walk.sizes, preds.shape[1], block, width, num_warps=8)
    return choice


def choose_trials(preds: Tensor, target: Tensor, top_k: int, constants: Constants) -> Iterator[tuple[Any, ...]]:
    classes = few_like(preds.shape[1], _TILE)
    scores = awkward(preds, (13, classes), (-math.inf, -2, -0.0, 0, 0.3, 1, 1), (math.nan, math.inf))
    for laid_out in layouts_like(preds, scores):
        yield laid_out, awkward(target, [13], (0, 1, 2, min(classes, 100) - 1), (-100,)), top_k, Constants()


@walking
def _choose(
    preds,
    target,
    best,
    best_score,
    ahead,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    classes,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, whole = locate(tile, middle, inner, BLOCK)
        label = widened(read(target, place, 0, exists, False))
        true = tl.where(label > 0, tl.minimum(label, classes - 1), 0).to(tl.int32)
        own = comparable(read(preds, place, true.to(tl.int64), exists, False))
        # Each lane keeps the best of the classes that pass through it, so that threads meet only at the end.
        lanes = tl.arange(0, WIDTH)[None, :]
        top, before = tl.full((BLOCK, WIDTH), -INF, own.dtype), tl.zeros((BLOCK, WIDTH), tl.int32)
        chosen = before + lanes
        for start in range(0, classes, WIDTH):
            column = start + lanes
            inside = exists & (column < classes)
            score = comparable(read(preds, place, column.to(tl.int64), inside, whole & (start + WIDTH <= classes)))
            before += (inside & ((score > own) | ((score == own) & (column < true)))).to(tl.int32)
            better = inside & ~(score <= top) & (top == top)  # as in torch, the first NaN is the best
            top, chosen = tl.where(better, score, top), tl.where(better, column, chosen)
        spoilt = tl.max((top != top).to(tl.int32), 1, keep_dims=True) > 0
        highest = tl.where(spoilt, INF - INF, tl.max(top, 1, keep_dims=True))
        winner = tl.min(tl.where((top != top) | (top == highest), chosen, classes), 1, keep_dims=True)
        tl.store(addresses(best, place, 0), winner, exists)
        tl.store(addresses(best_score, place, 0), highest, exists)
        tl.store(addresses(ahead, place, 0), tl.sum(before, 1, keep_dims=True), exists)
