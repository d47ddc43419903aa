"""Scores as log-odds, and as bins."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import Constants, on_host, wide, widen
from torchmetrics_lite.tensors.memory import empty_result
from torchmetrics_lite.tensors.tiles import CACHED_TILE

_DEVICE_TILE = 2**25  # scores


def log_odds(logits: Tensor) -> Tensor:
    """`log(p / (1 - p))` for `p = softmax(logits, 1)`. It orders samples as `p` does, but never saturates.

    It is a class's logit less the logsumexp of the others, which is measured from the greatest of those others.
    """
    limit = torch.finfo(wide(logits.device)).max / 4
    logits = logits.to(wide(logits.device), copy=True).clamp_(-limit, limit)
    best, where = logits.max(1, keepdim=True)
    others = logits.scatter(1, where, -math.inf)
    second = others.amax(1, keepdim=True)
    shares = others.sub_(second).exp_()
    # Their sum is taken on a grid where it is exact, so that rows with the same logits in another order tie.
    grid = 2.0 ** (logits.shape[1] - 1).bit_length()
    if shares.dtype == torch.float64:
        total = shares.add_(grid).sub_(grid).sum(1, keepdim=True)
    else:  # float32 has no digits to spare for one, but int64 has
        total = (shares * (2**62 / grid)).long().sum(1, keepdim=True).to(shares.dtype) * (grid / 2**62)
    rest = torch.sub(total, shares, out=shares).mul_((second - best).exp()).log1p_()
    # The best class takes `log1p` too, so that it ties with another that is as good.
    return logits.sub_(best).sub_(rest).scatter_(1, where, (best - second) - (total - 1).log1p())


@kernel(cpu=loops.by_column)
def by_column(scores: Tensor, logits: bool | Tensor) -> Tensor:
    """`[columns, samples]`, of log-odds if the scores are `logits`. Tiles keep the temporaries small."""
    columns = empty_result(scores if logits is False else widen(scores[:0]), *scores.shape[::-1])
    rows = max(16, (CACHED_TILE if on_host(scores) else _DEVICE_TILE) // scores.shape[1])
    for tile, destination in zip(scores.split(rows), columns.split(rows, 1), strict=True):
        keys = tile if logits is False else log_odds(tile)
        destination.copy_((keys if isinstance(logits, bool) else torch.where(logits, keys, tile)).T)
    return columns


class Grid(NamedTuple):
    """Ascending thresholds, as probabilities and as logits. `step` is their spacing if it is even, and else 0."""

    probabilities: np.ndarray
    logits: np.ndarray
    first: float
    step: float
    packed: bytes  # the probabilities and then the logits, as `Constants` takes them

    @classmethod
    @quiet
    def of(cls, thresholds: int | tuple[float, ...]) -> "Grid":
        cuts = np.arange(thresholds) / (thresholds - 1) if isinstance(thresholds, int) else np.sort(thresholds)
        step = (cuts[-1] - cuts[0]) / max(len(cuts) - 1, 1)
        even = step > 1e-6 and np.abs(cuts - cuts[0] - step * np.arange(len(cuts))).max() < step / 8
        logits = _least_logits(cuts)
        return cls(cuts, logits, float(cuts[0]), float(step) if even else 0.0, np.append(cuts, logits).tobytes())

    def cuts(self, logits: bool, dtype: torch.dtype, device: torch.device, constants: Constants) -> Tensor:
        return constants.get(self.packed, dtype, device).view(2, -1)[int(logits)]

    def for_loops(self) -> tuple[Tensor, Tensor, float]:
        return torch.from_numpy(self.probabilities), torch.from_numpy(self.logits), self.step


def _least_logits(probabilities: np.ndarray) -> np.ndarray:
    """For each, the least logit whose sigmoid may have been rounded to it.

    An exact curve gives its thresholds as such sigmoids, and each must still be reached by the score that it came from.
    """
    lowered = probabilities * (1 - 2.0**-51)
    logits = np.log(lowered) - np.log1p(-lowered)
    return logits - 2.0**-49 * np.maximum(np.abs(logits), 1)


def bin_of(scores: Tensor, grid: Grid, logits: bool, constants: Constants) -> Tensor:
    """How many thresholds each float32 or float64 score reaches. A NaN gets some valid bin.

    A search is one launch, but slow on a CPU. There, on an even grid, arithmetic finds the nearest threshold and one
    exact comparison with it settles the side.
    """
    cuts = grid.cuts(logits, scores.dtype, scores.device, constants)
    if not grid.step or not scores.is_cpu or scores.numel() < 2**11:
        return torch.bucketize(scores.contiguous(), cuts, right=True)
    position = (scores.sigmoid() if logits else scores).mul(1 / grid.step).add_(0.5 - grid.first / grid.step)
    nearest = position.nan_to_num_().clamp_(0, len(cuts) - 1).int()
    reached = scores >= cuts.index_select(0, nearest.flatten()).view(scores.shape)
    return nearest.add_(reached)
