# mypy: allow-untyped-defs, allow-incomplete-defs
"""What the twins of binned curves and of calibration share: the screen, the search for a bin, and awkward scores."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.faults_triton import (
    TASK_FAULTS,
    gather,
    room_for_faults,
    screen_labels,
    screen_weights,
    screened,
)
from torchmetrics_lite.kernels.cuda.trials import awkward, awkward_labels, awkward_weights, layouts_like
from torchmetrics_lite.kernels.cuda.walk_triton import one_column, read, summed, widened
from torchmetrics_lite.kernels.curves.scores import Scoring
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import MARGIN

BAD_TARGET, BAD_PREDS, NAN_PREDS, BAD_WEIGHT = map(tl.constexpr, range(len(TASK_FAULTS)))
_FEW_CELLS = 512  # one program sums so many of each piece, which saves a launch
_MARGIN = tl.constexpr(MARGIN)


def with_columns(scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring) -> list[Any]:
    """Each as `[N, columns or 1, ...]`. A twin needs no folding, and so takes extra dimensions as they lie."""
    if scoring.task == "multilabel":
        return [scores, target, weight]
    return [scores if scoring.task == "multiclass" else one_column(scores), one_column(target), one_column(weight)]


def comparable_type(scores: Tensor) -> torch.dtype:
    return torch.promote_types(scores.dtype, torch.float32)


def totalled(name: str, pieces: Tensor, evidence: Tensor, faults: tuple[Tensor, Tensor], scoring: Scoring) -> Parts:
    """The parts `name` and "logits", and the faults, from what each program has written."""
    if len(evidence) > 1:
        every, cells = (pieces, evidence, faults[0]), pieces[0].numel()
        evidence, faults = evidence.new_empty(1), room_for_faults(evidence, (1,))
        if few := cells <= _FEW_CELLS:
            pieces = pieces.new_empty((1, *pieces.shape[1:]))
        _total[(1,)](*every, len(every[0]), len(every[1]), cells * few, pieces, evidence, faults)
    logits = evidence[0] if scoring.from_logits is None else None
    return {name: summed(pieces), "logits": logits, **screened(faults, TASK_FAULTS)}


def awkward_batches(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, columns: int, samples: int
) -> Iterator[tuple[Any, ...]]:
    """A few probabilities, some at likely thresholds; and then so many `samples`, with every fault."""
    for size, faulty in ((3, False), (samples, True)):
        shape = [size] if scoring.task == "binary" else [size, columns]
        per_label = shape if scoring.task == "multilabel" else [size]
        odd = (math.nan, math.inf, -math.inf, -3, 40) * (faulty and scoring.from_logits is not None)
        drawn = awkward(scores, shape, (0, 0.01, 0.2, 0.25, 1 / 3, 0.5, 0.77, 1), odd or (math.nan,) * faulty)
        classes = columns if scoring.task == "multiclass" else 2
        labels = awkward_labels(target, per_label, classes, scoring.ignore_index if faulty else None, faulty)
        for laid_out in layouts_like(scores, drawn):
            yield laid_out, labels, awkward_weights(weight, per_label, faulty), scoring


@triton.jit
def _sum_rows(table, rows, cells, sums):
    for start in range(0, cells, 64):
        cell, total = start + tl.arange(0, 64), tl.zeros((16, 64), sums.dtype.element_ty)
        for first in range(0, rows, 16):
            row = first + tl.arange(0, 16)[:, None]
            total += tl.load(table + row * cells + cell[None, :], (row < rows) & (cell < cells)[None, :], other=0)
        tl.store(sums + cell, tl.sum(total, 0), cell < cells)


@triton.jit(do_not_specialize=["count", "programs", "cells"])
def _total(pieces, evidence, found, count, programs: tl.int64, cells, sums, outliers, faults):
    _sum_rows(pieces, count, cells, sums)
    _sum_rows(evidence, programs, 1, outliers)
    gather(found, programs, faults)


@triton.jit
def screen_targets(found, keep, target, weights, place, columns, classes, ignored):
    """`found`, the elements that still count, their labels, and their wide weights or else an integer 1."""
    weight = tl.full(keep.shape, 1, tl.int32)
    if weights is not None:
        weight = widened(read(weights, place, columns, keep, False))
        found, keep = screen_weights(found, BAD_WEIGHT, keep, weight)
    labels = read(target, place, columns, keep, False)
    found, keep, true = screen_labels(found, BAD_TARGET, keep, labels, classes, ignored)
    return found, keep, true.to(tl.int32), weight


@triton.jit
def outside_probabilities(least, greatest, scores):
    """Whether no rounding of a probability to the type of the view `scores` could give these extremes."""
    margin: tl.constexpr = max(_MARGIN, 2.0 ** -scores[0].dtype.element_ty.fp_mantissa_width)
    return (least < tl.full((), -margin, least.dtype)) | (greatest > tl.full((), 1 + margin, least.dtype))


@triton.jit
def bin_of(keys, cuts, count, STEPS: tl.constexpr):
    """How many of the `count` ascending `cuts`, fewer than `2**STEPS`, each key reaches. It only compares."""
    reached = tl.zeros(keys.shape, tl.int32)
    for step in tl.static_range(STEPS):
        further = tl.minimum(reached + (1 << (STEPS - 1 - step)), count)
        reached = tl.where(keys >= tl.load(cuts + (further - 1)), further, reached)
    return reached
