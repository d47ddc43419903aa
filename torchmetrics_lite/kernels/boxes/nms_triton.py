"""Greedy suppression of a whole batch in one launch, with a result of fixed shape and no wait for the device.

One program serves each image. It walks the candidates best first, a block at a time: it tests the block against the
boxes kept so far, settles the block among itself by iterating to the fixed point, and appends the survivors. It stops
at the first score below the threshold or when the result is full, so neither has to be known on the host.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.boxes.nms import survivor_counts

# A fused multiply-add would round the union another way than the other back ends, and move boxes at the threshold.
OPTIONS = {"num_warps": 4, "enable_fp_fusion": False}
BLOCK = 64


def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, score_threshold: float, limit: int
) -> tuple[Tensor, Tensor]:
    images, n, classes = scores.shape
    if 4 * n * classes >= 2**31:  # offsets within an image are 32-bit
        return NotImplemented
    result = torch.full((images, limit), -1, device=scores.device)
    if not result.numel():
        return result, survivor_counts(result, boxes, scores)
    flat = scores.flatten(1) + 0.0  # -0.0 becomes 0.0, which a radix sort would tell apart
    order = flat.argsort(dim=1, descending=True, stable=True).contiguous()
    with torch.cuda.device_of(scores):
        suppress_kernel[(images,)](
            boxes.contiguous(),
            order,
            (flat >= score_threshold).sum(1),
            order if labels is None else labels.contiguous(),
            boxes.new_full((1,), iou_threshold),  # as a tensor, since Triton narrows a Python float to float32
            boxes.new_empty(images, limit, 4),
            torch.empty_like(result),
            result,
            n,
            classes,
            boxes.shape[2],
            limit,
            LABELLED=labels is not None,
            BLOCK=BLOCK,
            **OPTIONS,
        )
    return result, survivor_counts(result, boxes, scores)


@triton.jit
def _load_boxes(pointers, mask):  # type: ignore[no-untyped-def]
    x1, y1 = tl.load(pointers, mask, other=0), tl.load(pointers + 1, mask, other=0)
    return x1, y1, tl.load(pointers + 2, mask, other=0), tl.load(pointers + 3, mask, other=0)


@triton.jit
def _overlap(ax1, ay1, ax2, ay2, bx1, by1, bx2, by2):  # type: ignore[no-untyped-def]
    """The IoU [a, b], rounded as `overlap.overlap` rounds it."""
    width = tl.minimum(ax2[:, None], bx2[None, :]) - tl.maximum(ax1[:, None], bx1[None, :])
    height = tl.minimum(ay2[:, None], by2[None, :]) - tl.maximum(ay1[:, None], by1[None, :])
    shared = tl.maximum(width, 0) * tl.maximum(height, 0)
    union = ((ax2 - ax1) * (ay2 - ay1))[:, None] + ((bx2 - bx1) * (by2 - by1))[None, :] - shared
    union = tl.where(shared > 0, union, 1)
    if shared.dtype == tl.float32:  # noqa: SIM108
        iou = tl.div_rn(shared, union)  # `/` is approximate in float32
    else:
        iou = shared / union
    return iou


@triton.jit(do_not_specialize=["n", "classes", "per_row", "limit"])
def suppress_kernel(  # type: ignore[no-untyped-def]
    boxes,
    order,
    counts,
    labels,
    iou_threshold,
    kept_boxes,
    kept_labels,
    result,
    n,
    classes,
    per_row,
    limit,
    LABELLED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    image = tl.program_id(0).to(tl.int64)
    boxes += image * n * per_row * 4
    order += image * n * classes
    labels += image * n
    kept_boxes += image * limit * 4
    kept_labels += image * limit
    result += image * limit
    count, threshold = tl.load(counts + image).to(tl.int32), tl.load(iou_threshold)
    lanes = tl.arange(0, BLOCK)
    start, found = count * 0, count * 0
    while (start < count) & (found < limit):
        alive = start + lanes < count
        candidate = tl.load(order + start + lanes, alive, other=0)
        row = candidate // classes
        if LABELLED:  # noqa: SIM108
            label = tl.load(labels + row, alive, other=0)
        else:
            label = candidate % classes
        x1, y1, x2, y2 = _load_boxes(boxes + 4 * tl.where(per_row == 1, row, candidate), alive)

        tested = count * 0
        while tested < found:
            real = tested + lanes < found
            kx1, ky1, kx2, ky2 = _load_boxes(kept_boxes + 4 * (tested + lanes), real)
            rivals = tl.load(kept_labels + tested + lanes, real, other=0)[:, None] == label[None, :]
            struck = rivals & (_overlap(kx1, ky1, kx2, ky2, x1, y1, x2, y2) > threshold)
            alive = alive & (tl.max(struck.to(tl.int32), 0) == 0)
            tested += BLOCK

        strikes = (lanes[:, None] < lanes[None, :]) & (label[:, None] == label[None, :])
        strikes = strikes & (_overlap(x1, y1, x2, y2, x1, y1, x2, y2) > threshold)
        kept, changes = alive, count * 0 + 1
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
        found += tl.sum(kept.to(tl.int32), 0)
        start += BLOCK
