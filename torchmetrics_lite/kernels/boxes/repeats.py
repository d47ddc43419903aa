"""The area under the precision-recall curves of matched detections, if each image is repeated some number of times."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.curves import at_recalls, hit_precisions
from torchmetrics_lite.kernels.boxes.order import spread
from torchmetrics_lite.kernels.dispatch import kernel, loops


@kernel(cpu=loops.repeated_areas)
def repeated_areas(
    copies: Tensor,
    images: Tensor,
    ties: Tensor,
    counted: Tensor,
    class_starts: Tensor,
    positions: Tensor,
    wins: Tensor,
    ignored: Tensor,
    positives: Tensor,
    recalls: Tensor,
) -> Tensor:
    """[ranges, thresholds, classes, resamples]: the mean precision at the `recalls` or, with none, at all points.

    Each resample has so many `copies` [resamples, images] of each image, and so many `positives` [ranges, classes,
    resamples] to find. The ranked detections are cut at `ties` [runs + 1] into runs of one class, score and image, and
    `images` [runs] has each one's. A run is repeated as a whole, since one copy of an image ranks before the next. The
    other arguments are those of `hit_precisions`.
    """
    shape = *wins.shape[1:], len(class_starts) - 1
    first_pairs = torch.searchsorted(positions, torch.arange(counted.shape[1] + 1, device=positions.device))
    areas = recalls.new_zeros(*shape, len(copies))
    for resample, (counts, total) in enumerate(zip(copies, positives.unbind(2), strict=True)):
        runs = torch.repeat_interleave(counts[images])
        _, rows = spread(ties[runs], ties.diff()[runs])
        places, pairs = spread(first_pairs[rows], first_pairs.diff()[rows])
        labels = torch.searchsorted(class_starts, rows, right=True) - 1
        starts = torch.searchsorted(labels, torch.arange(len(class_starts), device=rows.device))
        bounds, _, precision = hit_precisions(counted[:, rows], starts, places, wins[pairs], ignored[:, pairs])
        if len(recalls):
            area = at_recalls(precision, bounds[:-1].view(shape), bounds.diff().view(shape), total, recalls).mean(-1)
        else:
            sums = precision.new_zeros(len(bounds) - 1).index_add_(0, torch.repeat_interleave(bounds.diff()), precision)
            area = sums.view(shape) / total.clamp_min(1)[:, None]
        areas[..., resample] = area
    return areas
