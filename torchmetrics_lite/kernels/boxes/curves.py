"""Precision-recall curves of matched detections, kept only at their true positives."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops


@kernel(cpu=loops.hit_precisions)
def hit_precisions(
    counted: Tensor, class_starts: Tensor, positions: Tensor, wins: Tensor, ignored: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One curve for each area range, threshold and class, in that order, end to end.

    Recall rises only at a true positive and precision only falls between two, so the rest of a curve adds nothing.
    Detections are ranked by class and then best first, each class from its `class_starts` [classes + 1] on. One that
    matches nothing is a false positive where it is `counted` [ranges, detections]. The pair with a detection at
    `positions` [pairs], which rise, matches where it `wins` [pairs, ranges, thresholds], and is then a true positive
    unless its true box is `ignored` [ranges, pairs].

    Returns the start of each curve [curves + 1], and for each true positive its pair and the best precision from it on.
    """
    pairs, ranges, thresholds = wins.shape
    device = wins.device
    first_pairs = torch.searchsorted(positions, class_starts)
    label = torch.repeat_interleave(first_pairs.diff())
    by_setting = wins.flatten(1).T.contiguous().view(ranges, thresholds, pairs)
    origins = (torch.arange(thresholds, device=device)[:, None] * pairs + first_pairs[:-1]).flatten()
    lengths, hits, precisions = [], [], []
    for won, counts, skipped in zip(by_setting, counted, ignored, strict=True):
        seen = _running(counts)
        seen = seen.index_select(0, positions + 1) - seen.index_select(0, class_starts).index_select(0, label)
        matched = _running((won & counts.index_select(0, positions)).flatten())
        hit = (won & ~skipped).flatten().nonzero()[:, 0]
        starts = torch.searchsorted(hit, origins)
        length = starts.diff(append=starts.new_tensor([len(hit)]))
        curve = torch.repeat_interleave(length)
        pair = hit - (origins - first_pairs[:-1].repeat(thresholds)).index_select(0, curve)
        right = torch.arange(1, len(hit) + 1, device=device).sub_(starts.index_select(0, curve))
        wrong = seen.index_select(0, pair) - matched.index_select(0, hit + 1)
        wrong += matched.index_select(0, origins).index_select(0, curve)
        precision = right.double().div_(right + wrong)
        lengths.append(length)
        hits.append(pair)
        precisions.append(_best_from_here(precision, curve, len(origins)))
    return _running(torch.cat(lengths)).long(), torch.cat(hits), torch.cat(precisions)


@kernel(cpu=loops.at_recalls)
def at_recalls(values: Tensor, starts: Tensor, lengths: Tensor, positives: Tensor, recalls: Tensor) -> Tensor:
    """[ranges, thresholds, classes, recalls]: of the `values` of a curve's true positives, that at each recall, or 0.

    The curves have `starts` and `lengths` [ranges, thresholds, classes], and `positives` [ranges, classes] to find.
    """
    total = positives.clamp_min(1).double()[:, None, :, None]
    needed = (recalls * total).ceil_()  # then the least k whose rounded k / total reaches the recall, exactly
    needed -= ((needed - 1) / total >= recalls).double()
    needed += (needed / total < recalls).double()
    place, padded = (needed.long() - 1).clamp_min_(0), torch.cat([values, values.new_zeros(1)])
    index = (starts[..., None] + place).masked_fill_(place >= lengths[..., None], len(values))
    return padded.index_select(0, index.flatten()).view_as(index)


@kernel(cpu=loops.hits_among)
def hits_among(chosen: Tensor, pairs: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    """For each curve, how many of the `pairs` of its true positives are `chosen` [pairs]."""
    running = _running(chosen.index_select(0, pairs))
    return (running[starts + lengths] - running[starts]).long()


def _running(counts: Tensor) -> Tensor:
    """The sums of the first 0, 1, ... n of n counts."""
    sums = counts.new_zeros(len(counts) + 1, dtype=torch.int32 if counts.dtype == torch.bool else torch.int64)
    sums[1:] = counts
    return sums.cumsum_(0)


def _best_from_here(precision: Tensor, curve: Tensor, curves: int) -> Tensor:
    """The greatest value from each place to the end of its curve.

    One running maximum serves all curves, over integers with the curve in the high bits and the precision in the rest.
    Those only choose the place: with a million curves, they still tell apart values that differ by 3e-13.
    """
    scale = 2 ** (62 - curves.bit_length())
    keys = (precision * scale).long().sub_(curve, alpha=scale)
    return precision.flip(0).index_select(0, keys.flip(0).cummax(0).indices).flip(0)
