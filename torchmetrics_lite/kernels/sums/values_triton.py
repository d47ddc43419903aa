# mypy: allow-untyped-defs, allow-incomplete-defs
"""The total, the weight and the extremes of values, in one pass."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.cuda.faults_triton import (
    INF,
    no_faults,
    refuse,
    report,
    room_for_faults,
    screen_weights,
    screened,
)
from torchmetrics_lite.kernels.cuda.trials import awkward, awkward_weights
from torchmetrics_lite.kernels.cuda.walk_triton import (
    locate,
    one_column,
    own_tiles,
    read,
    summed,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_BLOCK = 1024


def sum_values(
    values: Tensor, weight: Tensor | None, nan_strategy: str | float, extremes: bool, constants: Constants
) -> Parts:
    if (walk := walk_over([one_column(values), one_column(weight)], _BLOCK)) is None:
        return NotImplemented
    if isinstance(nan_strategy, float):
        filler, nan_strategy = nan_strategy, "replace"
    else:
        filler, nan_strategy = 0.0, "error" if nan_strategy == "warn" else nan_strategy
    pieces, faults = values.new_empty((walk.grid[1], 4), dtype=torch.float64), room_for_faults(values, walk.grid)
    _sum[walk.grid](*walk.views, *walk.sizes, filler, pieces, faults, nan_strategy, _BLOCK)
    total, amount = summed(pieces[:, :2])
    parts = {"total": total, "weight": amount, **screened(faults, ("nan_value", "bad_weight"))}
    if extremes:
        least, greatest = pieces[0, 2:] if len(pieces) == 1 else (pieces[:, 2].amin(), pieces[:, 3].amax())
        parts.update(least=least, greatest=greatest)
    return parts


def sum_values_trials(values: Tensor, weight: Tensor | None, *options: Any) -> Iterator[tuple[Any, ...]]:
    for size, faulty in ((37, False), (8 * _BLOCK + 5, True)):
        drawn = awkward(values, [size], (-3, -0.5, 0, 1, 2.25, 100), (math.nan,) * faulty)
        yield drawn, awkward_weights(weight, [size], faulty), *options


@walking
def _sum(
    values,
    weights,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    filler: tl.float64,
    pieces,
    faults,
    NAN: tl.constexpr,
    BLOCK: tl.constexpr,
):
    found = no_faults()
    total, amount = tl.zeros((BLOCK, 1), tl.float64), tl.zeros((BLOCK, 1), tl.float64)
    least, greatest = total + INF, total - INF
    nans = tl.zeros((BLOCK, 1), tl.int1)
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, whole = locate(tile, middle, inner, BLOCK)
        value, keep = widened(read(values, place, 0, exists, whole)), exists
        weight = tl.full((BLOCK, 1), 1, tl.float64)
        if weights is not None:
            weight = widened(read(weights, place, 0, exists, whole))
            if NAN != "error":
                value, weight = tl.where(weight == weight, value, weight), tl.where(weight == weight, weight, 1)
            found, keep = screen_weights(found, 1, keep, weight)
        if NAN == "replace":
            value = tl.where(value == value, value, filler)
        elif NAN != "disable":
            if NAN == "error":
                found = refuse(found, 0, keep & (value != value), None)
            keep &= value == value
        total += tl.where(keep, value * weight, 0)
        amount += tl.where(keep, weight, 0)
        nans |= keep & (value != value)
        least = tl.where(keep & (value < least), value, least)
        greatest = tl.where(keep & (value > greatest), value, greatest)
    # The extremes of values with a NaN are NaN, as their total is. Triton's would pass over it.
    spoilt = tl.max(nans.to(tl.int32)) > 0
    pieces += 4 * tl.program_id(1)
    tl.store(pieces, tl.sum(total))
    tl.store(pieces + 1, tl.sum(amount))
    tl.store(pieces + 2, tl.where(spoilt, tl.sum(total), tl.min(least)))
    tl.store(pieces + 3, tl.where(spoilt, tl.sum(total), tl.max(greatest)))
    report(faults, found)
