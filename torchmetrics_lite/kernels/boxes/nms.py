"""Greedy non-maximum suppression of every image and class at once."""

import math

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.nms_band import suppress_in_band
from torchmetrics_lite.kernels.boxes.order import best_first, places_in_runs, regroup, runs, spread
from torchmetrics_lite.kernels.boxes.overlap import as_columns, overlap, tile_size
from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.screening import comparable


@kernel(cpu=loops.suppress, triton=True)
def suppress(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, score_threshold: float, limit: int
) -> tuple[Tensor, Tensor]:
    """The best `limit` survivors of each image, as [images, limit] indices into `scores[image].flatten()`, then -1;
    and their number [images]. That is -1 for an image with a NaN score or a box that is not finite.

    `scores` is [images, n, classes], and `boxes` [images, n, classes or 1, 4]. Floats of 16 bits count as float32.
    A candidate competes with those of its column of `scores` or, given int64 `labels` [images, n], of its label.
    Each threshold is rounded to the type of what it is compared with.
    """
    boxes, scores = comparable(boxes), comparable(scores)
    if (result := suppress_in_band(boxes, scores, labels, iou_threshold, score_threshold, limit)) is not None:
        return result, survivor_counts(result, boxes, scores)
    flat = scores.flatten(1)
    if (cuts := first_cuts(flat, score_threshold, limit)) is not None:
        result = _suppress_among(flat >= cuts[:, None], boxes, scores, labels, iou_threshold, limit)
        if ((result[:, -1] >= 0) | (cuts <= score_threshold)).all():
            return result, survivor_counts(result, boxes, scores)
    result = _suppress_among(flat >= score_threshold, boxes, scores, labels, iou_threshold, limit)
    return result, survivor_counts(result, boxes, scores)


def first_cuts(scores: Tensor, score_threshold: float, limit: int) -> Tensor | None:
    """For each row of `scores`, a threshold to try first: about 20 times `limit` reach it. None if rows are too short.

    Worse candidates never change the fate of better ones, so any cut that still leaves `limit` survivors gives the
    exact result. That is why a sample is enough to choose it.
    """
    stride = 61  # a prime, so that the sample meets all of almost any number of classes
    rank = 20 * limit // stride + 4
    if not limit or scores.shape[1] < 4 * stride * rank:
        return None
    return scores[:, ::stride].topk(rank).values[:, -1].clamp_min(score_threshold)


def _suppress_among(
    passing: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, limit: int
) -> Tensor:
    images, n, classes = scores.shape
    result = torch.full((images, limit), -1, device=scores.device)
    candidates = passing.flatten().nonzero()[:, 0]
    if not len(candidates) or not limit:
        return result
    rows = candidates // classes if classes > 1 else candidates
    image = rows // n
    if labels is None:
        label, kinds = candidates - rows * classes, classes
    else:
        label, kinds = dense_labels(labels.flatten().index_select(0, rows))
    groups = label.add(image, alpha=kinds)

    ranking = best_first(scores.flatten().index_select(0, candidates))
    order = regroup(ranking, groups, images * kinds)
    corners = boxes.reshape(-1, 4).index_select(0, (rows if boxes.shape[2] == 1 else candidates).index_select(0, order))
    survivors = _survivors(as_columns(corners), groups.index_select(0, order), iou_threshold, limit)

    kept = torch.zeros_like(order, dtype=torch.bool).index_fill_(0, order.index_select(0, survivors), True)
    best = regroup(ranking.masked_select(kept.index_select(0, ranking)), image, images)
    image, best = image.index_select(0, best), candidates.index_select(0, best)
    place = places_in_runs(image)
    wanted = place < limit
    slots = place.add_(image, alpha=limit).masked_select(wanted)
    result.view(-1).scatter_(0, slots, best.sub_(image, alpha=n * classes).masked_select(wanted))
    return result


