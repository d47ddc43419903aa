# mypy: allow-untyped-defs, allow-incomplete-defs
"""The histograms of binned curves, with no atomic in global memory.

A program has a few columns of a run of samples, and its own cells for them, so every sum has a fixed order. It counts
in registers. Weights, and counts of more bins than fit there, are added to its cells in memory, a tile at a time.

The log-odds of a class need the sample's other logits. With few classes each program works out that summary for itself.
With many, a first launch writes it down, and so the scores are read twice.
"""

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
    program_number,
    refuse,
    report,
    room_for_faults,
)
from torchmetrics_lite.kernels.cuda.trials import few_like
from torchmetrics_lite.kernels.cuda.walk_triton import (
    NO_SPILLS,
    addresses,
    locate,
    most_pieces,
    own_tiles,
    read,
    walk_over,
    walking,
    widened,
)
from torchmetrics_lite.kernels.curves.binning import Grid
from torchmetrics_lite.kernels.curves.scores import Scoring
from torchmetrics_lite.kernels.curves.scores_triton import (
    NAN_PREDS,
    awkward_batches,
    bin_of,
    comparable_type,
    outside_probabilities,
    screen_targets,
    totalled,
    with_columns,
)
from torchmetrics_lite.kernels.sums.softmax_triton import ROW_TILE, row_tile, some_classes
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_IN_REGISTERS = 2048  # cells of one reading. With more, the histogram of Triton 3.6 spills registers
_WIDEST, _TILE = 8, 1024  # columns and scores in a tile
_LONG_ROW = 256  # bytes of a sample's scores, beside which the 20 of its summary are few
_MOST_CELLS = 2**23  # past these, a batch with fewer scores than cells is better scattered
_LIMIT = tl.constexpr(torch.finfo(torch.float64).max / 4)


