"""Each sample's best class, and the rank of its target."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants


class Choice(NamedTuple):
    """All that counting needs of each sample's scores, or of its predicted label."""

    best: Tensor
    best_score: Tensor | None = None  # NaN if any score is. None for labels
    ahead: Tensor | None = None  # how many classes come before the target, if more than the best one counts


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
    labels = constants.get(range(classes), torch.int64, preds.device)
    lower = labels.view(-1, *[1] * (target.ndim - 1)) < column
    return Choice(best, best_score, torch.where(lower, preds >= own_score, preds > own_score).sum(1))
