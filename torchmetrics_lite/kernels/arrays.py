"""Tensors as NumPy arrays, and checks of those that cost little more than one call."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import array_of
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import MARGIN

BLOCK = 2**13  # elements whose temporaries stay in the cache, and that BLAS takes in one thread
_ONES = np.ones(BLOCK)
_FEW_CLASSES = 16
_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


def floats_of(tensor: Tensor) -> np.ndarray | None:
    """The values in float32 or float64, which is a copy for any other type. None as for `array_of`."""
    if tensor.dtype is not torch.float32 and tensor.dtype is not torch.float64:
        tensor = tensor.to(torch.float32 if tensor.element_size() <= 2 else torch.float64)
    return array_of(tensor)


def parts_from(arrays: dict[str, np.ndarray] | None) -> Parts:
    """A twin's result, from its arrays. None declines."""
    return NotImplemented if arrays is None else {name: torch.from_numpy(part) for name, part in arrays.items()}


def total(values: np.ndarray) -> Any:
    """The wide sum of a flat array, with no warning of overflow. As a product it takes a third of `sum`'s calls."""
    if len(values) <= len(_ONES):
        return np.vdot(values, _ONES[: len(values)])
    return quiet(values.sum)(dtype=np.float64)


def scores_of(preds: Tensor) -> np.ndarray | None:
    """Scores for `best_classes`; None if they are many, and NumPy would first copy them with the classes last."""
    classes_last = (preds if preds.ndim == 2 else preds.movedim(1, -1)).is_contiguous()
    suits = classes_last or preds.numel() <= 2**16 or preds.shape[1] <= _FEW_CLASSES
    if preds.dtype == torch.bfloat16 and preds.numel() <= 2**16:
        preds = preds.float()  # which keeps their order and their ties
    return array_of(preds) if suits else None


def all_labels(labels: np.ndarray, classes: int, ignore_index: int | None = None) -> bool:
    """Whether each of one or more labels is a whole number in `range(classes)`, or is `ignore_index`."""
    if labels.dtype is not _INT64 and labels.dtype.kind == "f":
        good = (labels == 0) | (labels == 1) if classes == 2 else np.floor(labels).clip(0, classes - 1) == labels
    else:
        labels = labels if labels.dtype is _INT64 else labels.astype(np.int64)
        unsigned = labels.view(_UINT64)  # a negative label is then huge
        if unsigned.item(unsigned.argmax()) < classes:  # on small arrays `max` costs far more
            return True
        good = unsigned < classes
    return bool((good if ignore_index is None else good | (labels == ignore_index)).all())


def beyond_probabilities(scores: np.ndarray, margin: float = MARGIN) -> bool:
    """Whether float32 or float64 scores must be logits."""
    return scores.size > 0 and (scores.item(scores.argmin()) < -margin or scores.item(scores.argmax()) > 1 + margin)


def best_classes(scores: np.ndarray) -> np.ndarray | None:
    """The best class of each sample of `[N, classes, ...]`, the lowest of equals; None if a score is NaN."""
    many = scores.size >= 2**14
    if many and scores.shape[1] <= _FEW_CLASSES:
        return _best_of_few(scores)
    best = scores.argmax(1)  # it stops at a NaN, so among many scores only the chosen need a look
    if many:
        scores = scores[np.arange(len(best)), best] if best.ndim == 1 else np.take_along_axis(scores, best[:, None], 1)
    greatest = scores.item(scores.argmax())
    return best if greatest == greatest else None


def _best_of_few(scores: np.ndarray) -> np.ndarray | None:
    """`argmax` pays for a call in each sample. Here the vectors run along the samples, one class after another."""
    best = np.zeros((len(scores), *scores.shape[2:]), np.uint8)
    step = max(16 * BLOCK // scores[0].size, 1)
    for start in range(0, len(scores), step):
        by_class = np.ascontiguousarray(scores[start : start + step].swapaxes(0, 1))
        greatest = by_class.max(0)
        if np.isnan(greatest).any():
            return None
        later = np.ones(greatest.shape, bool)
        for own in by_class[:-1]:
            later &= own != greatest
            best[start : start + step] += later.view(np.uint8)
    return best


def top_k_classes(scores: np.ndarray, target: np.ndarray, top_k: int) -> np.ndarray | None:
    """As `best_classes`, but the target where it is among the `top_k` best. Ties go to the lower class."""
    if (best := best_classes(scores)) is None:
        return None
    classes = scores.shape[1]
    column = np.expand_dims(target.reshape(best.shape).astype(np.int64).clip(0, classes - 1), 1)
    own_score = np.take_along_axis(scores, column, 1)
    lower = np.arange(classes).reshape(-1, *[1] * (best.ndim - 1)) < column
    ahead = np.count_nonzero((scores > own_score) | ((scores == own_score) & lower), axis=1)
    return np.where(ahead < top_k, column[:, 0], best)
