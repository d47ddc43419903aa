"""Small batches wait, and are measured together.

A small batch costs calls, not arithmetic: on an accelerator each operator is a launch. So a statistic may *condense* a
batch to columns of what it needs of each sample. Those are joined along their first dimension and measured once, when
the backlog is full or the state is read.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from torchmetrics_lite.core.columns import Batch
from torchmetrics_lite.tensors.commit import Write
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.tiles import TILE

# For each column its type, its trailing shape and its device, which is None for an array. None for a missing column.
Kind = list[tuple[Any, tuple[int, ...], torch.device | None] | None]

# Of arguments on the CPU: in turn an array's shape and then its type, or the type of a number; and then the keywords.
Form = tuple[Any, ...]

# When a backlog is full. A device's allocator gives each tensor 512 bytes or more, so their number has a limit too.
_HOST_BYTES, _HOST_BATCHES = 2**20, 1024
_DEVICE_BYTES, _DEVICE_BATCHES = 2**25, 128


class Entry(NamedTuple):
    """A condensed batch as it waits: with the bytes of its arrays, or its tensors detached."""

    columns: list[Any]
    kind: Kind

    @classmethod
    def of(cls, batch: Batch) -> "Entry":
        if isinstance(batch[0], np.ndarray):
            kind: Kind = [c if c is None else (c.dtype, c.shape[1:], None) for c in batch]
            return cls([c if c is None else c.tobytes() for c in batch], kind)
        kind = [c if c is None else (c.dtype, c.shape[1:], c.device) for c in batch]
        return cls([c if c is None or not c.requires_grad else c.detach() for c in batch], kind)


class Backlog:
    """Batches of one kind.

    The first batch of a kind is measured at once, and only then are its like let in. So whatever the kind decides is
    settled by then: the state's device, type and width, and whether such a batch is refused.
    """

    def __init__(self) -> None:
        self.batches: list[list[Any]] = []
        self.measured: list[Parts] = []  # what compiled code has added since, which cannot empty a backlog
        self.kind: Kind | None = None
        self.forms: dict[Form, float] = {}  # that have passed their checks of shape and type, with the room each takes
        self.room = self.capacity = 0.0  # in lengths of the first column
        self.least = 0.0  # what each batch takes of that, at least
        self.recalled: tuple[list[Any], Any] | None = None  # a call's batch, and what `recall.ever` found up to it

    def copy(self) -> "Backlog":
        other = Backlog()
        other.batches, other.measured, other.kind = list(self.batches), list(self.measured), self.kind
        other.room, other.capacity, other.least = self.room, self.capacity, self.least
        return other

    def cost(self, entry: Entry) -> float:
        """The room that a batch takes."""
        return max(len(entry.columns[0]), self.least)

    def expecting(self, entry: Entry) -> list[Write]:
        """The writes that let batches of this entry's kind in, and size the backlog for them."""
        first, columns = entry.columns[0], [column for column in entry.columns if column is not None]
        if isinstance(first, bytes):
            fit, most = _HOST_BYTES / sum(map(len, columns)), _HOST_BATCHES
        else:
            size = sum(column.numel() * column.element_size() for column in columns)
            fit, most = min(_DEVICE_BYTES / size, TILE / max(column.numel() for column in columns)), _DEVICE_BATCHES
        capacity = len(first) * fit
        settings = {"capacity": capacity, "room": capacity, "least": capacity / most, "kind": entry.kind, "forms": {}}
        return [partial(setattr, self, name, value) for name, value in settings.items()]

    def appending(self, entry: Entry) -> list[Write]:
        """The writes that make a batch wait. Its room is taken at once."""
        self.room -= self.cost(entry)
        return [partial(self.batches.append, entry.columns)]

    def followed_by(self, parts: Parts) -> list[Write]:
        """The writes that queue measured parts behind the batches. No more batches can wait until it is emptied."""
        self.room = 0.0
        return [partial(self.measured.append, parts)]

    def emptying(self) -> list[Write]:
        """The writes that forget all that waits. The kind stays."""
        return [*map(partial, (self.batches.clear, self.measured.clear)), partial(setattr, self, "room", self.capacity)]


def joined(batches: list[list[Any]], kind: Kind) -> Batch:
    """Each column of all the batches as one array or tensor."""
    columns: list[Any] = []
    for pieces, about in zip(zip(*batches, strict=True), kind, strict=True):
        if about is None:
            columns.append(None)
            continue
        dtype, shape, device = about
        if device is None:
            columns.append(np.frombuffer(bytearray().join(pieces), dtype).reshape(-1, *shape))
        else:
            columns.append(torch.cat(pieces))
    return tuple(columns)