def bin_scores(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, grid: Grid, constants: Constants
) -> Parts:
    tensors, multiclass = with_columns(scores, target, weight, scoring), scoring.task == "multiclass"
    columns, count = tensors[0].shape[1], len(grid.logits)
    shape, steps = (len(scoring.readings), columns, 2, count + 1), count.bit_length()
    if math.prod(shape) > min(max(_MOST_CELLS, scores.numel()), 2**30):
        return NotImplemented
    width = min(triton.next_power_of_2(columns), _WIDEST)
    if in_registers := weight is None and 2 << steps <= _IN_REGISTERS:
        width = min(width, _IN_REGISTERS // (2 << steps))
    block = _TILE // width if in_registers else min(32, 128 // width)  # all pairs of its samples are compared
    summary: list[Any] = [None, None]
    if multiclass and columns * scores.itemsize >= _LONG_ROW:
        kinds = (3, comparable_type(scores)), (1, torch.float64)
        summary = [scores.new_empty((*target.shape, n), dtype=dtype).movedim(-1, 1) for n, dtype in kinds]
    most = most_pieces(tensors, math.prod(shape) * (1 if summary[0] is None else 4))  # a summary takes its share too
    walk = walk_over([*tensors, *summary], block, -(-columns // width), most=most)
    if walk is None:
        return NotImplemented
    # A fused multiply-add could round an exponential to the grid of `log_odds` in another way.
    options = {"LOGITS": True in scoring.readings, "enable_fp_fusion": False, **NO_SPILLS}
    if summary[0] is not None:
        rows, across = row_tile(scores)
        first = walk_over([scores, *summary], rows)
        _summarise[first.grid](*first.views, *first.sizes, columns, rows, across, **options)
    pieces = scores.new_empty((walk.grid[1], *shape), dtype=torch.int64 if weight is None else torch.float64)
    evidence, faults = scores.new_empty(math.prod(walk.grid), dtype=torch.int64), room_for_faults(scores, walk.grid)
    real = comparable_type(scores)
    cuts = [
        grid.cuts(logits, dtype, scores.device, constants) if logits in scoring.readings else None
        for logits, dtype in ((False, real), (True, torch.float64 if multiclass else real))
    ]
    arguments = *walk.views, *walk.sizes, columns, scoring.ignore_index, *cuts, count, pieces, evidence, faults
    options |= {"num_warps": 16} if in_registers else {"num_warps": block * width // 32, "maxnreg": 255}
    _bin[walk.grid](*arguments, multiclass, in_registers, block, width, steps, **options)
    return totalled("histogram", pieces, evidence, faults, scoring)


def bin_scores_trials(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, grid: Grid, constants: Constants
) -> Iterator[tuple[Any, ...]]:
    columns = 1 if scoring.task == "binary" else few_like(scores.shape[1], ROW_TILE // 2)
    grid = grid if len(grid.logits) <= _IN_REGISTERS else Grid.of(_IN_REGISTERS)
    in_registers = weight is None and 2 * len(grid.logits) < _IN_REGISTERS
    samples = 29 if columns > _WIDEST else 4 * (_TILE // columns if in_registers else 32) + 5  # for several programs
    for batch in awkward_batches(scores, target, weight, scoring, columns, samples):
        yield *batch, grid, Constants()


@triton.jit
def _clamped(logits):
    limit = tl.full((), _LIMIT, tl.float64)
    return tl.minimum(tl.maximum(widened(logits), -limit), limit)


@triton.jit
def _shares(logits, second, classes):
    """`exp(logit - second)`, on the grid where `log_odds` takes their sum. The best class gets 1."""
    grid = tl.full((), 1, tl.int32)
    while grid < classes:
        grid *= 2
    return (tl.exp(tl.minimum(_clamped(logits) - _clamped(second), 0)) + grid) - grid


@triton.jit
def _summary(scores, place, wanted, classes, WIDTH: tl.constexpr, LOGITS: tl.constexpr):
    """For each sample: its least, second greatest and greatest score, and the `total` of `log_odds` or NaN."""
    real: tl.constexpr = tl.float64 if scores[0].dtype.element_ty == tl.float64 else tl.float32
    top = tl.full((wanted.shape[0], WIDTH), -INF, real)
    least, runner_up, nans = -top, top, tl.zeros(top.shape, tl.int32)
    for start in range(0, classes, WIDTH):
        score, inside, _column = some_classes(scores, place, wanted, start, classes, WIDTH)
        nans |= (score != score).to(tl.int32)
        least = tl.where(inside & (score < least), score, least)
        score = tl.where(inside & (score == score), score, -INF)
        runner_up, top = tl.maximum(runner_up, tl.minimum(top, score)), tl.maximum(top, score)
    best = tl.max(top, 1, keep_dims=True)
    tied = tl.sum((top == best).to(tl.int32), 1, keep_dims=True) > 1
    second = tl.where(tied, best, tl.max(tl.where(top == best, runner_up, top), 1, keep_dims=True))
    shares = tl.zeros(top.shape, tl.float64)
    if LOGITS:
        for start in range(0, classes, WIDTH):  # the scores are in the cache by now
            logit, there, _column = some_classes(scores, place, wanted, start, classes, WIDTH)
            shares += tl.where(there, _shares(logit, second, classes), 0)
    total = tl.where(tl.max(nans, 1, keep_dims=True) > 0, INF - INF, tl.sum(shares, 1, keep_dims=True) - 1)
    return tl.min(least, 1, keep_dims=True), second, best, total


@triton.jit
def _log_odds(logits, second, best, total, classes):
    """As `log_odds`. For `log1p(x)` it has `log(1 + x)`, whose error is far within the allowance of a `Grid`."""
    gap, leads = _clamped(best) - _clamped(second), _clamped(logits) > _clamped(second)
    others = tl.where(leads, total, 1 + (total - _shares(logits, second, classes)) * tl.exp(-gap))
    return tl.where(leads, gap, _clamped(logits) - _clamped(best)) - tl.log(others)


@walking
def _summarise(
    scores,
    extremes,
    totals,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    classes,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
    LOGITS: tl.constexpr,
):
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, _ = locate(tile, middle, inner, BLOCK)
        summary = _summary(scores, place, exists, classes, WIDTH, LOGITS)
        for index in tl.static_range(3):
            tl.store(addresses(extremes, place, index), summary[index], exists)
        tl.store(addresses(totals, place, 0), summary[3], exists)


@triton.jit
def _add_in_memory(table, cells, keep, amounts):
    """The first score of a cell adds the amounts of all that share it, so that no two threads write to one."""
    rows = tl.arange(0, cells.shape[0])[:, None]
    cells = tl.where(keep, cells, -1)
    same = cells[:, None, :] == cells[None, :, :]
    first = keep & (tl.min(tl.where(same, rows[:, None, :], cells.shape[0]), 0) == rows)
    sums = tl.load(table + cells, first, other=0) + tl.sum(tl.where(same, amounts[:, None, :], 0), 0)
    tl.debug_barrier()
    tl.store(table + cells, sums, first)
    tl.debug_barrier()  # other threads read these stores for the next tile


@triton.jit
def _add(counts, table, bins, row, keep, weight, count, STEPS: tl.constexpr, IN_REGISTERS: tl.constexpr):
    """Add a tile to the `counts`, whose rows have `2**STEPS` bins, or else to the program's `table`."""
    if IN_REGISTERS:
        cells = tl.reshape((row << STEPS) + bins, (bins.numel,), can_reorder=False)
        counts += tl.histogram(cells, counts.shape[0], tl.reshape(tl.broadcast_to(keep, bins.shape), (bins.numel,)))
    else:
        _add_in_memory(table, row * (count + 1) + bins, keep, weight.to(table.dtype.element_ty))
    return counts


@triton.jit
def _store(table, counts, rows, count, STEPS: tl.constexpr):
    cells = tl.arange(0, counts.shape[0])
    row, place = cells >> STEPS, cells & ((1 << STEPS) - 1)
    tl.store(table + row * (count + 1) + place, counts, (row < rows) & (place <= count))


@walking
def _bin(
    scores,
    target,
    weights,
    extremes,
    totals,
    tiles: tl.int64,
    middle: tl.int64,
    inner: tl.int64,
    columns,
    ignored,
    cuts,
    logit_cuts,
    count,
    pieces,
    evidence,
    faults,
    MULTICLASS: tl.constexpr,
    IN_REGISTERS: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
    STEPS: tl.constexpr,
    LOGITS: tl.constexpr,
):
    """The cuts of a reading that is ruled out are None, and so is a summary that has not been written down."""
    start, size = tl.program_id(2) * WIDTH, columns * 2 * (count + 1)
    rows, readings = 2 * tl.minimum(columns - start, WIDTH), 1 if cuts is None or logit_cuts is None else 2
    table = pieces + tl.program_id(1).to(tl.int64) * readings * size + start * 2 * (count + 1)
    logit_table = table + (readings - 1) * size
    as_given = tl.zeros((WIDTH << (STEPS + 1) if IN_REGISTERS else 1,), tl.int32)
    as_logits = as_given
    if not IN_REGISTERS:
        for cleared in range(0, rows * (count + 1), 1024):
            cells = cleared + tl.arange(0, 1024)
            tl.store(table + cells, 0, cells < rows * (count + 1))
            tl.store(logit_table + cells, 0, cells < rows * (count + 1))
        tl.debug_barrier()
    found, outliers = no_faults(), tl.zeros((), tl.int64)
    lanes = tl.arange(0, WIDTH)[None, :]
    first, end = own_tiles(tiles)
    for tile in range(first, end):
        place, exists, _ = locate(tile, middle, inner, BLOCK)
        score, inside, column = some_classes(scores, place, exists, start, columns, WIDTH)
        if MULTICLASS:
            found, keep, true, weight = screen_targets(found, exists, target, weights, place, 0, columns, ignored)
            if totals is None:
                least, second, best, total = _summary(scores, place, keep, columns, WIDTH, LOGITS)
            else:
                least, second = read(extremes, place, 0, keep, False), read(extremes, place, 1, keep, False)
                best, total = read(extremes, place, 2, keep, False), read(totals, place, 0, keep, False)
            nan, label, key = (
                total != total,
                (true == column).to(tl.int32),
                _log_odds(score, second, best, total, columns),
            )
        else:
            own = column.to(tl.int64)
            found, keep, label, weight = screen_targets(found, inside, target, weights, place, own, 2, ignored)
            nan, least, best, key = score != score, score, score, score
        found, keep = refuse(found, NAN_PREDS, keep & nan, None), keep & ~nan
        outliers += tl.sum((keep & outside_probabilities(least, best, scores)).to(tl.int32))
        row, counted = 2 * lanes + label, keep & inside
        if cuts is not None:
            bins = bin_of(score, cuts, count, STEPS)
            as_given = _add(as_given, table, bins, row, counted, weight, count, STEPS, IN_REGISTERS)
        if logit_cuts is not None:
            bins = bin_of(key, logit_cuts, count, STEPS)
            as_logits = _add(as_logits, logit_table, bins, row, counted, weight, count, STEPS, IN_REGISTERS)
    if IN_REGISTERS:
        if cuts is not None:
            _store(table, as_given, rows, count, STEPS)
        if logit_cuts is not None:
            _store(logit_table, as_logits, rows, count, STEPS)
    if MULTICLASS:  # every chunk of the classes has screened the same samples
        found, outliers = tl.where(start == 0, found, no_faults()), tl.where(start == 0, outliers, 0)
    tl.store(evidence + program_number(), outliers)
    report(faults, found)
