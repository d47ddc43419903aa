# mypy: allow-untyped-defs, allow-incomplete-defs
"""Counting faults in a kernel, with no atomic and no memory that must be cleared.

A program carries a vector `found`, with the counts of up to four faults and then an example of each:

    found = no_faults()
    found = refuse(found, 0, bad, values)    # for each check of each tile
    report(faults, found)

On the host, `faults = room_for_faults(like, grid)` goes to the launch, and `screened(faults, names)` into the parts.
"""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.walk_triton import widened
from torchmetrics_lite.tensors.parts import FAULTS, Parts, Screened

TASK_FAULTS = ("bad_target", "bad_preds", "nan_preds", "bad_weight")  # those of classification, by their numbers
INF = tl.constexpr(math.inf)
_GREATEST = tl.constexpr(torch.finfo(torch.float64).max)


def room_for_faults(like: Tensor, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For each program, what it has `found` and whether that is nothing."""
    programs = math.prod(grid)
    return like.new_empty((programs, 2, 4), dtype=torch.float64), like.new_empty(programs, dtype=torch.bool)


def screened(faults: tuple[Tensor, Tensor], names: Sequence[str]) -> Parts:
    """The faults of all programs, as parts. `names` has those of the fields, in the order of their numbers."""
    found, faultless = faults
    if len(found) > 1:
        every, (found, faultless) = found, room_for_faults(found, (1,))
        gather[(1,)](every, len(every), (found, faultless))
    return {FAULTS: Screened(names, found[0, :, : len(names)], faultless[0])}


@triton.jit
def no_faults():
    return tl.where(tl.arange(0, 8) < 4, 0, -INF).to(tl.float64)


@triton.jit
def refuse(found, FAULT: tl.constexpr, bad, values):
    """Count the `bad` elements under that number, with the greatest of their `values`, or None, as the example."""
    count, slot = tl.sum(bad.to(tl.int32)), tl.arange(0, 8)
    if count > 0:
        found += tl.where(slot == FAULT, count, 0)
        if values is not None:
            wide = widened(values)
            shown = tl.where(wide == wide, tl.minimum(wide, tl.full((), _GREATEST, tl.float64)), INF)
            found = tl.where(slot == 4 + FAULT, tl.maximum(found, tl.max(tl.where(bad, shown, -INF))), found)
    return found


@triton.jit
def screen_weights(found, FAULT: tl.constexpr, keep, weight):
    """As `Screen.weights`, for wide weights: `found`, and the elements that still count."""
    good = (weight >= 0) & (weight < INF)
    return refuse(found, FAULT, keep & ~good, weight), keep & good & (weight != 0)


@triton.jit
def screen_labels(found, FAULT: tl.constexpr, keep, labels, classes, ignored):
    """As `Screen.labels`: `found`, the elements that still count, and int64 labels that are 0 for the others.

    `ignored` may be None.
    """
    if labels.dtype.is_floating():
        if ignored is not None:  # as in torch, the number is rounded to the labels' type
            exact = ignored.to(tl.float64 if labels.dtype == tl.float64 else tl.float32)
            keep &= widened(labels) != widened(exact.to(labels.dtype))
        wide = widened(labels)
        good = (wide >= 0) & (wide < classes) & (wide == tl.floor(wide))
    else:
        wide = labels.to(tl.int64)
        if ignored is not None:
            keep &= wide != ignored
        good = (wide >= 0) & (wide < classes)
    return refuse(found, FAULT, keep & ~good, labels), keep & good, tl.where(keep & good, wide, 0).to(tl.int64)


@triton.jit
def program_number():
    """This program's place among all of the grid, as int64."""
    place = tl.program_id(0).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    return place * tl.num_programs(2) + tl.program_id(2)


@triton.jit
def report(faults, found):
    """Every program must end with this."""
    slot = tl.arange(0, 8)
    tl.store(faults[0] + 8 * program_number() + slot, found)
    tl.store(faults[1] + program_number(), tl.sum(tl.where(slot < 4, found, 0)) == 0)


@triton.jit(do_not_specialize=["programs"])
def gather(every, programs: tl.int64, faults):
    slot, found = tl.arange(0, 8), no_faults()
    for start in range(0, programs, 128):
        row = start + tl.arange(0, 128)[:, None]
        more = tl.where(row < programs, tl.load(every + 8 * row + slot[None, :], row < programs), no_faults()[None, :])
        found = tl.where(slot < 4, found + tl.sum(more, 0), tl.maximum(found, tl.max(more, 0)))
    report(faults, found)
