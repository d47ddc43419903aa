"""Counting pairs of a true and a predicted class.

The counts are a matrix `[true, predicted]` or, in memory linear in the classes, a table `[3, classes]` of hits, misses
by true class, and misses by predicted class.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.kernels.counting.choices import Choice, choose
from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import Screen


class Pairing(NamedTuple):
    """How pairs are counted."""

    classes: int  # all labels lie below it
    ignore_index: int | None
    top_k: int = 1
    table: str = "linear"  # or "matrix"; or "pooled", a linear one of two classes in which every target is class 0
    samplewise: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """That of one table."""
        classes = 2 if self.table == "pooled" else self.classes
        return classes if self.table == "matrix" else 3, classes


def _by_loop(preds: Tensor, target: Tensor, weight: Any, best_score: Any, _: Any, pairing: Pairing, *__: Any) -> Parts:
    if best_score is not None or not pairing.samplewise or pairing.top_k > 1 or pairing.table != "linear":
        return NotImplemented
    counts = loops.count_pairs(preds, target, weight, pairing.classes, pairing.ignore_index, 1, False, True)
    return counts if counts is NotImplemented else {"counts": counts[0]}


@kernel(cpu=_by_loop, triton=True)
def count_pairs(
    preds: Tensor,
    target: Tensor,
    weight: Tensor | None,
    best_score: Tensor | None,
    ahead: Tensor | None,
    pairing: Pairing,
    constants: Constants,
) -> Parts:
    """The part "counts" and the faults, for scores `[N, classes, ...]`, labels like the target, or a whole Choice.

    If they are samplewise, the counts are a tensor with a table for each sample.
    """
    screen, classes = Screen(constants), pairing.classes
    choice = choose(preds, target, pairing.top_k, constants) if best_score is None else Choice(preds, best_score, ahead)
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, classes, pairing.ignore_index)
    predicted = predict(screen, choice, target, classes, pairing.top_k)
    if pairing.table == "pooled":
        predicted, target = (predicted != target).long(), torch.zeros_like(target)
    cells = _pair_cells(predicted, target, screen.amounts(weight), pairing.shape[1], pairing.table == "matrix")
    return {"counts": cells.per_sample(pairing.shape) if pairing.samplewise else cells, **screen.parts()}


def predict(screen: Screen, choice: Choice, target: Tensor, classes: int, top_k: int) -> Tensor:
    """The screened target where it is among the `top_k` best classes, and else the best."""
    if choice.best_score is None:
        return screen.labels("bad_preds", choice.best, classes)
    screen.numbers("nan_preds", choice.best_score)
    return choice.best if choice.ahead is None else torch.where(choice.ahead < top_k, target, choice.best)


def _pair_cells(predicted: Tensor, target: Tensor, amounts: Tensor | None, classes: int, matrix: bool) -> Cells:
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
