import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.parts import Postponed

__all__ = ["sum_errors"]

_FLOATS = (torch.float32, torch.float64)


def sum_errors(
    preds: Tensor, target: Tensor, sample_weight: Any, columns: int, moments: bool, plain: bool
) -> dict[str, Any]:
    """A clean, unweighted batch so small that the calls would cost more than the arithmetic is only checked."""
    if sample_weight is not None or preds.dtype not in _FLOATS or target.dtype not in _FLOATS:
        return NotImplemented
    if not plain or preds.requires_grad or target.requires_grad or preds.numel() > 2**13:
        return NotImplemented
    predicted, true = preds.numpy().flatten(), target.numpy().flatten()
    if not math.isfinite(np.vdot(predicted, true)):  # so it is if any one value is not
        return NotImplemented
    return {"sums": _Values(predicted, true, columns)}


class _Values(Postponed):
    shape: tuple[int, int]

    def __init__(self, predicted: np.ndarray, true: np.ndarray, columns: int) -> None:
        self.predicted, self.true = predicted, true
        self.shape, self.size = (4, columns), len(true)

    def together(self, backlog: list[Any], state: dict[str, Any]) -> dict[str, Any]:
        def table(arrays: list[np.ndarray]) -> np.ndarray:
            return np.ascontiguousarray(np.concatenate(arrays).reshape(-1, self.shape[1]).T, np.float64)

        error, true = table([batch.predicted for batch in backlog]), table([batch.true for batch in backlog])
        count, anchor = np.full(len(true), true.shape[1]), true[:, 0].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            error -= true
            parts = {"sums": [count, count, np.abs(error, error).sum(1), np.square(error, error).sum(1)]}
            if "target" in state:
                true -= anchor[:, None]
                offset = true.mean(1)
                true -= offset[:, None]
                parts["target"] = [count, anchor, offset, np.square(true, true).sum(1)]
        return {name: torch.from_numpy(np.stack(rows)) for name, rows in parts.items()}
