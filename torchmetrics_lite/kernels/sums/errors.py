"""Sums of regression errors."""

from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.inputs import widen
from torchmetrics_lite.kernels.dispatch import kernel
from torchmetrics_lite.kernels.screening import Screen
from torchmetrics_lite.kernels.sums.moments import moments_of

__all__ = ["sum_errors"]


@kernel("numpy")
def sum_errors(
    preds: Tensor, target: Tensor, sample_weight: Any, columns: int, moments: bool, plain: bool
) -> dict[str, Any]:
    """For inputs that are not empty, as rows of `columns`: the faults, the target's moments if asked for, and "sums".

    The rows of "sums" are the samples, their weight, and the weighted absolute and squared errors. `plain` says
    that no derivative or trace is being taken through the inputs.
    """
    screen = Screen()
    weight = screen.weights(sample_weight, target)
    preds, target = widen(preds), widen(target)
    screen.finite("bad_preds", preds)
    screen.finite("bad_target", target)
    preds, target = (screen.masked(values).reshape(-1, columns) for values in (preds, target))
    error = weighted = preds - target
    samples = total = error.new_full((columns,), len(error))
    if screen.keep is not None:
        samples = screen.keep.reshape(-1, columns).sum(0)
        weight = (widen(screen.keep) if weight is None else screen.masked(weight)).reshape(-1, columns)
        total, weighted = weight.sum(0), error * weight
    sums = torch.stack([samples, total, weighted.abs().sum(0), (weighted * error).sum(0)])
    return {"sums": sums, **({"target": moments_of(target, weight)} if moments else {}), **screen.faults}
