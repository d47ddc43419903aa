"""Counting pairs of a true and a predicted class.

The counts are a matrix `[true, predicted]` or, in memory linear in the classes, a table `[3, classes]` of hits, misses
by true class, and misses by predicted class.
"""

from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel
from torchmetrics_lite.kernels.parts import Cells
from torchmetrics_lite.kernels.screening import Screen

__all__ = ["count_pairs", "is_map", "linear_counts", "pair_cells", "predict"]


def is_map(preds: Tensor, target: Tensor, classes: int, *_: Any) -> bool:
    """Whether the table is small and the classes are not the innermost dimension, as in segmentation."""
    return classes <= 256 and (preds.ndim == target.ndim or (preds.stride(1) > 1 and preds.is_contiguous()))


@kernel("numba", "numpy", "triton", numba_from=2**20, numba_if=is_map)
def count_pairs(preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool) -> dict[str, Any]:
    """The part "counts" and the faults, for scores `[N, classes, ...]` or labels like the target."""
    screen = Screen()
    target = screen.labels("bad_target", target, classes, ignore_index)
    predicted = predict(screen, preds, target, classes, 1)
    return {"counts": pair_cells(screen, predicted, target, classes, matrix, None), **screen.faults}


def predict(screen: Screen, preds: Tensor, target: Tensor, classes: int, top_k: int) -> Tensor:
    """The target where it is among the `top_k` best classes, and else the best. Ties go to the lower class."""
    if preds.ndim == target.ndim:
        return screen.labels("bad_preds", preds, classes)
    best_score, best = preds.max(1)  # NaN if any score is
    screen.numbers("nan_preds", best_score)
    if top_k == 1:
        return best
    column = screen.masked(target).unsqueeze(1)
    own_score = preds.gather(1, column)
    lower = torch.arange(classes, device=preds.device).view(-1, *[1] * (target.ndim - 1)) < column
    ahead = (preds > own_score) | ((preds == own_score) & lower)
    return torch.where(ahead.sum(1) < top_k, target, best)


def pair_cells(
    screen: Screen, predicted: Tensor, target: Tensor, classes: int, matrix: bool, weight: Tensor | None
) -> Cells:
    """The cells that each element adds to; the first dimension is still the batch."""
    predicted, target = screen.masked(predicted), screen.masked(target)
    amount = screen.amounts(weight)
    if matrix:
        return Cells(torch.add(predicted, target, alpha=classes), amount)
    miss = predicted != target
    amount = torch.ones_like(miss) if amount is None else amount
    index = torch.stack([target + classes * miss, predicted + 2 * classes], -1)
    return Cells(index, torch.stack([amount, amount * miss], -1))


def linear_counts(matrix: Tensor) -> Tensor:
    hits = matrix.diagonal()
    return torch.stack([hits, matrix.sum(1) - hits, matrix.sum(0) - hits])
