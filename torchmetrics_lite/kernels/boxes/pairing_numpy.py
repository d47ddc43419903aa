"""Pairing off the few boxes of one batch, where a plain loop costs less than the calls of tensor operations."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import HIGHEST_IOU, Side
from torchmetrics_lite.kernels.boxes.candidates_numpy import box_pairs

_MOST_STEPS = 2**11  # of the loop


def paired_iou(order: Tensor, found: Side, true: Side, threshold: float) -> Tensor:
    no_crowd = torch.from_numpy(np.zeros(true.area.shape, bool))
    pairs = box_pairs(order, found, true, no_crowd, min(threshold, HIGHEST_IOU))
    if pairs is NotImplemented or pairs.turn.numel() > _MOST_STEPS:
        return NotImplemented
    best_first = np.argsort(-pairs.overlap.numpy(), kind="stable")
    result, used = [None] * true.area.numel(), set()
    for detection, box, iou in zip(*(column.numpy()[best_first].tolist() for column in pairs), strict=True):
        if result[box] is None and detection not in used:
            result[box] = iou
            used.add(detection)
    return torch.from_numpy(np.array(result, np.float64))  # None becomes NaN