def survivor_counts(result: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
    """The second result of `suppress`, from its first."""
    counts = (result >= 0).sum(1)
    if not scores.numel():
        return counts
    nan_if_bad = (boxes * 0).sum((1, 2, 3)) + scores.amax((1, 2))
    return counts.masked_fill_(nan_if_bad.isnan(), -1)


def dense_labels(labels: Tensor) -> tuple[Tensor, int]:
    """Renumber some labels into [0, count), where count is no more than their number, and return them and count."""
    low, high = torch.stack(labels.aminmax()).tolist()
    if high - low < labels.numel():
        return labels - low, high - low + 1
    distinct, dense = labels.unique(return_inverse=True)
    return dense, len(distinct)


def _survivors(columns: Tensor, groups: Tensor, threshold: float, limit: int) -> Tensor:
    """The indices of at least the first `limit` survivors of each group. Boxes come by group, and best first.

    In each round the best few undecided boxes of every group, its heads, are settled among themselves, since nothing
    later can change their fate. The heads that survive then thin out the rest of their group. Boxes are laid out as
    [place in a strip, strip], where a strip is a few neighbours of one group, so that one operation serves all groups.
    """
    budget = tile_size(columns)
    undecided = torch.arange(len(groups), device=groups.device)
    groups, starts, sizes = runs(groups)
    room = torch.full_like(sizes, limit)
    survivors = []
    while len(undecided):
        width = max(min(math.isqrt(budget // len(sizes)), math.isqrt(budget) // 4, int(sizes.max())), 2)
        present = groups.index_select(0, starts)
        heads, real, head_columns = _strips(columns, undecided, starts, starts + sizes, width)
        kept = _settle(head_columns, real, threshold)
        survivors.append(heads.masked_select(kept))
        room.scatter_add_(0, present, -kept.sum(0))

        strips = (sizes - 1) // width * (room.index_select(0, present) > 0)
        owner, offsets = spread(starts + width, strips, width)
        if not len(owner):
            break
        rest, real, rest_columns = _strips(columns, undecided, offsets, (starts + sizes)[owner], width)
        head_columns[:4].mul_(kept)  # a head that fell becomes a point, which overlaps nothing
        step = max(budget // width**2, 1)
        struck = [
            overlap(head_columns.index_select(2, some)[:, :, None], others[:, None]).gt_(threshold).amax(0)
            for some, others in zip(owner.split(step), rest_columns.split(step, dim=2), strict=True)
        ]
        left = (real & (torch.cat(struck, dim=1) == 0)).T.flatten().nonzero()[:, 0]
        undecided = rest.T.flatten().index_select(0, left)
        groups = present.index_select(0, owner).index_select(0, left // width)
        _, starts, sizes = runs(groups)
    return torch.cat(survivors)


def _strips(columns: Tensor, rows: Tensor, starts: Tensor, ends: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """`width` of `rows` from each start on, as [width, strips]; which of them lie before the end; and their columns."""
    slots = starts + torch.arange(width, device=starts.device)[:, None]
    real = slots < ends
    chosen = rows.index_select(0, slots.clamp_max_(len(rows) - 1).flatten())
    return chosen.view_as(real), real, columns.gather(1, chosen.expand(5, -1)).view(5, *real.shape)


def _settle(columns: Tensor, real: Tensor, threshold: float) -> Tensor:
    """Greedy suppression within each strip, as the fixed point of "kept unless an earlier kept box overlaps it".

    The first k places are right after k steps, so the fixed point is reached and is the greedy result. The steps
    needed are the length of the longest chain of overlaps, which is seldom more than a few.
    """
    width = len(real)
    earlier = columns.new_ones(width, width).triu_(1)[:, :, None]
    strikes = overlap(columns[:, :, None], columns[:, None]).gt_(threshold).mul_(earlier)
    kept = columns.new_ones(real.shape)  # padding comes last, where it strikes only padding
    while True:
        for _ in range(1 if columns.is_cpu else 4):  # on an accelerator, each test for the end is a wait
            before, kept = kept, (strikes * kept[:, None]).amax(0).eq_(0)
        if torch.equal(before, kept):
            return real & kept.bool()
