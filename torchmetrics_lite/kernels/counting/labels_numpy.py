"""Counting binary decisions by NumPy's `bincount`, with each element's cell as one byte."""

import math

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.arrays import all_labels, beyond_probabilities, parts_from
from torchmetrics_lite.kernels.counting.labels import Decision
from torchmetrics_lite.tensors.devices import Constants, array_of
from torchmetrics_lite.tensors.parts import Parts


def count_labels(preds: Tensor, target: Tensor, decision: Decision, constants: Constants) -> Parts:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    given, true = array_of(preds), array_of(target)
    if given is None or true is None or not true.size or preds.dtype == torch.float16:
        return NotImplemented
    if not all_labels(true, 2, decision.ignore_index):
        return NotImplemented
    if math.isnan(given.item(given.argmax())) if given.dtype.kind == "f" else not all_labels(given, 2):
        return NotImplemented
    return parts_from(count_arrays(given, true, decision))


def count_arrays(given: np.ndarray, true: np.ndarray, decision: Decision) -> dict[str, np.ndarray]:
    """The parts, from checked arrays."""
    parts = {}
    counted = None if decision.ignore_index is None else true != decision.ignore_index
    if given.dtype.kind == "f":
        scores = given if counted is None else np.where(counted, given, given.dtype.type(0))
        if decision.from_logits is None and beyond_probabilities(scores):
            parts["logits"] = np.array(1)
        above = (given > decision.threshold).view(np.uint8)
        cell = above + above
        cell += given > decision.logit
    else:
        cell = given.astype(np.uint8) * np.uint8(3)
    cell += (true == 1) * np.uint8(4)
    labels = decision.labels or 1
    index = cell if labels == 1 else cell + np.arange(0, 8 * labels, 8).reshape(-1, *[1] * (cell.ndim - 2))
    counts = np.bincount(index.ravel() if counted is None else index[counted], minlength=8 * labels)
    return {"counts": counts.reshape(labels, 2, 2, 2), **parts}
