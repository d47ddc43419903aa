"""The mean of the classes' curves, at every point of each. Classes that have no curve are left out."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchmetrics_lite.tensors.arithmetic import divide

Curve = tuple[Tensor, Tensor, Tensor]


def mean_roc(curves: Sequence[Curve]) -> Curve:
    """The mean true positive rate, each curve taken as straight between its points and at the top of a step."""
    defined = [curve for curve in curves if (curve[0][-1] + curve[1][-1]).isfinite()]
    fpr, thresholds = (torch.cat([curve[side] for curve in defined or curves]).sort().values for side in (0, 2))
    places, place = fpr.unique_consecutive(return_inverse=True)
    total = torch.zeros_like(places)
    for curve in defined:
        across, up = (torch.cat([side.new_zeros(1), side, side.new_ones(2)]) for side in curve[:2])
        last = torch.searchsorted(across[:-1], places, right=True) - 1
        total += up[last] + divide(places - across[last], across.diff()[last], 0) * up.diff()[last]
    return fpr, (total / len(defined))[place], thresholds.flip(0)


def mean_precision_recall(curves: Sequence[Curve], shares: Tensor) -> Curve:
    """The mean precision with which each recall is first reached. So its step-wise area is the macro average precision.

    `shares` are each class's positives among all, which is its precision below the lowest threshold.
    """
    defined = [index for index, share in enumerate(shares.tolist()) if share > 0]
    kept = [curves[index] for index in defined] or curves
    recall, thresholds = (torch.cat([curve[side] for curve in kept]).sort().values for side in (1, 2))
    places, place = recall.unique_consecutive(return_inverse=True)
    total = torch.zeros_like(places) if defined else torch.full_like(places, math.nan)
    for index in defined:
        precision, own_recall, _ = curves[index]
        total += torch.cat([precision.flip(0), shares[index, None]])[torch.searchsorted(own_recall.flip(0), places)]
    return (total / len(defined))[place].flip(0), recall.flip(0), thresholds
