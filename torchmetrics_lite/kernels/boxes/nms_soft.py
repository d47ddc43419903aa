"""Soft-NMS of one image. Each choice depends on the scores that the last one left, so it runs on the host."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.arithmetic import quiet


@kernel(cpu=loops.decay)
@quiet
def decay(
    columns: Tensor, scores: Tensor, sizes: Tensor, iou_threshold: float, sigma: float, least: float, limit: int
) -> Tensor:
    """The score [n] that each box has when it is kept, and NaN for the others.

    `columns` [5, n] (see `as_columns`) and `scores` [n] are float64 on the CPU, in groups of `sizes` that do not
    interact. Each group keeps `limit` boxes at most, and none that has fallen below `least`. A `sigma` of 0 stands for
    the linear decay. Ties go to the earlier box.
    """
    result = np.full(len(scores), np.nan)
    table = np.vstack([columns.numpy(), scores.numpy(), np.arange(len(scores))])
    for group in np.split(table, sizes.cumsum(0)[:-1].numpy(), axis=1):
        for step in range(min(limit, group.shape[1])):
            if step % 32 == 0:  # boxes that are done with are cleared out now and then
                group = group.compress(group[5] >= least, axis=1)
                low, high, (area, score, index) = group[:2], group[2:4], group[4:]
            if not len(score) or score[best := score.argmax()] < least:
                break
            result[int(index[best])] = score[best]
            sides = np.minimum(high, high[:, best, None]) - np.maximum(low, low[:, best, None])
            np.maximum(sides, 0, out=sides)
            shared = sides[0] * sides[1]
            iou = shared / (area + area[best] - shared)
            near = ((iou > iou_threshold) & (score > 0)).nonzero()[0]
            score[near] *= np.exp(-np.square(iou[near]) / sigma) if sigma else 1 - iou[near]
            score[best] = -1
    return torch.from_numpy(result)
