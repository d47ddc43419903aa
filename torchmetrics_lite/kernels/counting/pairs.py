"""Counting pairs of a true and a predicted class.

The counts are a matrix `[true, predicted]` or, in memory linear in the classes, a table `[3, classes]` of hits, misses
by true class, and misses by predicted class.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import Screen


class Choice(NamedTuple):
    """All that counting needs of each sample's scores, or of its predicted label."""

    best: Tensor
    best_score: Tensor | None = None  # NaN if any score is. None for labels
    ahead: Tensor | None = None  # how many classes come before the target, if more than the best one counts


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    """The part "counts" and the faults, for scores `[N, classes, ...]` or labels like the target."""
    screen, choice = Screen(constants), choose(preds, target, 1, constants)
    target = screen.labels("bad_target", target, classes, ignore_index)
    predicted = predict(screen, choice, target, classes, 1)
    return {"counts": pair_cells(predicted, target, screen.amounts(), classes, matrix), **screen.parts()}


def choose(preds: Tensor, target: Tensor, top_k: int, constants: Constants) -> Choice:
    """Each sample's best class, the lowest of equals. The target need not have been screened yet."""
    if preds.ndim == target.ndim:
        return Choice(preds)
    best_score, best = preds.max(1)
    if top_k == 1:
        return Choice(best, best_score)
    classes = preds.shape[1]
    column = target.long().clamp(0, classes - 1).unsqueeze(1)
    own_score = preds.gather(1, column)
    labels = constants.get(np.arange(classes), torch.int64, preds.device, f"{classes} labels")
    lower = labels.view(-1, *[1] * (target.ndim - 1)) < column
    return Choice(best, best_score, torch.where(lower, preds >= own_score, preds > own_score).sum(1))


def predict(screen: Screen, choice: Choice, target: Tensor, classes: int, top_k: int) -> Tensor:
    """The screened target where it is among the `top_k` best classes, and else the best."""
    if choice.best_score is None:
        return screen.labels("bad_preds", choice.best, classes)
    screen.numbers("nan_preds", choice.best_score)
    return choice.best if choice.ahead is None else torch.where(choice.ahead < top_k, target, choice.best)


def pair_cells(predicted: Tensor, target: Tensor, amounts: Tensor | None, classes: int, matrix: bool) -> Cells:
    """The cells that each element adds to; the first dimension is still the batch."""
    if matrix:
        return Cells(Scatter(torch.add(predicted, target, alpha=classes), amounts))
    miss = predicted != target
    missed = miss.long() if amounts is None else amounts * miss
    return Cells(Scatter(torch.add(target, miss, alpha=classes), amounts), Scatter(predicted, missed, 2 * classes))


def linear_counts(matrix: Tensor) -> Tensor:
    """The table `[3, classes]` of a confusion matrix."""
    hits = matrix.diagonal()
    return torch.stack([hits, matrix.sum(1) - hits, matrix.sum(0) - hits])
