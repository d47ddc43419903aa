# mypy: allow-untyped-defs, allow-incomplete-defs
"""The sums of regression errors and all their details, in one pass and in float64."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import triton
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
from torchmetrics_lite.kernels.cuda.trials import awkward, awkward_weights, few_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    ALL_REGISTERS,
    locate,
    most_pieces,
    one_column,
    own_columns,
    own_tiles,
    read,
    summed,
    tile_shape,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.kernels.sums.details import LEAST_TARGET, Wanted
from torchmetrics_lite.kernels.sums.moments_triton import MOMENT_ROWS, absorb, gathered, no_moments, store_moments
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_LEAST_TARGET = tl.constexpr(LEAST_TARGET)
_TERMS = ("relative", "zeros", "symmetric", "scale", "log_cosh", "squared_log", "powers")  # as `_term` numbers them
_SQUARED_LOG = tl.constexpr(1 << _TERMS.index("squared_log"))


def sum_details(preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants) -> Parts:
    columns, has_moments = wanted.columns, wanted.moments or wanted.pairs
    tensors = [preds, target, weight] if columns > 1 else [*map(one_column, (preds, target, weight))]
    plain = weight is None and not (has_moments or wanted.terms)  # it has the registers for a larger tile
    block, width = tile_shape(columns, preds.stride(1) if columns > 1 else 0, 1024 if plain else 256)
    rows = 4 + len(wanted.terms)
    most = most_pieces(tensors, columns * (rows + 2 * wanted.extremes + MOMENT_ROWS * has_moments))
    if (walk := walk_over(tensors, block, triton.cdiv(columns, width), most=most)) is None:
        return NotImplemented
    sums = preds.new_empty((walk.grid[1], rows, columns), dtype=torch.float64)
    extremes = sums.new_empty(len(sums), 2, columns) if wanted.extremes else None
    moments = sums.new_empty(len(sums), MOMENT_ROWS, columns) if has_moments else None
    faults, terms = room_for_faults(preds, walk.grid), sum(1 << _TERMS.index(name) for name in wanted.terms)
    outputs = sums, extremes, moments, faults
    _sum[walk.grid](
        *walk.views,
        *walk.sizes,
        columns,
        float(wanted.power),
        *outputs,
        terms,
        wanted.pairs,
        block,
        width,
        **ALL_REGISTERS,
    )
    total = summed(sums)
    parts = {"sums": total[:4], **dict(zip(sorted(wanted.terms, key=_TERMS.index), total[4:], strict=True))}
    if extremes is not None:
        least, greatest = extremes[0] if len(extremes) == 1 else (extremes[:, 0].amin(0), extremes[:, 1].amax(0))
        parts.update(least=least, greatest=greatest)
    if moments is not None:
        pairs = gathered(moments)
        parts.update({"pairs": pairs} if wanted.pairs else {}, **({"target": pairs[:4, 1]} if wanted.moments else {}))
    return {**parts, **screened(faults, ("bad_preds", "bad_target", "bad_weight"))}


def sum_details_trials(
    preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants
) -> Iterator[tuple[Any, ...]]:
    columns = few_like(wanted.columns, 32)
    for rows, faulty in ((7, False), (5200 // columns, True)):
        shape, rare = (rows, columns), (math.nan, math.inf, -math.inf, -1) * faulty
        sides = awkward(preds, shape, (0, 0.25, 1, 3, 30), rare), awkward(target, shape, (0, -0.5, 1, 2), rare)
        yield *sides, awkward_weights(weight, shape, faulty), wanted._replace(columns=columns), constants


@walking
def _sum(
    preds,
    target,
    weights,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    columns,
    power: tl.float64,
    sums,
    extremes,
    moments,
    faults,
    TERMS: tl.constexpr,
    PAIRS: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
):
    column, all_columns = own_columns(columns, WIDTH)
    slot = tl.arange(0, 8)[:, None]
    found, terms, centred = no_faults(), tl.zeros((8, WIDTH), tl.float64), no_moments(WIDTH)
    zero = tl.zeros((BLOCK, WIDTH), tl.float64)
    samples = tl.zeros((BLOCK, WIDTH), tl.int32)  # a lane meets only one element of each tile
    amounts, absolute, squared, least, greatest = zero, zero, zero, zero + INF, zero - INF
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, whole = locate(tile, middle, inner, BLOCK)
        at = place, column[None, :], exists & (column < columns)[None, :], whole & all_columns
        given, true, weight, keep = widened(read(preds, *at)), widened(read(target, *at)), zero + 1, at[2]
        if weights is not None:
            weight = widened(read(weights, *at))
            found, keep = screen_weights(found, 2, keep, weight)
        good_preds, good_target = _is_good(given, TERMS), _is_good(true, TERMS)
        if tl.max((keep & ~(good_preds & good_target)).to(tl.int32)) > 0:
            found = refuse(refuse(found, 0, keep & ~good_preds, given), 1, keep & good_preds & ~good_target, true)
        keep &= good_preds & good_target
        given, true, weight = tl.where(keep, given, 0), tl.where(keep, true, 0), tl.where(keep, weight, 0)
        size = tl.abs(given - true)
        samples, amounts = samples + keep.to(tl.int32), amounts + weight
        absolute, squared = absolute + size * weight, squared + size * weight * size
        for term in tl.static_range(7):
            if TERMS >> term & 1:
                terms += tl.where(slot == term, tl.sum(_term(term, given, true, size, power) * weight, 0)[None, :], 0)
        if extremes is not None:
            least = tl.where(keep & (true < least), true, least)
            greatest = tl.where(keep & (true > greatest), true, greatest)
        if moments is not None:
            centred = absorb(centred, weight, weight, (given, zero, zero), (true, zero, zero), zero, PAIRS)

    piece, exists = tl.program_id(1).to(tl.int64), column < columns
    wanted = TERMS >> slot & 1
    sums += piece * (4 + tl.sum(wanted)) * columns + column
    counted = samples.to(tl.float64)
    if weights is None:  # so the loop need not sum them
        amounts = counted
    totals = counted, amounts, absolute, squared
    for row in tl.static_range(4):
        tl.store(sums + row * columns, tl.sum(totals[row], 0), exists)
    if TERMS:
        tl.store(sums[None, :] + (3 + tl.cumsum(wanted, 0)) * columns, terms, (wanted > 0) & exists[None, :])
    if extremes is not None:
        tl.store(extremes + 2 * piece * columns + column, tl.min(least, 0), exists)
        tl.store(extremes + (2 * piece + 1) * columns + column, tl.max(greatest, 0), exists)
    if moments is not None:
        store_moments(moments, piece, column, columns, centred)
    report(faults, found)


@triton.jit
def _is_good(values, TERMS: tl.constexpr):
    good = tl.abs(values) < INF
    if _SQUARED_LOG & TERMS:
        good &= values > -1
    return good


@triton.jit
def _term(TERM: tl.constexpr, given, true, size, power):
    """As the definition's TERMS."""
    if TERM == 0:
        term = size / tl.maximum(tl.abs(true), _LEAST_TARGET)
    elif TERM == 1:
        term = tl.where(tl.abs(true) < _LEAST_TARGET, 1, 0)
    elif TERM == 2:
        term = tl.where(size > 0, 2 * size / (tl.abs(given) + tl.abs(true)), 0)
    elif TERM == 3:
        term = tl.abs(true)
    elif TERM == 4:
        near = tl.minimum(size, 20)
        grown = _expm1(near)
        term = _log1p(grown * grown / (2 * grown + 2)) + (size - near)
    elif TERM == 5:
        logarithm = _log1p(size / (1 + tl.minimum(given, true)))
        term = logarithm * logarithm
    else:
        term = tl.exp(power * tl.log(size))
    return term


# In both of these, the rounding of the value near 1 cancels in the quotient. In float64, `exp` and `log` are not the
# card's approximations.


@triton.jit
def _log1p(x):
    rounded = 1 + x
    return tl.where((rounded == 1) | (x == INF), x, tl.log(rounded) * (x / (rounded - 1)))


@triton.jit
def _expm1(x):
    rounded = tl.exp(x)
    return tl.where(rounded == 1, x, (rounded - 1) * (x / tl.log(rounded)))
