# mypy: allow-untyped-defs, allow-incomplete-defs
"""Greedy suppression of a whole batch in one launch after the sort, with a result of fixed shape and no wait.

One program serves each image. It walks the candidates best first, a block at a time: it tests the block against the
boxes kept so far, settles the block among itself by iterating to the fixed point, and appends the survivors. It stops
at the first score below the threshold or when the result is full, so neither has to be known on the host.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.trials import awkward

_BLOCK, _WARPS = 32, 16  # each thread has two of a block's pairs; with more, ptxas spills registers


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, score_threshold: float, limit: int
) -> tuple[Tensor, Tensor]:
    images, n, classes = scores.shape
    if not scores.numel() or not limit:
        return NotImplemented
    flat = scores.flatten(1) + 0.0  # -0.0 becomes 0.0, which a radix sort would tell apart
    ranked, order = (part.contiguous() for part in flat.sort(dim=1, descending=True, stable=True))
    result, counts = order.new_empty(images, limit), order.new_empty(images)
    _suppress[(images,)](
        boxes,
        *boxes.stride(),
        ranked,
        order,
        order if labels is None else labels.contiguous(),
        boxes.new_empty(images, limit, 4, dtype=torch.promote_types(boxes.dtype, torch.float32)),
        torch.empty_like(result),
        result,
        counts,
        n,
        classes,
        boxes.shape[2],
        limit,
        int(labels is not None),
        float(iou_threshold),
        float(score_threshold),
        BLOCK=_BLOCK,
        num_warps=_WARPS,
        enable_fp_fusion=False,  # a fused multiply-add would round the union another way, and move boxes
    )
    return result, counts


def suppress_trials(boxes: Tensor, scores: Tensor, labels: Tensor | None, *_: Any) -> Iterator[tuple[Any, ...]]:
    corners = awkward(boxes, (2, 70, 1, 2), [tenths / 10 for tenths in range(12)])  # IoUs fall at the threshold
    ends = corners + awkward(boxes, corners.shape, (0, 0.1, 0.2, 0.3, 0.6))
    boxes = torch.cat([corners.double(), ends.double()], 3).to(boxes.dtype)  # autocast may refuse 16 bits
    scores = awkward(scores, (2, 70, 2), (-1, -0.0, 0.0, 0.3, 0.7, 0.7, math.inf))
    yield boxes, scores, awkward(labels, (2, 70), (-3, 0, 2**40)), 0.5, 0.0, 130
    yield awkward(boxes, (5, 3, 1, 4), (0, 1), (math.inf,)), awkward(scores, (5, 3, 1), (0,)), None, 0.5, 0.5, 2


@triton.jit
def _corners(first, step, mask, dtype):
    x1, y1 = tl.load(first, mask, other=0).to(dtype), tl.load(first + step, mask, other=0).to(dtype)
    x2, y2 = tl.load(first + 2 * step, mask, other=0).to(dtype), tl.load(first + 3 * step, mask, other=0).to(dtype)
    return x1, y1, x2, y2


@triton.jit
def _overlap(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2):
    """The IoU [a, b], rounded as `overlap.overlap` rounds it."""
    width = tl.minimum(ax2[:, None], bx2[None, :]) - tl.maximum(ax1[:, None], bx1[None, :])
    height = tl.minimum(ay2[:, None], by2[None, :]) - tl.maximum(ay1[:, None], by1[None, :])
    shared = tl.maximum(width, 0) * tl.maximum(height, 0)
    tiny = tl.full((), 2.0**-126 if shared.dtype == tl.float32 else 2.0**-1022, shared.dtype)
    area_a, area_b = tl.maximum((ax2 - ax1) * (ay2 - ay1), tiny), tl.maximum((bx2 - bx1) * (by2 - by1), tiny)
    union = area_a[:, None] + area_b[None, :] - shared
    return tl.div_rn(shared, union) if shared.dtype == tl.float32 else shared / union  # `/` approximates float32


@triton.jit
def _any_not_finite(boxes, box_step, class_step, corner_step, count, per_row, dtype):
    lanes = tl.arange(0, 256)
    bad = lanes < 0
    for start in range(0, count, 256):
        box = start + lanes.to(tl.int64)
        first = boxes + box // per_row * box_step + box % per_row * class_step
        x1, y1, x2, y2 = _corners(first, corner_step, box < count, dtype)
        bad |= ~((x1.abs() < math.inf) & (y1.abs() < math.inf) & (x2.abs() < math.inf) & (y2.abs() < math.inf))
    return tl.max(bad.to(tl.int32)) > 0


# No argument is specialised, so there is one kernel for each pair of types.
@triton.jit(do_not_specialize=range(19))
def _suppress(
    boxes,
    image_step: tl.int64,
    box_step: tl.int64,
    class_step: tl.int64,
    corner_step: tl.int64,
    ranked,
    order,
    labels,
    kept_boxes,
    kept_labels,
    result,
    counts,
    n: tl.int64,
    classes: tl.int64,
    per_row: tl.int64,
    limit: tl.int64,
    labelled: tl.int32,
    iou_threshold: tl.float64,
    score_threshold: tl.float64,
    BLOCK: tl.constexpr,
):
    image, candidates = tl.program_id(0).to(tl.int64), n * classes
    boxes += image * image_step
    ranked += image * candidates
    order += image * candidates
    labels += image * n
    kept_boxes += image * limit * 4
    kept_labels += image * limit
    result += image * limit
    real: tl.constexpr = kept_boxes.dtype.element_ty
    threshold = iou_threshold.to(real)
    least = score_threshold if ranked.dtype.element_ty == tl.float64 else score_threshold.to(tl.float32)
    lanes = tl.arange(0, BLOCK)
    start, found, end = image * 0, image * 0, candidates
    while (start < end) & (found < limit):
        alive = start + lanes < candidates
        score = tl.load(ranked + start + lanes, alive, other=0).to(least.dtype)
        end = tl.where(tl.max((alive & (score < least)).to(tl.int32)) > 0, start, end)
        alive &= score >= least
        candidate = tl.load(order + start + lanes, alive, other=0)
        row, column = candidate // classes, candidate % classes
        label = tl.where(labelled != 0, tl.load(labels + row, alive & (labelled != 0), other=0), column)
        first = boxes + row * box_step + tl.where(per_row == 1, 0, column) * class_step
        x1, y1, x2, y2 = _corners(first, corner_step, alive, real)

        for tested in range(0, found, BLOCK):
            held = tested + lanes < found
            kx1, ky1, kx2, ky2 = _corners(kept_boxes + 4 * (tested + lanes).to(tl.int64), 1, held, real)
            rivals = held[:, None] & (tl.load(kept_labels + tested + lanes, held, other=0)[:, None] == label[None, :])
            struck = rivals & (_overlap(kx1, ky1, kx2, ky2, x1, y1, x2, y2) > threshold)
            alive &= tl.max(struck.to(tl.int32), 0) == 0

        strikes = (lanes[:, None] < lanes[None, :]) & (label[:, None] == label[None, :])
        strikes &= _overlap(x1, y1, x2, y2, x1, y1, x2, y2) > threshold
        kept, changes = alive, tl.full((), 1, tl.int32)
        while changes > 0:
            update = alive & (tl.max((strikes & kept[:, None]).to(tl.int32), 0) == 0)
            changes = tl.sum((update != kept).to(tl.int32), 0)
            kept = update

        slot = found + tl.cumsum(kept.to(tl.int32), 0) - 1
        wanted = kept & (slot < limit)
        tl.store(result + slot, candidate, wanted)
        tl.store(kept_labels + slot, label, wanted)
        tl.store(kept_boxes + 4 * slot, x1, wanted)
        tl.store(kept_boxes + 4 * slot + 1, y1, wanted)
        tl.store(kept_boxes + 4 * slot + 2, x2, wanted)
        tl.store(kept_boxes + 4 * slot + 3, y2, wanted)
        tl.debug_barrier()  # other threads read these stores in the next round
        found += tl.sum(wanted.to(tl.int32), 0)
        start += BLOCK

    for unused in range(found, limit, 512):
        spare = unused + tl.arange(0, 512)
        tl.store(result + spare, -1, spare < limit)
    # A sort puts NaN first or, if it goes by the bits and the sign is set, last.
    best, worst = tl.load(ranked).to(least.dtype), tl.load(ranked + candidates - 1).to(least.dtype)
    bad = _any_not_finite(boxes, box_step, class_step, corner_step, n * per_row, per_row, real)
    tl.store(counts + image, tl.where(bad | (best != best) | (worst != worst), -1, found))
