"""Pairwise IoU in one pass over the result."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.boxes.overlap import as_columns
from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.tensors.memory import empty_result


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    a, b = as_columns(first).numpy(), as_columns(second).numpy()
    result = empty_result(first, *a.shape[1:], b.shape[2])
    _fill(a, b, a.dtype.type(0), result.numpy())
    return result


@jit
def _fill(a: np.ndarray, b: np.ndarray, zero: float, result: np.ndarray) -> None:
    for k in range(result.shape[0]):
        for i in range(result.shape[1]):
            x1, y1, x2, y2, area = a[0, k, i], a[1, k, i], a[2, k, i], a[3, k, i], a[4, k, i]
            for j in range(result.shape[2]):
                # A NaN corner is lost in min and max, but still comes through the area.
                width = max(min(x2, b[2, k, j]) - max(x1, b[0, k, j]), zero)
                shared = width * max(min(y2, b[3, k, j]) - max(y1, b[1, k, j]), zero)
                result[k, i, j] = np.divide(shared, area + b[4, k, j] - shared)  # `/` would test for zero
