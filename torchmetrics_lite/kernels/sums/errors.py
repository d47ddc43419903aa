"""Sums of regression errors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchmetrics_lite.kernels.sums.details import Wanted, sum_details
from torchmetrics_lite.kernels.sums.moments import moments_of
from torchmetrics_lite.tensors.devices import Constants, on_host, wide, widen, without_autocast
from torchmetrics_lite.tensors.parts import FAULTS, Findings, Parts, fault_table, shown_as_example
from torchmetrics_lite.tensors.screening import known_finite

# The rows of "sums": the samples, their weight, and the weighted absolute and squared errors.
SAMPLES, WEIGHT, ABSOLUTE, SQUARED = range(4)


def sum_errors(preds: Tensor, target: Tensor, columns: int, moments: bool, constants: Constants) -> Parts:
    """For inputs that are not empty, as rows of `columns`: "sums", the faults, and if asked for the target's moments.

    An error is finite where both sides are, so the errors alone are screened.
    """
    # With a wide factor, both sides are widened as they are read, and no wide copy of either is written.
    minus_one = constants.get((-1,), wide(preds.device), preds.device)
    with without_autocast(preds.device):
        error = torch.addcmul(preds, target, minus_one).reshape(-1, columns)
    parts: Parts = {}
    keep = None
    if known_finite(error):
        samples, absolute = error.new_full((columns,), len(error)), error.abs().sum(0)
    elif on_host(error):
        return sum_details(preds, target, None, Wanted(columns, moments), constants)
    else:
        given, error = error, error.nan_to_num(0, 0, 0)
        keep = error == given
        samples, absolute = keep.sum(0, dtype=error.dtype), torch.linalg.vector_norm(error, 1, 0)
        parts[FAULTS] = _NotFinite(preds.detach(), target.detach(), keep, samples, constants)
    squared = error[:, 0].dot(error[:, 0])[None] if columns == 1 else error.square().sum(0)
    parts["sums"] = torch.stack([samples, samples, absolute, squared])
    if moments:
        true = widen(target).reshape(-1, columns)
        parts["target"] = moments_of(true) if keep is None else moments_of(true.nan_to_num(0, 0, 0), widen(keep))
    return parts


class _NotFinite(Findings):
    """Tells the two sides' faults apart with no mask for each: those that are not the predictions' are the target's."""

    def __init__(self, preds: Tensor, target: Tensor, keep: Tensor, samples: Tensor, constants: Constants) -> None:
        self.sides = {"bad_preds": preds, "bad_target": target}
        self.keep, self.samples, self.constants = keep, samples, constants

    def none(self) -> Tensor:
        return self.keep.all()

    def table(self, names: Sequence[str]) -> Tensor:
        preds, good = self.sides["bad_preds"], self.samples[0] if len(self.samples) == 1 else self.samples.sum()
        bad_preds = (preds * 0).count_nonzero()
        counts = {"bad_preds": bad_preds, "bad_target": self.keep.numel() - (good + bad_preds)}
        examples = {name: side.amax() for name, side in self.sides.items()}
        table = fault_table(names, counts, examples, self.constants, preds.device)
        # Where the greatest value is finite, only -inf can have been bad.
        shown_as_example(torch.threshold_(table[1], torch.finfo(table.dtype).max, -math.inf))
        return table
