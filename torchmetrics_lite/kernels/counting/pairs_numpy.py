import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants, array_of
from torchmetrics_lite.kernels.arrays import all_labels, best_classes, scores_of
from torchmetrics_lite.kernels.parts import Cells, Parts, Scatter

__all__ = ["count_pairs"]


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    scored = preds.ndim > target.ndim
    given, true = scores_of(preds) if scored else array_of(preds), array_of(target)
    if (
        given is None
        or true is None
        or not true.size
        or (predicted := best_classes(given) if scored else given) is None
    ):
        return NotImplemented
    true, predicted = true.ravel(), predicted.ravel()
    if ignore_index is not None:
        keep = true != ignore_index
        true, predicted = true[keep], predicted[keep]
    if true.size and not (all_labels(true, classes) and (scored or all_labels(predicted, classes))):
        return NotImplemented
    true, predicted = true.astype(np.int64, copy=False), predicted.astype(np.int64, copy=False)
    if matrix:
        index = true * classes
        index += predicted
    else:
        miss = predicted != true
        index = np.concatenate([true + classes * miss, predicted[miss] + 2 * classes])
    rows = classes if matrix else 3
    if rows * classes > max(len(index), 2**12):
        return {"counts": Cells(Scatter(torch.from_numpy(index)))}
    return {"counts": torch.from_numpy(np.bincount(index, minlength=rows * classes).reshape(rows, classes))}
