# mypy: allow-untyped-defs, allow-incomplete-defs
"""The centred moments of two sides, as a kernel carries them from tile to tile.

For each column that is the weight; the greatest weight of one element; for either side the anchor, the offset and the
squared deviations; and the products. The anchor is the first element of the greatest weight, as in the definition.
"""

import triton
import triton.language as tl
from torch import Tensor

MOMENT_ROWS = 11  # `[5, 2]` as the field has them, and the greatest weight
_ROWS = tl.constexpr(MOMENT_ROWS)
_PIECES, _COLUMNS = tl.constexpr(64), tl.constexpr(4)  # in a tile


def gathered(pieces: Tensor) -> Tensor:
    """The moments `[5, 2, columns]` of all the `[pieces, MOMENT_ROWS, columns]` that programs have stored."""
    count, _, columns = pieces.shape
    if count > 1:
        every, pieces = pieces, pieces.new_empty(1, MOMENT_ROWS, columns)
        _gather[(triton.cdiv(columns, _COLUMNS.value),)](every, count, columns, pieces)
    return pieces[0, :10].view(5, 2, columns)


@triton.jit
def no_moments(WIDTH: tl.constexpr):
    zero = tl.zeros((WIDTH,), tl.float64)
    return zero, zero, zero, zero, zero, zero, zero, zero, zero


@triton.jit
def absorb(moments, weight, heaviest, first, second, products, PAIRS: tl.constexpr):
    """The moments with `[groups, columns]` more. A side has each group's anchor, offset and squared deviations.

    An element is a group that is its own anchor. Without PAIRS, only the second side is kept.
    """
    before, added, top = moments[0], tl.sum(weight, 0), tl.max(heaviest, 0)
    group = tl.arange(0, weight.shape[0])[:, None]
    chosen = group == tl.min(tl.where(heaviest == top[None, :], group, weight.shape[0]), 0)[None, :]
    total = before + added
    some = tl.where(total > 0, total, 1)
    step = weight, added, chosen, top > moments[1], before / some, added / some
    pull = before * step[5]
    others, other_deviations, other_gap = _absorb_side(moments[5:8], second, step, pull)
    ours, product = moments[2:5], moments[8]
    if PAIRS:
        ours, deviations, gap = _absorb_side(ours, first, step, pull)
        product += tl.sum(products + weight * deviations * other_deviations, 0) + gap * pull * other_gap
    return total, tl.maximum(top, moments[1]), ours[0], ours[1], ours[2], others[0], others[1], others[2], product


@triton.jit
def _absorb_side(side, groups, step, pull):
    """The side with the groups; their deviations from their own mean; and the gap between the two means."""
    weight, added, chosen, moves, old_share, new_share = step
    anchor = tl.where(moves, tl.sum(tl.where(chosen, groups[0], 0), 0), side[0])
    offset = tl.where(old_share > 0, (side[0] - anchor) + side[1], 0)
    shifted = (groups[0] - anchor[None, :]) + groups[1]
    mean = tl.sum(weight * shifted, 0) / tl.where(added > 0, added, 1)
    deviations, gap = shifted - mean[None, :], mean - offset
    squares = side[2] + tl.sum(groups[2] + weight * deviations * deviations, 0) + gap * pull * gap
    return (anchor, offset * old_share + mean * new_share, squares), deviations, gap


@triton.jit
def store_moments(pieces, piece, column, columns, moments):
    weight, heaviest, anchor, offset, squares, other_anchor, other_offset, other_squares, product = moments
    rows = (
        weight,
        weight,
        anchor,
        other_anchor,
        offset,
        other_offset,
        squares,
        other_squares,
        product,
        product,
        heaviest,
    )
    for row in tl.static_range(_ROWS):
        tl.store(pieces + (piece * _ROWS + row) * columns + column, rows[row], column < columns)


@triton.jit
def _row(at, row):
    return tl.load(at[0] + row * at[1], at[2], other=0)


@triton.jit(do_not_specialize=["count", "columns"])
def _gather(pieces, count: tl.int64, columns: tl.int64, result):
    column = tl.program_id(0).to(tl.int64) * _COLUMNS + tl.arange(0, _COLUMNS)
    moments = no_moments(_COLUMNS)
    for start in range(0, count, _PIECES):
        piece = start + tl.arange(0, _PIECES)[:, None]
        at = pieces + piece * _ROWS * columns + column[None, :], columns, (piece < count) & (column < columns)[None, :]
        first, second = (_row(at, 2), _row(at, 4), _row(at, 6)), (_row(at, 3), _row(at, 5), _row(at, 7))
        moments = absorb(moments, _row(at, 0), _row(at, 10), first, second, _row(at, 8), True)
    store_moments(result, 0, column, columns, moments)
