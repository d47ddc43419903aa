import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants, array_of
from torchmetrics_lite.kernels.arrays import all_labels
from torchmetrics_lite.kernels.counting.labels import Decision
from torchmetrics_lite.kernels.parts import Parts
from torchmetrics_lite.kernels.screening import MARGIN

__all__ = ["count_labels"]


def count_labels(preds: Tensor, target: Tensor, decision: Decision, constants: Constants) -> Parts:
    """Clean batches only: at any sign of a fault this declines, and the definition describes it."""
    given, true = array_of(preds), array_of(target)
    if given is None or true is None or not true.size or preds.dtype == torch.float16:
        return NotImplemented
    if not all_labels(true, 2, decision.ignore_index):
        return NotImplemented
    ignored = None if decision.ignore_index is None else true == decision.ignore_index
    if ignored is not None:
        given = np.where(ignored, given.dtype.type(0), given)
    parts: Parts = {}
    if given.dtype.kind == "f":
        least, greatest = given.item(given.argmin()), given.item(given.argmax())  # each stops at a NaN
        if greatest != greatest:
            return NotImplemented
        if decision.from_logits is None and (least < -MARGIN or greatest > 1 + MARGIN):
            parts["logits"] = constants.get(1, torch.int64, preds.device)
        above = (given > decision.threshold).view(np.uint8)
        cell = above + above
        cell += given > decision.logit
    elif all_labels(given, 2):
        cell = given.astype(np.uint8) * np.uint8(3)
    else:
        return NotImplemented
    cell += (true == 1) * np.uint8(4)
    labels = decision.labels or 1
    index = cell if labels == 1 else cell + np.arange(0, 8 * labels, 8).reshape(-1, *[1] * (cell.ndim - 2))
    counts = np.bincount(index.ravel() if ignored is None else index[~ignored], minlength=8 * labels)
    return {"counts": torch.from_numpy(counts.reshape(labels, 2, 2, 2)), **parts}
