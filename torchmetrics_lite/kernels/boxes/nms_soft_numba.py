"""Soft-NMS as the plain loop, over a table from which each box leaves when it is kept or falls too low."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit


def decay(
    columns: Tensor, scores: Tensor, sizes: Tensor, iou_threshold: float, sigma: float, least: float, limit: int
) -> Tensor:
    table = np.vstack([columns.numpy(), scores.numpy(), np.arange(len(scores))])
    result, start = np.full(len(scores), np.nan), 0
    for size in sizes.tolist():
        _decay_group(table[:, start : start + size].copy(), iou_threshold, sigma, least, limit, result)
        start += size
    return torch.from_numpy(result)


@jit
def _decay_group(
    table: np.ndarray, threshold: float, sigma: float, least: float, limit: int, result: np.ndarray
) -> None:
    x1, y1, x2, y2, area, score, index = table[0], table[1], table[2], table[3], table[4], table[5], table[6]
    left, iou = len(score), np.zeros(len(score))
    for _ in range(limit):
        best, place = -1, 0
        while place < left:
            if iou[place] > threshold:
                score[place] *= np.exp(-(iou[place] * iou[place]) / sigma) if sigma else 1 - iou[place]
            if score[place] < least:  # the last box takes its place, and is looked at next
                left -= 1
                iou[place] = iou[left]
                for row in range(len(table)):
                    table[row, place] = table[row, left]
                continue
            if best < 0 or score[place] > score[best] or (score[place] == score[best] and index[place] < index[best]):
                best = place
            place += 1
        if best < 0:
            return
        result[int(index[best])] = score[best]
        bx1, by1, bx2, by2, best_area = x1[best], y1[best], x2[best], y2[best], area[best]
        for other in range(left):  # no branch, which lets the compiler use vectors
            width = max(min(bx2, x2[other]) - max(bx1, x1[other]), 0.0)
            shared = width * max(min(by2, y2[other]) - max(by1, y1[other]), 0.0)
            iou[other] = np.divide(shared, area[other] + best_area - shared)
        score[best], iou[best] = -1.0, 0.0
