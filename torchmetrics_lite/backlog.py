"""Small batches wait, and are measured together.

A small batch costs calls, not arithmetic: on an accelerator each operator is a launch. So a statistic may *condense* a
batch to private copies of what it needs of each sample, made by the `keep` functions here. Those columns are joined
along their first dimension and measured once, when the backlog is full or the state is read.

On the CPU bad values must raise at once. There the `keep` functions check what they copy, into NumPy arrays, and raise
CannotWait at any doubt. The batch is then measured at once, so that faults are described in one place.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import array_of
from torchmetrics_lite.kernels.arrays import all_labels
from torchmetrics_lite.kernels.tiles import TILE
from torchmetrics_lite.writes import Write

__all__ = [
    "Backlog",
    "Batch",
    "CannotWait",
    "Column",
    "joined",
    "keep",
    "keep_finite",
    "keep_labels",
    "keep_scores",
    "keep_weights",
]

Column = Any  # an array or a tensor
Batch = tuple[Column, ...]  # a column but the first may be None

_MOST_BATCHES = 128
# The elements of the largest column that may wait, and the bytes of a whole backlog.
_HOST_ELEMENTS, _HOST_BYTES = 2**14, 2**18
_DEVICE_ELEMENTS, _DEVICE_BYTES = 2**18, 2**25


class CannotWait(Exception):
    """A batch is large or doubtful, and must be measured at once."""


class Backlog:
    """Batches of one kind: with columns of the same types, devices and trailing shapes.

    The first batch of a kind is measured at once, and only then are its like let in. So whatever the kind decides
    is settled by then: the state's device, type and width, and whether such a batch is refused.
    """

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self._kind: list[Any] | None = None
        self._rows = self._most_rows = 0

    def copy(self) -> "Backlog":
        other = Backlog()
        vars(other).update(vars(self), batches=list(self.batches))
        return other

    def expecting(self, batch: Batch) -> list[Write]:
        columns = [column for column in batch if column is not None]
        limit = _HOST_BYTES if isinstance(batch[0], np.ndarray) else _DEVICE_BYTES
        elements, size = math.prod(batch[0].shape), sum(math.prod(c.shape) * c.itemsize for c in columns)
        most_rows = int(len(batch[0]) * min(limit / size, TILE / elements))
        return [partial(setattr, self, "_most_rows", most_rows), partial(setattr, self, "_kind", _kind(batch))]

    def expects(self, batch: Batch) -> bool:
        return _kind(batch) == self._kind

    def has_room(self, batch: Batch) -> bool:
        return self._rows + len(batch[0]) <= self._most_rows and len(self.batches) < _MOST_BATCHES

    def append(self, batch: Batch) -> None:
        self._rows += len(batch[0])
        self.batches.append(batch)

    def appending(self, batch: Batch) -> list[Write]:
        self._rows += len(batch[0])
        return [partial(self.batches.append, batch)]

    def emptying(self) -> list[Write]:
        return [partial(self.batches.clear), partial(setattr, self, "_rows", 0)]


def _kind(batch: Batch) -> list[Any]:
    if isinstance(batch[0], np.ndarray):
        return [c if c is None else c.dtype.char if c.ndim == 1 else (c.dtype.char, c.shape[1:]) for c in batch]
    return [c if c is None else (c.dtype, c.shape[1:], c.device) for c in batch]


def joined(batches: list[Batch]) -> list[Tensor | None]:
    """Each column of all the batches as one tensor."""
    if isinstance(batches[0][0], np.ndarray):
        return [None if c[0] is None else torch.from_numpy(np.concatenate(c)) for c in zip(*batches, strict=True)]
    return [None if c[0] is None else torch.cat(c) for c in zip(*batches, strict=True)]


def keep(tensor: Tensor, flat: bool = True, private: bool = False) -> Column:
    """A copy, unless the tensor is `private` already. If it is `flat`, batches of any shape are of one kind."""
    if not tensor.is_cpu:
        if not 0 < tensor.numel() <= _DEVICE_ELEMENTS:
            raise CannotWait
        copy = tensor if private else tensor.clone(memory_format=torch.contiguous_format)
        return copy.flatten() if flat else copy
    if not 0 < tensor.numel() <= _HOST_ELEMENTS or type(tensor) is not Tensor or (array := array_of(tensor)) is None:
        raise CannotWait
    return array.flatten() if flat else array.copy()


def keep_scores(scores: Tensor, flat: bool = True, private: bool = False) -> Column:
    """For values that must not be NaN."""
    kept = keep(scores, flat, private)
    if isinstance(kept, np.ndarray) and math.isnan(np.vdot(kept, kept)):
        raise CannotWait
    return kept


def keep_finite(values: Tensor, flat: bool = True) -> Column:
    """For values that must be finite."""
    narrow = values.is_cpu and values.dtype in (torch.float16, torch.bfloat16) and values.numel() <= _HOST_ELEMENTS
    kept = keep(values.float() if narrow else values, flat)
    if isinstance(kept, np.ndarray) and not math.isfinite(np.vdot(kept, kept)):
        raise CannotWait
    return kept


def keep_weights(weight: Tensor | None, flat: bool = True) -> Column | None:
    kept = None if weight is None else keep_finite(weight, flat)
    if isinstance(kept, np.ndarray) and kept.item(kept.argmin()) < 0:
        raise CannotWait
    return kept


def keep_labels(labels: Tensor, classes: int, ignore_index: int | None = None, flat: bool = True) -> Column:
    """For whole numbers in `range(classes)`, or `ignore_index`."""
    kept = keep(labels, flat)
    if isinstance(kept, np.ndarray) and not all_labels(kept, classes, ignore_index):
        raise CannotWait
    return kept
