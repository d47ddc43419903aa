"""Counting each sample's binary decisions in one pass, as sums that numba makes into vectors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.counting.labels import Decision
from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import Constants, array_of
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import MARGIN

_TYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)


def labels_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, constants: Constants
) -> Parts:
    """One pass with no temporary. At any fault this declines."""
    if weight is not None or not target.numel() or preds.dtype not in _TYPES or target.dtype not in _TYPES:
        return NotImplemented
    runs, scored = len(target) * (decision.labels or 1), preds.is_floating_point()
    given, true = (array_of(side.contiguous().view(runs, -1)) for side in (preds, target))
    if given is None or true is None:
        return NotImplemented
    cuts = [decision.threshold, decision.logit, -MARGIN, 1 + MARGIN] if scored else [0, 0, 0, 1]
    options = np.array(cuts, given.dtype), decision.ignore_index is not None, decision.ignore_index or 0
    counts = np.empty((runs, 8), np.int64)
    shares = in_threads(lambda at: _count(given[at], true[at], *options, counts[at]), runs, 1 + 2**18 // true.shape[1])
    bad, outside = map(any, zip(*shares, strict=True))
    if bad or (outside and not scored):
        return NotImplemented
    logits = torch.ones((), dtype=torch.int64, device="cpu") if outside and decision.from_logits is None else None
    return {"counts": torch.from_numpy(counts).view(len(target), -1, 2, 2, 2), "logits": logits}


@jit
def _count(
    given: np.ndarray, true: np.ndarray, cuts: np.ndarray, ignoring: bool, ignored: int, counts: np.ndarray
) -> tuple[bool, bool]:
    """Whether a target is bad or a score NaN, and whether a score is outside the last two `cuts`."""
    first, second, least, most = cuts[0], cuts[1], cuts[2], cuts[3]
    low, high = min(first, second), max(first, second)
    between = 1 if first > second else 2  # the cell of a score that passes one cut only
    bad: Any = False
    outside: Any = False
    for run in range(len(true)):
        scores, labels = given[run], true[run]
        all_counted, all_low, all_high, positives, true_low, true_high = 0, 0, 0, 0, 0, 0
        for at in range(len(labels)):
            score, label = scores[at], labels[at]
            counted = not (ignoring & (label == ignored))
            positive, over_low, over_high = counted & (label == 1), counted & (score > low), counted & (score > high)
            bad |= counted & ((score != score) | ((label != 0) & (label != 1)))
            outside |= counted & ((score < least) | (score > most))
            all_counted += counted
            all_low += over_low
            all_high += over_high
            positives += positive
            true_low += positive & over_low
            true_high += positive & over_high
        sides = (all_counted - positives, all_low - true_low, all_high - true_high), (positives, true_low, true_high)
        for side, (total, above_low, above_high) in enumerate(sides):
            counts[run, 4 * side], counts[run, 4 * side + 3] = total - above_low, above_high
            counts[run, 4 * side + between], counts[run, 4 * side + 3 - between] = above_low - above_high, 0
    return bad, outside
