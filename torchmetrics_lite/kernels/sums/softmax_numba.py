"""The denominator of a softmax, summed a row at a time with no wide temporary."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import difference, summing
from torchmetrics_lite.kernels.sums.elementary_numba import exp
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.devices import has_derivative
from torchmetrics_lite.tensors.tiles import tiles


def log_totals(logits: Tensor) -> tuple[Tensor, Tensor]:
    if has_derivative(logits) or torch._C._are_functorch_transforms_active():
        return NotImplemented
    top = logits.amax(-1).double()
    totals = torch.empty_like(top, memory_format=torch.contiguous_format)
    pieces = [*tiles((logits, top, totals), 2**18, logits.ndim - 1)]

    def fill(part: slice) -> None:
        for tile, tops, sums in pieces[part]:
            rows = (tile if tile.element_size() > 2 else tile.float()).reshape(-1, tile.shape[-1]).contiguous()
            _sum_rows(rows.numpy(), tops.numpy().ravel(), sums.numpy().reshape(-1))

    in_threads(fill, len(pieces), 1)
    return top, totals.log_()


@summing
def _sum_rows(rows: np.ndarray, tops: np.ndarray, sums: np.ndarray) -> None:
    for index in range(len(rows)):
        row, top, total = rows[index], tops[index], 0.0
        for at in range(len(row)):
            total += exp(difference(row[at], top))
        sums[index] = total
