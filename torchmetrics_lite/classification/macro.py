"""The mean of the classes' curves, at every point of each. Classes that have no curve are left out."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

Curve = tuple[Tensor, Tensor, Tensor]


def mean_roc(curves: Sequence[Curve]) -> Curve:
    """The mean true positive rate from (0, 0) to (1, 1), with straight lines between points.

    Of the points at one false positive rate, the first is the foot of the vertical step and the others are its top. So
    the area under the points is the macro AUROC.
    """
    defined = [curve for curve in curves if (curve[0][-1] + curve[1][-1]).isfinite()]
    fpr, tpr, thresholds = (torch.cat(side) for side in zip(*defined or curves, strict=True))
    lacking = [corner for corner in (0, 1) if defined and not ((fpr == corner) & (tpr == corner)).any()]
    for corner in lacking:  # only binned curves can all lack one
        fpr, thresholds = pad(fpr, (0, 1), value=corner), pad(thresholds, (0, 1), value=1 - corner)
    fpr = fpr.sort().values
    places, place, repeats = fpr.unique_consecutive(return_inverse=True, return_counts=True)
    total = places.new_zeros(2, len(places))
    for curve in defined:
        across, up = (pad(pad(side, (1, 0)), (0, 1), value=1) for side in curve[:2])
        total += _feet_and_tops(across, up, places)
    feet, tops = total / len(defined)
    return fpr, tops[place].index_put_((repeats.cumsum(0) - repeats,), feet), thresholds.sort(descending=True).values


def _feet_and_tops(across: Tensor, up: Tensor, places: Tensor) -> Tensor:
    """`[2, places]`: the least and the greatest height of a curve at each place. They differ at a vertical step."""
    first, last = torch.searchsorted(across, places), torch.searchsorted(across, places, right=True) - 1
    between = torch.lerp(up[last], up[first], (places - across[last]) / (across[first] - across[last]))
    return torch.where(first <= last, up[torch.stack([first, last])], between)


def mean_precision_recall(curves: Sequence[Curve], shares: Tensor) -> Curve:
    """The mean precision with which each recall is first reached. So its step-wise area is the macro average precision.

    `shares` are each class's positives among all, which is its precision below the lowest threshold.
    """
    defined = [index for index, share in enumerate(shares.tolist()) if share > 0]
    kept = [curves[index] for index in defined] or curves
    recall, thresholds = (torch.cat([curve[side] for curve in kept]).sort().values for side in (1, 2))
    if defined and recall[-1] < 1:  # binned curves may all stop short
        recall, thresholds = pad(recall, (0, 1), value=1), pad(thresholds, (1, 0))
    places, place = recall.unique_consecutive(return_inverse=True)
    total = torch.zeros_like(places) if defined else torch.full_like(places, math.nan)
    for index in defined:
        precision, own_recall, _ = curves[index]
        total += torch.cat([precision.flip(0), shares[index, None]])[torch.searchsorted(own_recall.flip(0), places)]
    return (total / len(defined))[place].flip(0), recall.flip(0), thresholds
