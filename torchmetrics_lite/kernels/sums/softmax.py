"""The surprises of tokens and the denominator of a softmax, with no copy of the logits."""

import math

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.tensors.devices import Constants, on_host, widen
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen, known_finite
from torchmetrics_lite.tensors.tiles import CACHED_TILE, TILE, lean_in_backward, tiles

MANY_WORDS = 32  # from so many on, no logits are all positive and have a sum of 1 by chance


def sum_surprises(
    logits: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int | None, constants: Constants
) -> Parts:
    """The parts "total", of the targets' negative log-probabilities, and "weight", and the faults."""
    screen = Screen(constants)
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, logits.shape[-1], ignore_index)
    top, log_total = log_totals(logits)
    if not known_finite(top):
        screen.require("bad_preds", top.abs() < math.inf)
    if logits.shape[-1] >= MANY_WORDS and not (on_host(top) and ((top <= 0) | (top >= 1)).all()):
        screen.require("bad_preds", ~_are_probabilities(logits.detach(), top))
    surprises = screen.masked(log_total + (top - logits.gather(-1, target[..., None])[..., 0]))
    if (amounts := screen.amounts(weight)) is None:
        return {"total": surprises.sum(), "weight": top.new_full((), target.numel()), **screen.parts()}
    return {"total": (surprises * amounts).sum(), "weight": amounts.sum(dtype=top.dtype), **screen.parts()}


def _are_probabilities(scores: Tensor, top: Tensor) -> Tensor:
    """Whether each token's scores are a distribution, within the rounding of 16 bits. One-hot ones may be logits."""
    return (scores.amin(-1) >= 0) & (top < 1) & ((scores.sum(-1) - 1).abs() < 0.01)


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
