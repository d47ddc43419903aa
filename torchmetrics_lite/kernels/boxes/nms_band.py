"""Greedy suppression of a few thousand candidates, in a few dozen launches and two waits.

Sorted by class and then best first, a candidate can only be struck by the few just before it. So one band of overlaps,
as wide as the largest class, holds every pair that matters, and no other shape depends on a value.
"""

import math

import torch
from torch import Tensor

_STEPS = 8  # between two tests for the end, each of which is a wait


def suppress_in_band(
    boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, score_threshold: float, limit: int
) -> Tensor | None:
    """The first result of `suppress`; None if the band would be too large."""
    images, n, classes = scores.shape
    count = n * classes
    # Beyond these the band costs a CPU more than rounds do, and an accelerator too much memory.
    most_candidates, most_pairs = (2**12, min(2**20, 2**9 * images * count)) if scores.is_cpu else (2**17, 2**24)
    if not 0 < limit <= count or not 0 < images * count <= most_candidates:
        return None
    if labels is None and images * count * n > most_pairs:
        return None
    # Adding zero makes 0.0 of -0.0, which a radix sort would tell apart.
    ranked, ranking = (scores.flatten(1) + 0.0).sort(descending=True, stable=True)
    groups = ranking % classes if labels is None else labels.gather(1, ranking // classes if classes > 1 else ranking)
    groups, by_group = groups.sort(stable=True)
    group_start, positions = torch.searchsorted(groups, groups), torch.arange(-count, count, device=scores.device)
    width = max(n - 1 if labels is None else int((positions[count:] - group_start).max()), 1)
    if images * count * width > most_pairs:
        return None

    order = torch.nn.functional.pad(ranking.gather(1, by_group), (width, 0))
    rows = order // classes if boxes.shape[2] < classes else order
    corners = boxes.flatten(1, 2).movedim(2, 0).gather(2, rows.expand(4, -1, -1))
    strikes = _band_overlap(corners, width) > iou_threshold
    strikes &= _before(positions[count - width :], width) >= group_start[:, None]

    struck = torch.empty_like(ranking, dtype=torch.uint8).scatter_(1, by_group, _settle(strikes))
    if score_threshold > -math.inf:  # those below it are the last of their class, and have struck only each other
        struck |= ranked < score_threshold
    struck, survivors_first = struck.sort(stable=True)
    return ranking.gather(1, survivors_first[:, :limit]).masked_fill_(struck[:, :limit].view(torch.bool), -1)


def _before(padded: Tensor, width: int) -> Tensor:
    """A view `[..., width, count]` of the values before each one, which has `width` of padding ahead of the first."""
    return padded.unfold(-1, padded.shape[-1] - width, 1)[..., :width, :]


def _band_overlap(corners: Tensor, width: int) -> Tensor:
    """The IoU `[images, width, count]` of padded `corners` `[4, images, width + count]`, rounded as `overlap` does."""
    low, high = corners[:2], corners[2:]
    sides = high - low
    area = (sides[0] * sides[1]).clamp_min_(torch.finfo(corners.dtype).tiny)
    common = torch.minimum(_before(high, width), high[..., None, width:])
    common.sub_(torch.maximum(_before(low, width), low[..., None, width:])).clamp_min_(0)
    shared = common[0].mul_(common[1])
    return shared.div_(torch.add(_before(area, width), area[..., None, width:], out=common[1]).sub_(shared))


def _settle(strikes: Tensor) -> Tensor:
    """Which candidates are struck, as the fixed point of "struck if an earlier one that is not overlaps it".

    The first k of a class are right after k steps, so the fixed point is reached and is the greedy result. The steps
    needed are the length of the longest chain of overlaps, which is seldom more than a few.
    """
    images, width, count = strikes.shape
    before, after = strikes.new_zeros(2, images, width + count, dtype=torch.uint8)
    while True:
        for _ in range(_STEPS):
            before, after = after, before
            by_survivors = strikes > _before(before.view(torch.bool), width)
            torch.amax(by_survivors.view(torch.uint8), 1, out=after[:, width:])
        if torch.equal(before, after):
            return after[:, width:]
