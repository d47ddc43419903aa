"""Making the columns of a condensed batch.

On an accelerator a column is a copy. On the CPU it is a NumPy view, which the backlog copies. There bad values must
raise at once, so they are looked for here, and any doubt raises CannotWait. The batch is then measured at once, and
so faults are described in one place. Each function takes a tensor, or an array that is known to be small.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import all_labels
from torchmetrics_lite.tensors.devices import array_of

Column = Any  # a NumPy array or a tensor
Batch = tuple[Column, ...]  # any column but the first may be None

# The elements of the largest column that may wait.
_HOST_ELEMENTS, _DEVICE_ELEMENTS = 2**14, 2**18


class CannotWait(Exception):
    """A batch is large or doubtful, and must be measured at once."""


def keep(values: Column, flat: bool = True, private: bool = False) -> Column:
    """The values as a column.

    If it is `flat`, batches of any shape are of one kind. A `private` tensor is not copied.
    """
    if type(values) is not np.ndarray:
        if not values.is_cpu:
            if not 0 < values.numel() <= _DEVICE_ELEMENTS:
                raise CannotWait
            copy = values if private else values.clone(memory_format=torch.contiguous_format)
            return copy.flatten() if flat else copy
        values = array_of(values.detach()) if type(values) is Tensor and 0 < values.numel() <= _HOST_ELEMENTS else None
        if values is None:
            raise CannotWait
    return values.ravel() if flat else values


def keep_scores(scores: Column, flat: bool = True, private: bool = False) -> Column:
    """As `keep`, for values that must not be NaN."""
    kept = keep(scores, flat, private)
    if type(kept) is np.ndarray and math.isnan(np.vdot(kept, kept)):
        raise CannotWait
    return kept


def keep_finite(values: Column, flat: bool = True) -> Column:
    """As `keep`, for values that must be finite."""
    kept = keep(values if type(values) is np.ndarray else _for_numpy(values), flat)
    if type(kept) is np.ndarray and not math.isfinite(np.vdot(kept, kept)):
        raise CannotWait
    return kept


def keep_finite_pair(first: Column, second: Column, flat: bool = True) -> tuple[Column, Column]:
    """As `keep_finite`, for two of one shape. One product checks both: it is finite only if every value is."""
    if type(first) is not np.ndarray:
        first, second = keep(_for_numpy(first), flat), keep(_for_numpy(second), flat)
    elif flat and first.ndim != 1:
        first, second = first.ravel(), second.ravel()
    if type(first) is np.ndarray and not math.isfinite(np.vdot(first, second)):
        raise CannotWait
    return first, second


def keep_weights(weight: Tensor | None, flat: bool = True) -> Column | None:
    """As `keep`, for weights, which must be finite and not negative. None stays None."""
    kept = None if weight is None else keep_finite(weight, flat)
    if type(kept) is np.ndarray and kept.item(kept.argmin()) < 0:
        raise CannotWait
    return kept


def keep_labels(labels: Column, classes: int, ignore_index: int | None = None, flat: bool = True) -> Column:
    """As `keep`, for whole numbers in `range(classes)`, or `ignore_index`."""
    kept = keep(labels, flat)
    if type(kept) is np.ndarray and not all_labels(kept, classes, ignore_index):
        raise CannotWait
    return kept


def _for_numpy(values: Tensor) -> Tensor:
    """NumPy lacks bfloat16, and is slow and soon overflows in float16."""
    narrow = values.dtype in (torch.float16, torch.bfloat16) and values.is_cpu and values.numel() <= _HOST_ELEMENTS
    return values.float() if narrow else values
