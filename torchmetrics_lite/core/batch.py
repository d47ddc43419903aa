"""A batch that a tally has taken, and the copies in which a small one waits.

A small batch costs calls, not arithmetic: on an accelerator each operator is a kernel launch. So the columns of small
batches are copied into a backlog, and are joined and measured together when that is full or is read.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from torchmetrics_lite.core.columns import Columns, Fresh, is_small, tensor
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import twin_of
from torchmetrics_lite.tensors.devices import capturing
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.tiles import TILE

# What batches must have in common to be joined: for each column its type and its trailing shape, and the device of a
# tensor. A constant stands for itself.
Kind = list[Any]

BACKLOG_BYTES = 2**20  # when a backlog is full. An accelerator's holds `_DEVICE_FACTOR` times as much
_DEVICE_FACTOR = 32
_OVERHEAD = 256  # the bytes of Python's objects around a batch's copies
_MOST_TENSORS = 128  # batches of tensors in a backlog, since an allocator has a cost for each


class Batch:
    """What `Tally.take` gives and `Tally.add` needs. It has copies if it is to wait, and otherwise parts."""

    __slots__ = ("copies", "kind", "parts", "size", "totals", "updates")

    kind: Kind | None  # None if no such batch may wait
    copies: Any  # of its columns, or None
    size: int  # the room that the copies take in a backlog
    parts: Any  # None if it waits and its value is not wanted. Otherwise it also has...
    totals: Totals  # ...those of this batch alone
    updates: int  # how many it counts as


def batch_of(parts: Any, updates: int = 1, kind: Kind | None = None) -> Batch:
    """A batch that does not wait."""
    batch = Batch()
    batch.kind, batch.copies, batch.parts, batch.updates = kind, None, parts, updates
    return batch


def batch_to_wait(statistic: Statistic, columns: Columns, expected: Kind) -> Batch:
    """A batch with the kind of the columns and, if that is the one `expected`, copies that nobody else can write to.

    It has no kind if it can never wait: it is large, may have bad values on the CPU, or is being compiled or captured.
    """
    if type(columns) is not tuple:
        raise ValueError(f"`prepare` must return a tuple of columns, not a {type(columns).__name__}.")
    kind, copies, size, tensors = [], [], _OVERHEAD, False
    for column in columns:
        if type(column) is ndarray:
            scalar = column.dtype.type  # a dtype itself would not do: float64 equals None
            kind.append(scalar if column.ndim == 1 else (scalar, column.shape[1:]))
            column = column.tobytes()
            size += len(column)
        elif column is None or not isinstance(column, (Tensor, Fresh)):
            kind.append(column)
        else:
            given, tensors = tensor(column), True
            if not (is_small(given) and given.ndim) or (statistic._fault_fields if given.is_cpu else capturing()):
                return batch_of(None)
            kind.append((given.dtype, given.shape[1:], given.device))
            held = given.numel() * given.element_size()
            size += held if given.is_cpu else held // _DEVICE_FACTOR
            size = max(size, given.numel() * BACKLOG_BYTES // TILE + _OVERHEAD)  # a full backlog is one tile
        copies.append(column)
    if kind != expected:
        return batch_of(None, kind=kind)
    if tensors:
        copies, size = [*map(_copy_of, copies)], max(size - _OVERHEAD, BACKLOG_BYTES // _MOST_TENSORS)
    batch = Batch()
    batch.kind, batch.copies, batch.size = expected, copies, size
    batch.parts, batch.updates = None, 1
    return batch


def _copy_of(column: Any) -> Any:
    if isinstance(column, Fresh):
        return column.tensor.detach()
    return column.detach().clone(memory_format=torch.contiguous_format) if isinstance(column, Tensor) else column


def joined(waiting: list[list[Any]], kind: Kind) -> Columns:
    """Each column of the batches that wait, in one piece."""
    columns: list[Any] = []
    for pieces, about in zip(zip(*waiting, strict=True), kind, strict=True):
        if type(pieces[0]) is bytes:
            dtype, shape = about if isinstance(about, tuple) else (about, ())
            columns.append(np.frombuffer(bytearray().join(pieces), dtype).reshape(-1, *shape))
        else:
            columns.append(torch.cat(pieces) if isinstance(pieces[0], Tensor) else about)
    return tuple(columns)


def measured(statistic: Any, columns: Columns) -> Parts:
    """The statistic's `measure` of the columns as tensors, unless they are all arrays and its NumPy twin takes them."""
    for column in columns:
        if column is not None and type(column) is not ndarray and isinstance(column, (Tensor, Fresh)):
            break
    else:
        if (of_arrays := twin_of(statistic.measure)) and (parts := of_arrays(statistic, *columns)) is not None:
            return parts
    return statistic.measure(*[tensor(column) for column in columns])
