"""Counting pairs of a true and a predicted class.

The counts are a matrix `[true, predicted]` or, in memory linear in the classes, a table `[3, classes]` of hits, misses
by true class, and misses by predicted class.
"""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.counting.choices import Choice, choose
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import Screen


def count_pairs(
    preds: Tensor, target: Tensor, classes: int, ignore_index: int | None, matrix: bool, constants: Constants
) -> Parts:
    """The part "counts" and the faults, for scores `[N, classes, ...]` or labels like the target."""
    screen, choice = Screen(constants), choose(preds, target, 1, constants)
    target = screen.labels("bad_target", target, classes, ignore_index)
    predicted = predict(screen, choice, target, classes, 1)
    return {"counts": pair_cells(predicted, target, screen.amounts(), classes, matrix), **screen.parts()}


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
