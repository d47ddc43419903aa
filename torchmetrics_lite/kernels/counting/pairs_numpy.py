from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.parts import Cells, Postponed

__all__ = ["count_pairs"]

_SCORES = (torch.float32, torch.float64)
_LABELS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)


def count_pairs(preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool) -> dict[str, Any]:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    scored = preds.ndim > target.ndim
    if target.dtype not in _LABELS or preds.dtype not in (_SCORES if scored else _LABELS) or not preds.numel():
        return NotImplemented
    true = target.numpy().astype(np.int64, copy=False).ravel()
    if scored:
        scores = preds.numpy()
        if scores.strides[1] != scores.itemsize:
            return NotImplemented  # NumPy would first copy the scores with the classes last
        scores = scores if scores.ndim == 2 else np.moveaxis(scores, 1, -1).reshape(-1, classes)
        predicted = scores.argmax(1)  # it stops at a NaN, so only the chosen scores need a look
        chosen = scores if scores.size < 2**14 else scores[np.arange(len(scores)), predicted]
        if (greatest := chosen.item(chosen.argmax())) != greatest:
            return NotImplemented
    else:
        predicted = preds.numpy().astype(np.int64, copy=False).ravel()
    if ignore_index is not None:
        keep = true != ignore_index
        true, predicted = true[keep], predicted[keep]
    if _outside(true, classes) or (not scored and _outside(predicted, classes)):
        return NotImplemented
    if matrix:
        index = true * classes
        index += predicted
    else:
        miss = predicted != true
        index = np.concatenate([true + classes * miss, predicted[miss] + 2 * classes])
    return {"counts": _Cells(index)}


class _Cells(Postponed):
    def __init__(self, index: np.ndarray) -> None:
        self.index, self.size = index, len(index)

    def together(self, backlog: list[Any], state: dict[str, Any]) -> dict[str, Any]:
        index = np.concatenate([batch.index for batch in backlog]) if len(backlog) > 1 else self.index
        table = state["counts"]
        if len(index) < table.numel():
            return {"counts": Cells(torch.from_numpy(index))}
        return {"counts": torch.from_numpy(np.bincount(index, minlength=table.numel()).reshape(table.shape))}


def _outside(labels: np.ndarray, classes: int) -> bool:
    unsigned = labels.view(np.uint64)  # a negative label is then huge
    return labels.size > 0 and unsigned.item(unsigned.argmax()) >= classes  # on small arrays `max` costs far more
