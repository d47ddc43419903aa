"""Counting each sample on its own."""

from torch import Tensor

from torchmetrics_lite.kernels.counting.labels import Decision, label_cells
from torchmetrics_lite.kernels.counting.pairs import choose, pair_cells, predict
from torchmetrics_lite.kernels.dispatch import kernel
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen


@kernel("numpy")
def pairs_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, classes: int, ignore_index: int | None, constants: Constants
) -> Parts:
    """As `count_pairs`, with "counts" `[N, 3, classes]`."""
    screen, choice = Screen(constants), choose(preds, target, 1, constants)
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, classes, ignore_index)
    cells = pair_cells(predict(screen, choice, target, classes, 1), target, screen.amounts(weight), classes, False)
    return {"counts": cells.per_sample((3, classes)), **screen.parts()}


@kernel("numba", "numpy", numba_from=2**16, numba_if=lambda preds, target, weight, *_: weight is None)
def labels_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, constants: Constants
) -> Parts:
    """As `count_labels`, with "counts" `[N, labels, 2, 2, 2]`."""
    parts = label_cells(preds, target, weight, decision, constants)
    return {**parts, "counts": parts["counts"].per_sample((decision.labels or 1, 2, 2, 2))}
