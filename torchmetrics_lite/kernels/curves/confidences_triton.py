# mypy: allow-untyped-defs, allow-incomplete-defs
"""The sums behind calibration, in one pass. Each program sums every cell in registers, in a fixed order."""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.faults_triton import no_faults, refuse, report, room_for_faults
from torchmetrics_lite.kernels.cuda.trials import few_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    NO_SPILLS,
    comparable,
    locate,
    most_pieces,
    own_tiles,
    read,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.kernels.curves.binning import Grid
from torchmetrics_lite.kernels.curves.scores import Scoring
from torchmetrics_lite.kernels.curves.scores_triton import (
    BAD_PREDS,
    NAN_PREDS,
    awkward_batches,
    bin_of,
    comparable_type,
    outside_probabilities,
    screen_targets,
    totalled,
    with_columns,
)
from torchmetrics_lite.kernels.sums.softmax_triton import ROW_TILE, row_tile, softmax_terms
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_MOST_BINS = 64  # each sample meets every cell


def bin_confidences(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, edges: Grid, constants: Constants
) -> Parts:
    bins, multiclass = len(edges.logits) - 1, scoring.task == "multiclass"
    tensors = with_columns(scores, target, weight, scoring)
    cells, classes = max(triton.next_power_of_2(2 * bins), 32), tensors[0].shape[1]
    block, width = row_tile(tensors[0], 32)
    most = most_pieces(tensors, 4 * bins * len(scoring.readings) + 10)
    if bins > _MOST_BINS or classes >= 2**30 or (walk := walk_over(tensors, block, most=most)) is None:
        return NotImplemented
    pieces = scores.new_empty((walk.grid[1], len(scoring.readings), 2, 2, bins), dtype=torch.float64)
    evidence, faults = scores.new_empty(walk.grid[1], dtype=torch.int64), room_for_faults(scores, walk.grid)
    cuts = [
        edges.cuts(False, dtype, scores.device, constants) if logits in scoring.readings else None
        for logits, dtype in ((False, comparable_type(scores)), (True, torch.float64))
    ]
    options = classes if multiclass else None, scoring.ignore_index, *cuts, bins
    _bin[walk.grid](
        *walk.views,
        *walk.sizes,
        *options,
        pieces,
        evidence,
        faults,
        block,
        width,
        cells,
        num_warps=min(cells // 4, 16),
        **NO_SPILLS,
    )
    return totalled("sums", pieces, evidence, faults, scoring)


def bin_confidences_trials(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, edges: Grid, constants: Constants
) -> Iterator[tuple[Any, ...]]:
    classes = few_like(scores.shape[1], ROW_TILE) if scoring.task == "multiclass" else 1
    for batch in awkward_batches(scores, target, weight, scoring, classes, 4 * ROW_TILE // max(classes, 16) + 19):
        yield *batch, edges, Constants()


@triton.jit
def _add(sums, confidence, right, keep, weight, edges, bins):
    """The sums `[cell, sample of a tile]` of weights and of weighted confidences, with those of this tile."""
    cells = tl.arange(0, sums[0].shape[0])[:, None]
    steps: tl.constexpr = int(sums[0].shape[0]).bit_length() - 2
    # The first edge is 0 and the last holds 1, so only those between are searched.
    place = tl.where(bins > 1, bin_of(confidence, edges + 1, tl.maximum(bins - 1, 1), steps), 0)
    hit = tl.trans(tl.where(keep, place + tl.where(right, bins, 0), -1)) == cells
    weighted = tl.trans(widened(confidence) * weight)
    return sums[0] + tl.where(hit, tl.trans(weight), 0), sums[1] + tl.where(hit, weighted, 0)


@triton.jit
def _store(piece, sums, bins):
    cells = tl.arange(0, sums[0].shape[0])
    tl.store(piece + cells, tl.sum(sums[0], 1), cells < 2 * bins)
    tl.store(piece + 2 * bins + cells, tl.sum(sums[1], 1), cells < 2 * bins)
    return piece + 4 * bins


@walking
def _bin(
    scores,
    target,
    weights,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    classes,
    ignored,
    edges,
    logit_edges,
    bins,
    pieces,
    evidence,
    faults,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
    CELLS: tl.constexpr,
):
    """`classes` is None for a binary task, and so are the edges of a reading that is ruled out."""
    found, outliers = no_faults(), tl.zeros((BLOCK, 1), tl.int64)
    as_given = (
        tl.zeros((CELLS, BLOCK), tl.int64 if weights is None else tl.float64),
        tl.zeros((CELLS, BLOCK), tl.float64),
    )
    as_logits = as_given
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, keep, _ = locate(tile, middle, inner, BLOCK)
        if classes is None:
            found, keep, true, weight = screen_targets(found, keep, target, weights, place, 0, 2, ignored)
            top = comparable(read(scores, place, 0, keep, False))
            least, right, total = top, true == 1, 1 + tl.exp(-widened(top))
        else:
            found, keep, true, weight = screen_targets(found, keep, target, weights, place, 0, classes, ignored)
            top, best, total, least, _plain = softmax_terms(scores, place, keep, classes, WIDTH)
            right = best == true
        found, keep = refuse(found, NAN_PREDS, keep & (total != total), None), keep & (total == total)
        outside = keep & outside_probabilities(least, top, scores)
        outliers += outside.to(tl.int64)
        if logit_edges is None:
            found, keep = refuse(found, BAD_PREDS, outside, None), keep & ~outside
        else:
            as_logits = _add(as_logits, 1 / total, right, keep, weight, logit_edges, bins)
        if edges is not None:
            as_given = _add(as_given, tl.minimum(tl.maximum(top, 0), 1), right, keep, weight, edges, bins)
    piece = pieces + tl.program_id(1) * (4 * bins) * (1 if edges is None or logit_edges is None else 2)
    if edges is not None:
        piece = _store(piece, as_given, bins)
    if logit_edges is not None:
        _store(piece, as_logits, bins)
    tl.store(evidence + tl.program_id(1), tl.sum(outliers))
    report(faults, found)
