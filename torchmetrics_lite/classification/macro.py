"""The mean of the classes' curves, at every point of each. Classes that have no curve are left out."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchmetrics_lite.kernels.curves.heights import feet_and_tops
from torchmetrics_lite.kernels.curves.sorting import ascending, rank_in

Curve = tuple[Tensor, Tensor, Tensor]


def mean_roc(curves: Sequence[Curve]) -> Curve:
    """The mean true positive rate from (0, 0) to (1, 1), with straight lines between points.

    Of the points at one false positive rate, the first is the foot of the vertical step and the others are its top. So
    the area under the points is the macro AUROC.
    """
    defined = [curve for curve in curves if math.isfinite(curve[0][-1] + curve[1][-1])]
    fpr, tpr, thresholds = (torch.cat(side) for side in zip(*defined or curves, strict=True))
    lacking = [corner for corner in (0, 1) if defined and not ((fpr == corner) & (tpr == corner)).any()]
    for corner in lacking:  # only binned curves can all lack one
        fpr, thresholds = pad(fpr, (0, 1), value=corner), pad(thresholds, (0, 1), value=1 - corner)
    fpr = ascending(fpr)
    places, place, repeats = fpr.unique_consecutive(return_inverse=True, return_counts=True)
    total = places.new_zeros(2, len(places))
    for across, up, _ in defined:
        total += feet_and_tops(across, up, places)
    feet, tops = total / len(defined)
    return fpr, tops[place].index_put_((repeats.cumsum(0) - repeats,), feet), ascending(thresholds).flip(0)


def mean_precision_recall(curves: Sequence[Curve], shares: Tensor) -> Curve:
    """The mean precision with which each recall is first reached. So its step-wise area is the macro average precision.

    `shares` are each class's positives among all, which is its precision below the lowest threshold.
    """
    defined = [index for index, share in enumerate(shares.tolist()) if share > 0]
    kept = [curves[index] for index in defined] or curves
    recall, thresholds = (ascending(torch.cat([curve[side] for curve in kept])) for side in (1, 2))
    if defined and recall[-1] < 1:  # binned curves may all stop short
        recall, thresholds = pad(recall, (0, 1), value=1), pad(thresholds, (1, 0))
    places, place = recall.unique_consecutive(return_inverse=True)
    total = torch.zeros_like(places) if defined else torch.full_like(places, math.nan)
    for index in defined:
        precision, own_recall, _ = curves[index]
        total += torch.cat([precision.flip(0), shares[index, None]])[rank_in(own_recall.flip(0), places)[0]]
    return (total / len(defined))[place].flip(0), recall.flip(0), thresholds
