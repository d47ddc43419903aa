"""Merging a field of fixed size over the ranks. A process group can take only maxima and sums, so it has those steps."""

import math
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.core.fields import Fault, Field, Max, Moments, Sum


class Reduction:
    """The steps for one kind of field."""

    def __init__(self, field: Any) -> None:
        self.field = field

    def to_maximise(self, state: Tensor) -> Tensor:
        """The numbers whose maxima over the ranks are needed."""
        return state.new_empty(0)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        """The numbers to sum over the ranks, given the `maxima` of `to_maximise`."""
        raise NotImplementedError

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        """The state of all ranks, in any shape, from the `maxima` and the `sums`."""
        raise NotImplementedError


class _OfSum(Reduction):
    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        # Counts travel as float64, which is exact up to 2**53. The last element says whether any rank holds floats.
        return torch.cat([state.flatten(), state.new_full((1,), int(state.is_floating_point()))])

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return sums[:-1] if sums[-1] else sums[:-1].long()


class _OfExtreme(Reduction):
    def to_maximise(self, state: Tensor) -> Tensor:
        # Not every back end's maximum carries NaN along, so the ranks that hold one are counted.
        return (self.field.sign * state).masked_fill(state.isnan(), -math.inf)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        return state.isnan()

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return (self.field.sign * maxima).masked_fill(sums > 0, math.nan)


class _OfMoments(Reduction):
    """All ranks first agree on one anchor, and the moments about that are plain sums."""

    def to_maximise(self, state: Tensor) -> Tensor:
        return torch.where(state[0] > 0, state[1], -math.inf)

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        weight, anchor, offset, squares, *products = state
        offset = torch.where(weight > 0, (anchor - maxima.view_as(anchor)) + offset, 0)
        first = weight * offset
        products = [own + first * offset.flip(0) for own in products]
        return torch.stack([weight, first, squares + first * offset, *products])

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        rows, *sides, _ = self.field.shape
        shape = (*sides, len(maxima) // math.prod(sides))
        weight, first, second, *products = sums.view(rows - 1, *shape)
        offset = first / torch.where(weight > 0, weight, 1)
        centre = weight, torch.where(weight > 0, maxima.view(shape), 0), offset
        squares = (second - first * offset).clamp(min=0)
        return torch.stack([*centre, squares, *(own - first * offset.flip(0) for own in products)])


class _OfFault(Reduction):
    def to_maximise(self, state: Tensor) -> Tensor:
        return state[1:]

    def to_sum(self, state: Tensor, maxima: Tensor) -> Tensor:
        return state[:1]

    def from_reduced(self, maxima: Tensor, sums: Tensor) -> Tensor:
        return torch.cat([sums, maxima])


_REDUCTIONS = {Sum: _OfSum, Max: _OfExtreme, Moments: _OfMoments, Fault: _OfFault}


def reduction_of(field: Field) -> Reduction:
    return next(reduction(field) for kind, reduction in _REDUCTIONS.items() if isinstance(field, kind))
