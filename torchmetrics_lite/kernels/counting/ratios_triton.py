# mypy: allow-untyped-defs, allow-incomplete-defs
"""A score from its table of counts, in one program."""

from collections.abc import Iterator
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.kernels.counting.ratios import Ratio
from torchmetrics_lite.kernels.cuda.trials import awkward

_BLOCK = tl.constexpr(256)


def mean_ratio(counts: Tensor, logits: Tensor | None, ratio: Ratio) -> Tensor:
    by_class, as_logits = counts.ndim == 2, counts.ndim > 2 and counts.stride(-1) > counts.stride(-2)
    value = counts.new_empty((), dtype=torch.float64)
    table = (counts.mT if as_logits else counts).contiguous()
    numbers = map(float, (*ratio.part, *ratio.whole, ratio.zero_division))
    options = ratio.average == "micro", ratio.average == "weighted", ratio.needs_samples, ratio.ignored
    _mean[(1,)](table, counts.shape[1 if by_class else 0], logits, as_logits, *numbers, *options, value, by_class)
    return value


def mean_ratio_trials(counts: Tensor, logits: Tensor | None, ratio: Ratio) -> Iterator[tuple[Any, ...]]:
    for shape in [(261, 2, 2, 2), (3, 261)][: 2 if logits is None else 1]:
        for usual, flag in (((0,), 0), ((0, 0, 0, 0, 1, 9), 0), ((0, 2, 5), 1)):
            yield awkward(counts, shape, usual), awkward(logits, (), [flag]), ratio


@triton.jit(do_not_specialize=["columns", "ignored"])
def _mean(
    counts,
    columns: tl.int64,
    logits,
    as_logits,
    part_tp: tl.float64,
    part_fp: tl.float64,
    part_fn: tl.float64,
    part_tn: tl.float64,
    whole_tp: tl.float64,
    whole_fp: tl.float64,
    whole_fn: tl.float64,
    whole_tn: tl.float64,
    zero_division: tl.float64,
    micro,
    weighted,
    needs_samples,
    ignored,
    value,
    BY_CLASS: tl.constexpr,
):
    zero = tl.zeros((_BLOCK,), tl.float64)
    samples = zero
    if BY_CLASS:
        for start in range(0, 2 * columns, _BLOCK):
            cell = start + tl.arange(0, _BLOCK).to(tl.int64)
            samples += _count(counts, cell, cell < 2 * columns)
    elif logits is not None:
        as_logits ^= tl.load(logits)
    total = tl.sum(samples)
    parts, wholes, values, classes, supported, support = zero, zero, zero, zero, zero, zero
    for start in range(0, columns, _BLOCK):
        column = start + tl.arange(0, _BLOCK).to(tl.int64)
        exists = column < columns
        if BY_CLASS:
            tp, fn = _count(counts, column, exists), _count(counts, columns + column, exists)
            fp = _count(counts, 2 * columns + column, exists)
            tn = tl.where(exists, tl.maximum(total - (tp + fn) - fp, 0), 0)
            counted = (tp + fn + fp > 0) & (column != ignored)
        else:
            own = tl.where(as_logits, 1, 2)  # this reading's step among a label's eight cells
            cells = counts + 8 * column
            tn = _count(cells, 0, exists) + _count(cells, 3 - own, exists)
            fp = _count(cells, own, exists) + _count(cells, 3, exists)
            fn = _count(cells, 4, exists) + _count(cells, 7 - own, exists)
            tp = _count(cells, 4 + own, exists) + _count(cells, 7, exists)
            counted = exists
        part = part_tp * tp + part_fp * fp + part_fn * fn + part_tn * tn
        whole = whole_tp * tp + whole_fp * fp + whole_fn * fn + whole_tn * tn
        share = _share(part, whole, zero_division)
        known = share == share
        parts, wholes = parts + part, wholes + whole
        values, classes = values + tl.where(counted & known, share, 0), classes + tl.where(counted & known, 1, 0)
        supported, support = supported + tl.where(known, share * (tp + fn), 0), support + tl.where(known, tp + fn, 0)
    mean = _share(tl.sum(values), tl.sum(classes), zero_division)
    mean = tl.where(weighted, _share(tl.sum(supported), tl.sum(support), mean), mean)
    pooled = tl.sum(parts) / tl.sum(wholes)  # NaN with no samples
    mean = tl.where(micro, tl.where(pooled == pooled, pooled, zero_division), mean)
    tl.store(value, tl.where(needs_samples & (pooled != pooled), pooled, mean))


@triton.jit
def _count(counts, cell, exists):
    return tl.load(counts + cell, exists, other=0).to(tl.float64)


@triton.jit
def _share(part, whole, if_none):
    return tl.where(whole > 0, part / whole, if_none)
