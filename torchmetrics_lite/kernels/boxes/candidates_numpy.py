"""The pairs among the few boxes of one batch, where NumPy's calls cost less than those of tensor operations."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs, Side

_MOST_PAIRS = 2**18  # of any detection and any true box
_MOST_RIVALS = 2**14  # of those in one group


def box_pairs(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    rows, crowds = order.numpy(), crowd.numpy()
    if not 0 < len(rows) * len(crowds) <= _MOST_PAIRS:
        return NotImplemented
    boxes, areas, groups = (column.numpy() for column in found)
    true_boxes, true_areas, true_groups = (column.numpy() for column in true)
    truth, turn = np.divmod(np.flatnonzero(true_groups[:, None] == groups[rows]), len(rows))
    if len(turn) > _MOST_RIVALS:
        return NotImplemented
    ours, theirs, area = boxes[rows[turn]], true_boxes[truth], areas[rows[turn]]
    with np.errstate(all="ignore"):
        sides = np.maximum(np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2]), 0)
        shared = sides[:, 0] * sides[:, 1]
        share = shared / np.where(crowds[truth], area, (area + true_areas[truth]) - shared)
    iou = np.where(np.isfinite(share), np.abs(share), 0)
    close = iou >= least
    return Pairs(*(torch.from_numpy(column[close]) for column in (turn, truth, iou)))
