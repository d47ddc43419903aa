"""Matching the few pairs of one batch, where a plain loop costs less than the calls of tensor operations."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs

_MOST_STEPS = 2**11  # of the loop


def match_pairs(
    order: Tensor,
    groups: Tensor,
    pairs: Pairs,
    reusable: Tensor,
    ignored: Tensor,
    thresholds: Tensor,
    nearest_only: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sets of thresholds are the bits of an integer."""
    floors, (turn, truth, overlap) = thresholds.numpy(), (column.numpy() for column in pairs)
    if len(floors) > 62 or len(turn) * len(ignored) > _MOST_STEPS or len(reusable) > 8 * _MOST_STEPS:
        return NotImplemented
    if nearest_only:
        by_turn = np.lexsort((-overlap, turn))
        nearest = by_turn[np.unique(turn[by_turn], return_index=True)[1]]
        truth, turn, overlap = truth[nearest], turn[nearest], overlap[nearest]
    stays_free = reusable.tolist()
    reached = ((1 << floors.searchsorted(overlap, "right")) - 1).tolist()
    won = np.zeros((len(turn), len(ignored)), np.int64)
    turns, boxes = turn.tolist(), truth.tolist()
    for area, last_resort in enumerate(ignored.numpy()):
        taken = [0] * len(stays_free)
        for _, own in groupby(np.lexsort((-truth, -overlap, last_resort[truth], turn)).tolist(), turns.__getitem__):
            matched = 0
            for pair in own:
                won[pair, area] = bits = reached[pair] & ~matched & ~taken[boxes[pair]]
                matched |= bits
                taken[boxes[pair]] |= 0 if stays_free[boxes[pair]] else bits
    kept = won.any(1)
    wins = (won[kept, :, None] >> np.arange(len(floors))) & 1 == 1
    return torch.from_numpy(order.numpy()[turn[kept]]), torch.from_numpy(truth[kept]), torch.from_numpy(wins)
