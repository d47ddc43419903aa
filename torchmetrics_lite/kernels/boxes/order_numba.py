"""Grouping by counting sort, and places in runs by one pass."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit


def regroup(order: Tensor, groups: Tensor, count: int) -> Tensor:
    if not 1 < count <= min(4 * len(order), 2**31):
        return NotImplemented
    rows = order.contiguous().numpy()
    result = np.empty_like(rows)
    _scatter(rows, groups.int().numpy().take(rows), np.zeros(count + 1, np.int64), result)
    return torch.from_numpy(result)


def places_in_runs(keys: Tensor) -> Tensor:
    result = np.empty(len(keys), np.int64)
    _count_along(keys.contiguous().numpy(), result)
    return torch.from_numpy(result)


@jit
def _scatter(rows: np.ndarray, keys: np.ndarray, slots: np.ndarray, result: np.ndarray) -> None:
    for key in keys:
        slots[key + 1] += 1
    for key in range(1, len(slots)):
        slots[key] += slots[key - 1]
    for place in range(len(rows)):
        result[slots[keys[place]]] = rows[place]
        slots[keys[place]] += 1


@jit
def _count_along(keys: np.ndarray, result: np.ndarray) -> None:
    place = -1
    for row in range(len(keys)):
        place = (place + 1) * (keys[row] == keys[max(row - 1, 0)])
        result[row] = place
