"""Counting each sample on its own by NumPy's `bincount`, with a stretch of cells for each sample."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import all_labels, best_classes, scores_of
from torchmetrics_lite.kernels.counting.labels import Decision
from torchmetrics_lite.kernels.counting.labels_numpy import count_labels
from torchmetrics_lite.kernels.counting.pairs import count_pairs
from torchmetrics_lite.tensors.devices import Constants, array_of
from torchmetrics_lite.tensors.parts import FAULTS, Cells, Parts

_MAP = 2**14  # so many positions in a sample repay a call for each


def pairs_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, classes: int, ignore_index: int | None, constants: Constants
) -> Parts:
    """At any sign of a fault this declines, and the definition describes it."""
    if weight is not None or not target.numel():
        return NotImplemented
    if target.numel() >= _MAP * len(target):
        maps = zip(preds.split(1), target.split(1), strict=True)
        found = [count_pairs(*pair, classes, ignore_index, False, constants) for pair in maps]
        tables = [one.dense((3, classes)) if isinstance(one := parts["counts"], Cells) else one for parts in found]
        return NotImplemented if any(FAULTS in parts for parts in found) else {"counts": torch.stack(tables)}
    scored = preds.ndim > target.ndim
    given, true = scores_of(preds) if scored else array_of(preds), array_of(target)
    if given is None or true is None or (predicted := best_classes(given) if scored else given) is None:
        return NotImplemented
    if not all_labels(true, classes, ignore_index) or not (scored or all_labels(predicted, classes)):
        return NotImplemented
    predicted, true = (side.reshape(len(true), -1).astype(np.int64, copy=False) for side in (predicted, true))
    size = 3 * classes * len(true)
    starts, miss = np.arange(0, size, 3 * classes)[:, None], predicted != true
    cells = [true + classes * miss + starts, predicted + (starts + 2 * classes)]
    if ignore_index is not None:
        cells = [side[true != ignore_index] for side in cells]
    counts = np.add(*(np.bincount(side.ravel(), minlength=size) for side in cells)).reshape(-1, 3, classes)
    counts[:, 2] -= counts[:, 0]  # all predictions were counted there
    return {"counts": torch.from_numpy(counts)}


def labels_by_sample(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, constants: Constants
) -> Parts:
    """Each label of each sample is counted as a label of one sample."""
    if weight is not None or not target.numel():
        return NotImplemented
    runs = len(target) * (decision.labels or 1)
    parts = count_labels(
        preds.reshape(1, runs, -1), target.reshape(1, runs, -1), decision._replace(labels=runs), constants
    )
    return parts if parts is NotImplemented else {**parts, "counts": parts["counts"].view(len(target), -1, 2, 2, 2)}
