"""Merging a field of fixed size over the ranks, of which a process group can take only maxima and sums.

Each function is a coroutine. It yields the numbers whose maxima it needs, then those to sum, and then the merged state.
"""

import math
from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.core.fields import Fault, Field, Max, Moments, Sum

Steps = Generator[Tensor, Tensor, None]


def reduction(field: Field, state: Tensor) -> Steps:
    kinds = {Sum: _of_sum, Max: _of_extreme, Moments: _of_moments, Fault: _of_fault}
    return next(steps(field, state) for kind, steps in kinds.items() if isinstance(field, kind))


def _of_sum(field: Any, state: Tensor) -> Steps:
    yield state.new_empty(0)
    # Counts travel as float64, which is exact up to 2**53. The last element says whether any rank holds floats.
    sums = yield torch.cat([state.flatten(), state.new_full((1,), int(state.is_floating_point()))])
    yield (sums[:-1] if sums[-1] else sums[:-1].long()).view(state.shape)


def _of_extreme(field: Any, state: Tensor) -> Steps:
    # Not every back end's maximum carries NaN along, so the ranks that hold one are counted.
    maxima = yield (field.sign * state).masked_fill(state.isnan(), -math.inf)
    with_nan = yield state.isnan()
    yield (field.sign * maxima).masked_fill(with_nan > 0, math.nan).view(state.shape)


def _of_moments(field: Any, state: Tensor) -> Steps:
    """All ranks first agree on one anchor, and the moments about that are plain sums."""
    weight, anchor, offset, squares, *products = state
    common = (yield torch.where(weight > 0, anchor, -math.inf)).view_as(anchor)
    offset = torch.where(weight > 0, (anchor - common) + offset, 0)
    first = weight * offset
    sums = yield torch.stack([weight, first, squares + first * offset, *(p + first * offset.flip(0) for p in products)])
    weight, first, second, *products = sums.view(len(state) - 1, *anchor.shape)
    offset = first / torch.where(weight > 0, weight, 1)
    centre, squares = (weight, torch.where(weight > 0, common, 0), offset), (second - first * offset).clamp(min=0)
    yield torch.stack([*centre, squares, *(p - first * offset.flip(0) for p in products)])


def _of_fault(field: Any, state: Tensor) -> Steps:
    example = yield state[1:]
    count = yield state[:1]
    yield torch.cat([count, example])
