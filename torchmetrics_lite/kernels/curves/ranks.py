"""Correlating the ranks of two lists."""

import math

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.devices import widen


@kernel(cpu=loops.rank_products)
def rank_products(preds: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """`[3, rows]`: the weighted sums of either side's squared ranks and of their products, with ranks centred on 0.

    The inputs are floats `[rows, samples]`. A sample whose prediction is NaN is left out. No shape depends on a value.
    """
    counted = preds == preds
    weight = widen(counted) if weight is None else weight.where(counted, 0)
    first, second = (_centred_ranks(side, weight) for side in (preds, target))
    return (torch.stack([first.square(), second.square(), first * second]) * weight).sum(-1)


def _centred_ranks(values: Tensor, weight: Tensor) -> Tensor:
    """The weight below each value less that above it, which is twice its mean rank's distance from the middle."""
    keys, order = values.nan_to_num(0, math.inf, -math.inf).contiguous().sort()
    before = torch.nn.functional.pad(weight.gather(-1, order).cumsum(-1), (1, 0))
    below, up_to = (before.gather(-1, torch.searchsorted(keys, keys, right=right)) for right in (False, True))
    return torch.empty_like(below).scatter_(-1, order, below + (up_to - before[:, -1:]))
