"""The argmax, the checks and the count of a batch in one launch."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

_FAULTS = ("bad_target", "bad_preds", "nan_preds")
_LABELS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_SCORES = (torch.float16, torch.bfloat16, torch.float32)


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    scored, shape = preds.ndim > target.ndim, (classes if matrix else 3, classes)
    if target.dtype not in _LABELS or preds.dtype not in (_SCORES if scored else _LABELS):
        return NotImplemented
    if not target.numel() or math.prod(shape) > 2**20:  # clearing a larger table costs more than the launches saved
        return NotImplemented
    counts = target.new_zeros(shape, dtype=torch.int64)
    faults = target.new_zeros(len(_FAULTS), 2, dtype=torch.float64)
    faults.select(1, 1).fill_(-math.inf)
    positions = target.numel() // len(target)
    columns = min(triton.next_power_of_2(classes), 256 if positions == 1 else 8) if scored else 1
    rows = max(1024 // columns, 4)
    with torch.cuda.device_of(target):
        count_kernel[(triton.cdiv(target.numel(), rows),)](
            preds.contiguous(),
            target.contiguous(),
            counts,
            faults,
            target.numel(),
            positions,
            ignore_index or 0,
            CLASSES=classes,
            IGNORING=ignore_index is not None,
            SCORED=scored,
            MATRIX=matrix,
            ROWS=rows,
            COLUMNS=columns,
        )
    unused = "bad_preds" if scored else "nan_preds"
    return {"counts": counts, **{name: part for name, part in zip(_FAULTS, faults, strict=True) if name != unused}}


@triton.jit
def _refuse(fault, bad, values):  # type: ignore[no-untyped-def]
    count = tl.sum(bad.to(tl.int32))
    if count > 0:
        tl.atomic_add(fault, count.to(tl.float64))
        tl.atomic_max(fault + 1, tl.max(tl.where(bad, values.to(tl.float64), -math.inf)))


@triton.jit
def count_kernel(  # type: ignore[no-untyped-def]
    preds,
    target,
    counts,
    faults,
    size,
    positions,
    ignored,
    CLASSES: tl.constexpr,
    IGNORING: tl.constexpr,
    SCORED: tl.constexpr,
    MATRIX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    element = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    keep = element < size
    true = tl.load(target + element, keep, other=0).to(tl.int64)
    if IGNORING:
        keep = keep & (true != ignored)
    bad = keep & ((true < 0) | (true >= CLASSES))
    _refuse(faults, bad, true)
    keep = keep ^ bad

    if SCORED:
        first = preds + element // positions * CLASSES * positions + element % positions
        top = tl.full((ROWS,), -math.inf, tl.float32)
        predicted = tl.zeros((ROWS,), tl.int64)
        nans = tl.zeros((ROWS,), tl.int32)
        for start in range(0, CLASSES, COLUMNS):
            label = start + tl.arange(0, COLUMNS).to(tl.int64)
            wanted = keep[:, None] & (label < CLASSES)[None, :]
            scores = tl.load(first[:, None] + label[None, :] * positions, wanted, other=-math.inf).to(tl.float32)
            nans += tl.sum((scores != scores).to(tl.int32), 1)
            scores = tl.where(scores == scores, scores, -math.inf)
            best = tl.max(scores, 1)
            lowest_best = tl.min(tl.where(scores == best[:, None], label[None, :], CLASSES), 1)
            predicted = tl.where(best > top, lowest_best, predicted)
            top = tl.maximum(top, best)
        bad = keep & (nans > 0)
        _refuse(faults + 4, bad, tl.full((ROWS,), -math.inf, tl.float64))
    else:
        predicted = tl.load(preds + element, keep, other=0).to(tl.int64)
        bad = keep & ((predicted < 0) | (predicted >= CLASSES))
        _refuse(faults + 2, bad, predicted)
    keep = keep ^ bad

    one = tl.full((ROWS,), 1, tl.int64)
    if MATRIX:
        tl.atomic_add(counts + true * CLASSES + predicted, one, keep, sem="relaxed")
    else:
        miss = predicted != true
        tl.atomic_add(counts + true + tl.where(miss, CLASSES, 0), one, keep, sem="relaxed")
        tl.atomic_add(counts + predicted + 2 * CLASSES, one, keep & miss, sem="relaxed")
