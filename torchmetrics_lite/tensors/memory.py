"""Allocating large results."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import on_host


def empty_result(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`. On the CPU it comes from NumPy, which asks for huge pages: the first writes to small
    ones take longer than all the arithmetic."""
    return torch.from_numpy(np.empty(shape, like.numpy().dtype)) if on_host(like) else like.new_empty(shape)
