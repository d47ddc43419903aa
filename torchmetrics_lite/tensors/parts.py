"""What a kernel may hand over in place of dense tensors: sparse cells, and faults that are not counted yet."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.tensors.commit import Write
from torchmetrics_lite.tensors.devices import Constants, on_host, wide

# What a batch adds to each field. A field that is missing, or None, gets nothing.
Parts = dict[str, Any]

# The key in Parts for the Findings that stand for all Fault fields at once.
FAULTS = "(faults)"

_FEW_CELLS = 2**20
_RUN = 256  # how many float32 weights are summed one after another


class Scatter(NamedTuple):
    """Add each of `amounts`, or 1, to the cell at `start + at` of a flat table. The two tensors have one shape."""

    at: Tensor
    amounts: Tensor | None = None  # int64 that are 0 or 1, or wide weights
    start: int = 0


class Cells:
    """A sparse part of a sum."""

    shape = None

    def __init__(self, *scatters: Scatter) -> None:
        self.scatters = scatters
        index, amounts, _ = scatters[0]
        self.device, self.dtype = index.device, torch.int64 if amounts is None else amounts.dtype

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def map(self, change: Callable[[Tensor], Tensor]) -> "Cells":
        return Cells(
            *[
                Scatter(change(index), None if amounts is None else change(amounts), start)
                for index, amounts, start in self.scatters
            ]
        )

    def writes(self, table: Tensor) -> list[Write]:
        # MPS scatters integers as int32, which holds one batch's counts but not all.
        if wide(self.device) == torch.float32 or self._would_sort(table.numel()):
            return [partial(Tensor.add_, table, self.dense(table.shape))]
        return [partial(Tensor.scatter_add_, *arguments) for arguments in self._into(table)]

    def dense(self, shape: Sequence[int]) -> Tensor:
        size = math.prod(shape)
        if self._would_sort(size):
            return self._counted(size).view(shape)
        if self.dtype == torch.float32:
            return self._summed_in_runs(size).view(shape)
        table = torch.zeros(shape, dtype=self.dtype, device=self.device)
        for arguments in self._into(table):
            Tensor.scatter_add_(*arguments)
        return table

    def per_sample(self, shape: tuple[int, ...]) -> Tensor:
        """Dense tables `[batch, *shape]`, from cells whose first dimension is the batch."""
        like = self.scatters[0].at
        sample = torch.arange(len(like), device=self.device).view(-1, *[1] * (like.ndim - 1))
        apart = [
            Scatter(at.add(sample, alpha=math.prod(shape)), amounts, start) for at, amounts, start in self.scatters
        ]
        return Cells(*apart).dense((len(like), *shape))

    def _into(self, table: Tensor) -> list[tuple[Tensor, int, Tensor, Tensor]]:
        """The arguments of `scatter_add_` for each scatter."""
        cells, arguments = table.view(-1), []
        for index, amounts, start in self.scatters:
            index = index.flatten()
            amounts = cells.new_ones(1).expand(index.shape) if amounts is None else amounts.flatten().to(cells.dtype)
            arguments.append((cells[start:] if start else cells, 0, index, amounts))
        return arguments

    def _would_sort(self, size: int) -> bool:
        """In deterministic mode an accelerator sorts to add a tensor of amounts, which is slow with few cells."""
        return (
            self.dtype == torch.int64
            and size <= _FEW_CELLS
            and self.device.type != "cpu"
            and torch.are_deterministic_algorithms_enabled()
        )

    def _counted(self, size: int) -> Tensor:
        """Adding the number 1 is never sorted. What does not count goes to a spare cell."""
        cells = torch.zeros(size + 1, dtype=torch.int64, device=self.device)
        for index, amounts, start in self.scatters:
            index = index if amounts is None else index.masked_fill(amounts == 0, size - start)
            cells[start:].scatter_(0, index.flatten(), 1, reduce="add")
        return cells[:size]

    def _summed_in_runs(self, size: int) -> Tensor:
        """A float32 sum stops growing once it dwarfs its terms. So each short run gets a table of its own."""
        count = self.scatters[0].at.numel()
        runs = max(min(count // _RUN, 4 * _FEW_CELLS // max(size, 1)), 1)
        tables = torch.zeros(runs, size, dtype=self.dtype, device=self.device)
        run = torch.arange(count, device=self.device).remainder_(runs)
        for cells, dim, index, amounts in self._into(tables):
            cells.scatter_add_(dim, index.add(run, alpha=size), amounts)
        return tables.sum(0)


class Findings:
    """The bad values of a batch, not counted yet: a call's own value needs only to know whether there are any."""

    readable = False  # whether they can be read without a wait

    def none(self) -> Tensor:
        """A scalar that says whether there are none."""
        raise NotImplementedError

    def table(self, names: Sequence[str]) -> Tensor:
        """`[2, faults]`, wide: for each name how many there are, and an example or -inf."""
        raise NotImplementedError


class Counted(Findings):
    """Faults that have been counted already, as the result of `table`."""

    def __init__(self, counts: Tensor) -> None:
        self.counts, self.readable = counts, on_host(counts)

    def none(self) -> Tensor:
        return self.counts[0].sum() == 0

    def table(self, names: Sequence[str]) -> Tensor:
        return self.counts


class Screened(Findings):
    """Faults that a twin on CUDA has counted: their `table` for these `names`, and whether there are none."""

    def __init__(self, names: Sequence[str], counts: Tensor, faultless: Tensor) -> None:
        self.names, self.counts, self.faultless, self.readable = list(names), counts, faultless, on_host(counts)

    def none(self) -> Tensor:
        return self.faultless

    def table(self, names: Sequence[str]) -> Tensor:
        if list(names) == self.names:
            return self.counts
        counts, examples = (dict(zip(self.names, row, strict=True)) for row in self.counts)
        return fault_table(names, counts, examples, Constants(), self.counts.device)


def fault_table(
    names: Sequence[str],
    counts: Mapping[str, Tensor],
    examples: Mapping[str, Tensor],
    constants: Constants,
    device: torch.device,
) -> Tensor:
    """The result of `Findings.table`, from scalars for some of the names."""
    zero, nothing = (constants.get(blank, wide(device), device) for blank in (0, -math.inf))
    entries = [counts.get(name, zero) for name in names] + [examples.get(name, nothing) for name in names]
    return torch.stack(entries).to(zero.dtype).view(2, -1)


def shown_as_example(values: Tensor) -> Tensor:
    """In place, NaN becomes inf, and inf the greatest float: not every back end's maximum carries NaN along."""
    return values.nan_to_num_(math.inf, neginf=-math.inf)
