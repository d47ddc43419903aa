"""The parts that a statistic is made of. Every way of merging is written here, once.

Merging is associative, and commutative up to the order of rows. That is why batches, collections, checkpoints and ranks
all give the value that one call on the whole data would.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.inputs import wide, widen
from torchmetrics_lite.kernels.parts import Cells
from torchmetrics_lite.kernels.screening import fault_of
from torchmetrics_lite.kernels.sums.moments import merge_moments, moments_of

__all__ = ["BAD_WEIGHT", "Fault", "Field", "Max", "Min", "Moments", "Rows", "Sum"]


@dataclass(frozen=True)
class Field:
    """A named piece of state. A last dimension of -1 takes its size from the first batch."""

    shape: tuple[int, ...] = ()

    def empty(self, device: torch.device, width: int = 0) -> Any:
        """The state before any data: merging it changes nothing."""
        raise NotImplementedError

    def merge(self, state: Any, part: Any) -> Any:
        """The state with a part added. It may change `state` in place, and never keeps or changes `part`."""
        raise NotImplementedError

    # A process group can take only maxima and sums. A field of fixed size is merged over ranks in those two steps.

    def to_maximise(self, state: Tensor) -> Tensor:
        return state.new_empty(0)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        return state.new_empty(0)

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        raise NotImplementedError

    @property
    def open(self) -> bool:
        """Whether the data decides the last dimension."""
        return self.shape[-1:] == (-1,)

    def sized(self, width: int) -> tuple[int, ...]:
        return (*self.shape[:-1], width) if self.open else self.shape


class Sum(Field):
    """A total: int64 while all its parts are integers, and wide floats from the first that is not."""

    def empty(self, device: torch.device, width: int = 0) -> Tensor:
        return torch.zeros(self.sized(width), dtype=torch.int64, device=device)

    def merge(self, state: Tensor, part: Tensor | Cells) -> Tensor:
        if part.is_floating_point() and not state.is_floating_point():
            state = widen(state)
        if isinstance(part, Cells):
            part.add_to(state)
            return state
        return state.add_(part)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        # Counts travel as float64, which is exact up to 2**53. The last element says whether any rank holds floats.
        return torch.cat([state.flatten(), state.new_full((1,), int(state.is_floating_point()))])

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return sums[:-1] if sums[-1] else sums[:-1].long()


class Max(Field):
    """The greatest value; -inf before any."""

    sign = 1

    def empty(self, device: torch.device, width: int = 0) -> Tensor:
        return torch.full(self.sized(width), -self.sign * math.inf, dtype=wide(device), device=device)

    def merge(self, state: Tensor, part: Tensor) -> Tensor:
        return torch.maximum(state, part) if self.sign > 0 else torch.minimum(state, part)

    def to_maximise(self, state: Tensor) -> Tensor:
        return self.sign * state

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return self.sign * maxima


class Min(Max):
    """The least value; inf before any."""

    sign = -1


class Moments(Field):
    """Centred moments of columns: `[4, columns]`, the rows being weight, anchor, mean - anchor, and squared deviations.

    The anchor is a value from the data. Measuring from it keeps every digit of data far from the origin, and makes the
    deviations of a constant column exactly zero.
    """

    def __init__(self, columns: int = -1) -> None:
        super().__init__((4, columns))

    of = staticmethod(moments_of)

    def empty(self, device: torch.device, width: int = 0) -> Tensor:
        return torch.zeros(self.sized(width), dtype=wide(device), device=device)

    def merge(self, state: Tensor, part: Tensor) -> Tensor:
        return merge_moments(state, part)

    def to_maximise(self, state: Tensor) -> Tensor:
        return torch.where(state[0] > 0, state[1], -math.inf)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        weight, anchor, offset, squares = state
        offset = torch.where(weight > 0, (anchor - maxima) + offset, 0)
        return torch.stack([weight, weight * offset, squares + weight * offset.square()])

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        weight, first, second = sums.view(3, len(maxima))
        offset = first / torch.where(weight > 0, weight, 1)
        return torch.stack([weight, torch.where(weight > 0, maxima, 0), offset, (second - first * offset).clamp(min=0)])


@dataclass(frozen=True)
class Rows(Field):
    """Stored rows, each of `shape`, in order of arrival. `dtype` is that of the table when it has none."""

    dtype: torch.dtype = torch.float32

    def empty(self, device: torch.device, width: int = 0) -> list[Tensor]:
        return []

    def merge(self, state: list[Tensor], part: Tensor | list[Tensor]) -> list[Tensor]:
        # Stored chunks are never written to, so statistics can share them. A bare tensor may be the user's.
        state.extend([part.clone(memory_format=torch.contiguous_format)] if isinstance(part, Tensor) else part)
        if len(state) >= 64 and max(state[-64].numel(), state[-1].numel()) < 2**13:
            state[-64:] = [torch.cat(state[-64:])]  # a tensor costs some hundred bytes, however few rows it has
        return state


class Fault(Field):
    """Bad values that were left out: `[how many, one of them]`.

    `message` names the argument and the remedy, and may use `{count}` and `{example}`. The metric raises it from
    `update` where that costs no wait, and else from `compute`.
    """

    def __init__(self, message: str) -> None:
        super().__init__((2,))
        self.message = message

    of = staticmethod(fault_of)

    def describe(self, count: float, example: float) -> str:
        shown = "nan" if example == math.inf else f"{example * math.inf if abs(example) > 3e38 else example:.15g}"
        return self.message.format(count=int(count), example=shown)

    def empty(self, device: torch.device, width: int = 0) -> Tensor:
        state = torch.zeros(2, dtype=wide(device), device=device)
        state[1:].fill_(-math.inf)
        return state

    def merge(self, state: Tensor, part: Tensor) -> Tensor:
        return torch.stack([state[0] + part[0], torch.maximum(state[1], part[1])])

    def to_maximise(self, state: Tensor) -> Tensor:
        return state[1:]

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        return state[:1]

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return torch.cat([sums, maxima])


BAD_WEIGHT = Fault(
    "`sample_weight` has {count} bad value(s), such as {example}. Weights must be finite and not negative."
)
