"""The denominator of a softmax, with no copy of the logits."""

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.tiles import CACHED_TILE, TILE, lean_in_backward, tiles


def log_totals(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last dimension, wide: the greatest logit, and the logsumexp of all less that."""
    top = widen(logits.detach().amax(-1))
    # An accelerator pays for each tile with launches, so there one may take an eighth of 16-bit logits' memory.
    size = CACHED_TILE if logits.is_cpu else min(max(logits.numel() // 32, 2 * CACHED_TILE), 4 * TILE)
    if is_compiling() or logits.numel() <= size:
        return top, _totals(logits, top).log()
    totals_of = lean_in_backward(_totals, [logits])
    totals = [totals_of(*tile).flatten() for tile in tiles((logits, top), size, logits.ndim - 1)]
    return top, torch.cat(totals).view(top.shape).log()


def _totals(logits: Tensor, top: Tensor) -> Tensor:
    return (logits - top[..., None]).exp_().sum(-1)
