"""Counting each sample on its own."""

from typing import Any

from torch import Tensor

from torchmetrics_lite.kernels.counting.choices import choose
from torchmetrics_lite.kernels.counting.labels import Decision, label_cells
from torchmetrics_lite.kernels.counting.pairs import pair_cells, predict
from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen


def _pairs_loop(preds: Tensor, target: Tensor, weight: Any, classes: int, ignore_index: Any, _: Constants) -> Parts:
    counts = loops.count_pairs(preds, target, weight, classes, ignore_index, 1, False, True)
    return counts if counts is NotImplemented else {"counts": counts[0]}


def _labels_loop(preds: Tensor, target: Tensor, weight: Any, decision: Decision, _: Constants) -> Parts:
    parts = loops.count_labels(preds, target, weight, decision, True)
    return parts if parts is NotImplemented else {**parts, "counts": parts["counts"][0]}


@kernel(cpu=_pairs_loop)
def pairs_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, classes: int, ignore_index: int | None, constants: Constants
) -> Parts:
    """As `count_pairs`, with "counts" `[N, 3, classes]`."""
    screen, choice = Screen(constants), choose(preds, target, 1, constants)
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, classes, ignore_index)
    cells = pair_cells(predict(screen, choice, target, classes, 1), target, screen.amounts(weight), classes, False)
    return {"counts": cells.per_sample((3, classes)), **screen.parts()}


@kernel(cpu=_labels_loop)
def labels_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, constants: Constants
) -> Parts:
    """As `label_cells`, with "counts" `[N, labels, 2, 2, 2]`."""
    parts = label_cells(preds, target, weight, decision, constants)
    return {**parts, "counts": parts["counts"].per_sample((decision.labels or 1, 2, 2, 2))}
