"""Tensors as NumPy arrays, and checks of those that cost little more than one call."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import array_of

__all__ = ["all_labels", "best_classes", "floats_of", "scores_of"]


def floats_of(tensor: Tensor) -> np.ndarray | None:
    """The values in float32 or float64, which is a copy for any other type. None as for `array_of`."""
    if tensor.dtype is not torch.float32 and tensor.dtype is not torch.float64:
        tensor = tensor.to(torch.float32 if tensor.element_size() <= 2 else torch.float64)
    return array_of(tensor)


def scores_of(preds: Tensor) -> np.ndarray | None:
    """Scores for `best_classes`; None if they are many, and NumPy would first copy them with the classes last."""
    return array_of(preds) if preds.numel() <= 2**16 or preds.movedim(1, -1).is_contiguous() else None


def all_labels(labels: np.ndarray, classes: int, ignore_index: int | None = None) -> bool:
    """Whether each of one or more labels is a whole number in `range(classes)`, or is `ignore_index`."""
    if labels.dtype.kind == "f":
        good = (labels == 0) | (labels == 1) if classes == 2 else np.floor(labels).clip(0, classes - 1) == labels
    else:
        labels = labels.astype(np.int64, copy=False)
        unsigned = labels.view(np.uint64)  # a negative label is then huge
        if unsigned.item(unsigned.argmax()) < classes:  # on small arrays `max` costs far more
            return True
        good = unsigned < classes
    return bool((good if ignore_index is None else good | (labels == ignore_index)).all())


def best_classes(scores: np.ndarray) -> np.ndarray | None:
    """The best class of each sample of `[N, classes, ...]`, the lowest of equals; None if a score is NaN."""
    best = scores.argmax(1)  # it stops at a NaN, so among many scores only the chosen need a look
    if scores.size >= 2**14:
        scores = scores[np.arange(len(best)), best] if best.ndim == 1 else np.take_along_axis(scores, best[:, None], 1)
    greatest = scores.item(scores.argmax())
    return best if greatest == greatest else None
