"""The Kullback-Leibler divergence of corresponding rows."""

import math

import torch
from torch import Tensor

from torchmetrics_lite.kernels.sums.rows import row_parts
from torchmetrics_lite.tensors.devices import Constants, widen
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.screening import Screen


def diverge(p: Tensor, q: Tensor, weight: Tensor | None, logs: bool, stored: bool, constants: Constants) -> Parts:
    """The parts of `compare_rows`, for rows of amounts or, with `logs`, of their logarithms."""
    screen = Screen(constants)
    weight = screen.weights(weight)
    p, q = widen(p), widen(q)
    for name, rows in (("bad_preds", p), ("bad_target", q)):
        least, greatest = rows.detach().aminmax(dim=-1)
        screen.require(name, greatest.isfinite() if logs else (least >= 0) & (greatest > 0) & (greatest < math.inf))
    assert screen.keep is not None
    p, q = (rows.where(screen.keep.unsqueeze(-1), 1) for rows in (p, q))  # or NaN would reach the gradient
    if logs:
        p, q = p.log_softmax(-1), q.log_softmax(-1)
        absent, impossible = p == -math.inf, (q == -math.inf) & (p > -math.inf)
        terms = p.exp() * (p - q).masked_fill(absent | impossible, 0)
        return row_parts(screen, terms.sum(-1).clamp(min=0).masked_fill(impossible.any(-1), math.inf), weight, stored)
    p, q = (rows / rows.sum(-1, keepdim=True) for rows in (p, q))
    absent = p == 0
    terms = p * (p.masked_fill(absent, 1).log() - q.masked_fill(absent, 1).log())
    return row_parts(screen, torch.sum(terms, -1).clamp(min=0), weight, stored)
