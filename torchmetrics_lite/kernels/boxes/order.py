"""Stable orders of detections, and runs of equal keys in them.

torch sorts long integer vectors by radix, several times faster than floats, and the narrower the type the faster.
So each order here is the order of the narrowest integers that give it.
"""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops


def best_first(scores: Tensor) -> Tensor:
    """The order of falling `scores` [rows], with ties to the lower index. There must be no NaN."""
    narrow = scores.float()
    exact = scores.dtype == torch.float32 or torch.equal(narrow.to(scores.dtype), scores)
    bits = narrow.view(torch.int32) if exact else scores.view(torch.int64)
    # A float is a sign and a magnitude, and the magnitude's bits rise with it. Both zeros get the same key.
    magnitude = bits & torch.iinfo(bits.dtype).max
    return torch.where(bits < 0, magnitude, -magnitude).argsort(stable=True)


@kernel(cpu=loops.regroup)
def regroup(order: Tensor, groups: Tensor, count: int) -> Tensor:
    """Rearrange the row indices `order` by the rows' `groups`, in [0, count), keeping the order within each group."""
    if count <= 1:
        return order
    dtype = torch.int16 if count <= 2**15 else torch.int32 if count <= 2**31 else torch.int64
    return order.index_select(0, groups.to(dtype).index_select(0, order).argsort(stable=True))


@kernel(cpu=loops.best_by_group)
def best_by_group(scores: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows by their `groups`, in [0, count), and then `best_first`; and where each group starts, [count + 1]."""
    starts = torch.cat([groups.new_zeros(1), groups.bincount(minlength=count).cumsum(0)])
    return regroup(best_first(scores), groups, count), starts


def runs(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the runs of equal neighbours in `keys`: the run of each row, and the start and the length of each run."""
    _, run, lengths = torch.unique_consecutive(keys, return_inverse=True, return_counts=True)
    return run, lengths.cumsum(0) - lengths, lengths


def places_in_runs(keys: Tensor) -> Tensor:
    """Each row's place in its run of equal `keys`: [7, 7, 7, 2, 2] gives [0, 1, 2, 0, 1]."""
    run, starts, _ = runs(keys)
    return torch.arange(len(keys), device=keys.device).sub_(starts.index_select(0, run))


@kernel(cpu=loops.ranks_in_groups)
def ranks_in_groups(order: Tensor, groups: Tensor) -> tuple[Tensor, int]:
    """Each row's place in its group, for an `order` of all rows that keeps `groups` together; and the largest size."""
    places = places_in_runs(groups.index_select(0, order))
    return torch.empty_like(places).scatter_(0, order, places), int(places.max()) + 1 if len(places) else 0


@kernel(cpu=loops.places_in_order)
def places_in_order(order: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rising positions of some `rows` in an `order` of all, and the stable order of `rows` that gives those."""
    everyone = torch.arange(len(order), device=order.device)
    positions, by_position = (
        torch.empty_like(order).scatter_(0, order, everyone).index_select(0, rows).sort(stable=True)
    )
    return positions, by_position


def spread(starts: Tensor, lengths: Tensor, step: int = 1) -> tuple[Tensor, Tensor]:
    """Join the ranges of `lengths[i]` values from `starts[i]` on, and return the `i` of each value and the values."""
    owner = torch.repeat_interleave(lengths)
    origin = starts - (lengths.cumsum(0) - lengths) * step
    return owner, origin.index_select(0, owner).add_(torch.arange(len(owner), device=owner.device), alpha=step)


def take(mask: Tensor, *columns: Tensor) -> list[Tensor]:
    """The rows of each column where `mask` holds, for one wait."""
    rows = mask.nonzero()[:, 0]
    return [column.index_select(0, rows) for column in columns]
