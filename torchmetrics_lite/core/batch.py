"""A batch that a tally has taken, and the copies in which a small one waits.

A small batch costs calls, not arithmetic: on an accelerator each operator is a kernel launch. So the columns of small
batches are copied into a backlog, and are joined and measured once, when that is full or the state is read.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.core.columns import Alone, Columns, Fresh, is_small, tensor
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import twin_of
from torchmetrics_lite.tensors.devices import capturing
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked
from torchmetrics_lite.tensors.parts import Parts

Arguments = tuple[Sequence[Any], dict[str, Any]]  # of an `update`

# What batches must have in common to be joined: for each column its type and its trailing shape, and the device of a
# tensor. A constant stands for itself.
Kind = list[Any]

# When a backlog is full. An allocator has a cost for each tensor, so their number has a limit too.
_HOST_BYTES, _HOST_BATCHES = 2**20, 1024
_DEVICE_BYTES, _DEVICE_BATCHES = 2**25, 128


class Batch:
    """What `Tally.take` gives and `Tally.add` needs. It has copies if it is to wait, and otherwise parts."""

    kind: Kind | None = None  # None if no such batch may wait
    copies: list[Any] | None = None  # of its columns
    load = 0.0  # the share of a backlog that the copies fill
    parts: Any = None
    totals: Totals  # of this batch alone, if its value is wanted
    updates = 1  # how many it counts as


def batch_of(parts: Parts, updates: int) -> Batch:
    """Parts that were measured elsewhere, as a batch."""
    batch = Batch()
    batch.parts, batch.updates = parts, updates
    return batch


def plain_arguments(statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any], graph: bool) -> Arguments:
    """The arguments with arrays as tensors, and detached unless their `graph` is wanted."""
    if not is_compiling() and any(map(is_masked, (*args, *kwargs.values()))):
        args, kwargs = statistic.unmasked(*args, **kwargs), {}
    return [_plain(value, graph) for value in args], {name: _plain(value, graph) for name, value in kwargs.items()}


def _plain(value: Any, graph: bool) -> Any:
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad and not graph else value
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return as_tensor(value, "an array argument") if is_array else value


def batch_to_wait(statistic: Statistic, columns: Columns, expected: Kind) -> Batch:
    """A batch with the kind of the columns and, if that is the one `expected`, copies that nobody else can write to.

    It has no kind if it must be measured at once: it is large, may have bad values on the CPU, or is part of a graph.
    """
    batch, kind, copies, size, has_tensors = Batch(), [], [], 0, False
    for column in columns:
        if type(column) is np.ndarray:
            kind.append((column.dtype, column.ndim > 1 and column.shape[1:]))
            size += column.nbytes
            column = column.tobytes()
        elif column is None or not isinstance(column, (Tensor, Fresh)):
            kind.append(column)
        else:
            given, has_tensors = tensor(column), True
            if not (is_small(given) and given.ndim) or (statistic._fault_fields if given.is_cpu else capturing()):
                return batch
            kind.append((given.dtype, given.shape[1:], given.device))
            size += given.numel() * given.element_size()
        copies.append(column)
    if type(columns) is not Alone:
        batch.kind = kind
    if batch.kind == expected:
        batch.copies = [*map(_copy_of, copies)] if has_tensors else copies
        on_host = not has_tensors or any(isinstance(copy, Tensor) and copy.is_cpu for copy in batch.copies)
        batch.load = (
            size / _HOST_BYTES + 1 / _HOST_BATCHES if on_host else max(size / _DEVICE_BYTES, 1 / _DEVICE_BATCHES)
        )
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
            columns.append(np.frombuffer(bytearray().join(pieces), about[0]).reshape(-1, *about[1] or ()))
        else:
            columns.append(torch.cat(pieces) if isinstance(pieces[0], Tensor) else about)
    return tuple(columns)


def measured(statistic: Any, columns: Columns) -> Parts:
    """The statistic's `measure` of the columns as tensors, unless they are all arrays and its NumPy twin takes them."""
    for column in columns:
        if column is not None and type(column) is not np.ndarray and isinstance(column, (Tensor, Fresh)):
            break
    else:
        if (of_arrays := twin_of(statistic.measure)) and (parts := of_arrays(statistic, *columns)) is not None:
            return parts
    return statistic.measure(*[tensor(column) for column in columns])
