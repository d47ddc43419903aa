"""Allocating large results."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import on_host


def empty_result(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`. On the CPU it comes from NumPy, which asks for huge pages: the first writes to small
    ones take longer than all the arithmetic."""
    return torch.from_numpy(np.empty(shape, like.numpy().dtype)) if on_host(like) else like.new_empty(shape)


def joined_rows(chunks: list[Tensor]) -> Tensor:
    """`torch.cat` of chunks that carry no derivative."""
    first, rows = chunks[0], sum(map(len, chunks))
    large = rows * first.shape[1:].numel() >= 2**20 and first.dtype != torch.bfloat16
    if large and on_host(first) and all(chunk.dtype == first.dtype for chunk in chunks):
        return torch.cat(chunks, out=empty_result(first, rows, *first.shape[1:]))
    return torch.cat(chunks)
