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

from torchmetrics_lite.core.columns import Alone, Columns, Fresh, is_small
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.kernels.dispatch import run_on_columns
from torchmetrics_lite.tensors.devices import capturing
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked
from torchmetrics_lite.tensors.parts import Parts

Arguments = tuple[Sequence[Any], dict[str, Any]]  # of an `update`

# What batches must have in common to be joined. For each column that is the type, the trailing shape and the device of
# a tensor; the type and the trailing shape of an array; and a constant itself, in a tuple of one.
Kind = list[tuple[Any, ...]]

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


def kind_of(statistic: Statistic, columns: Columns) -> Kind | None:
    """None if the batch must be measured at once: it is large, may have bad values on the CPU, or is in a graph."""
    if type(columns) is Alone:
        return None
    kind: Kind = []
    for column in columns:
        if type(column) is np.ndarray:
            kind.append((column.dtype, column.shape[1:]))
        elif column is None or not isinstance(column, (Tensor, Fresh)):
            kind.append((column,))
        else:
            column = column.tensor if isinstance(column, Fresh) else column
            if not is_small(column) or not column.ndim or (statistic._fault_fields if column.is_cpu else capturing()):
                return None
            kind.append((column.dtype, column.shape[1:], column.device))
    return kind


def copy_into(batch: Batch, columns: Columns) -> None:
    """Give the batch copies of its columns that nobody else can write to: the bytes of arrays, and detached tensors."""
    copies, on_host, on_device = [], 0, 0
    for column in columns:
        if type(column) is np.ndarray:
            column = column.tobytes()
            on_host += len(column)
        elif column is not None and isinstance(column, (Tensor, Fresh)):
            if isinstance(column, Fresh):
                column = column.tensor.detach()
            else:
                column = column.detach().clone(memory_format=torch.contiguous_format)
            size = column.numel() * column.element_size()
            on_host, on_device = (on_host + size, on_device) if column.is_cpu else (on_host, on_device + size)
        copies.append(column)
    batch.copies = copies
    if on_device:
        batch.load = max(on_device / _DEVICE_BYTES, 1 / _DEVICE_BATCHES)
    else:
        batch.load = max(on_host / _HOST_BYTES, 1 / _HOST_BATCHES)


def joined(waiting: list[list[Any]], kind: Kind) -> Columns:
    """Each column of the batches that wait, in one piece."""
    columns: list[Any] = []
    for pieces, about in zip(zip(*waiting, strict=True), kind, strict=True):
        if len(about) == 2:
            columns.append(np.frombuffer(bytearray().join(pieces), about[0]).reshape(-1, *about[1]))
        else:
            columns.append(torch.cat(pieces) if len(about) == 3 else pieces[0])
    return tuple(columns)


def measured(statistic: Statistic, columns: Columns) -> Parts:
    """The statistic's `measure` of the columns. It gets tensors, unless it has a NumPy twin that takes the arrays."""
    return run_on_columns(statistic, [column.tensor if type(column) is Fresh else column for column in columns])
