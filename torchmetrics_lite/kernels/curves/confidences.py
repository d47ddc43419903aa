"""The sums behind calibration."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.binning import Grid, bin_of
from torchmetrics_lite.kernels.curves.scores import Scoring, screen_scores
from torchmetrics_lite.tensors.devices import Constants, on_host, wide, widen
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import comparable, outside_probabilities


def bin_confidences(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, edges: Grid, constants: Constants
) -> Parts:
    """The parts "sums" and "logits" of a folded batch, and its faults.

    The sums, `[reading, 2, wrong or right, bin]`, are of the weights and of the weighted confidences.
    """
    screen, target, weight, evidence = screen_scores(scores, target, weight, scoring, constants)
    multiclass, bins = scoring.task == "multiclass", len(edges.logits) - 1
    if scoring.from_logits is False:
        screen.require("bad_preds", ~outside_probabilities(scores, 1 if multiclass else None))
    top, best = comparable(scores).max(1) if multiclass else (comparable(scores), None)
    right = target if best is None else best == target
    amounts = screen.amounts(weight)
    amounts = torch.ones_like(top, dtype=wide(top.device)) if amounts is None else widen(amounts)
    surely_logits = evidence is not None and on_host(scores) and bool(evidence)
    scatters = []
    for reading, logits in enumerate(scoring.readings):
        if logits or not surely_logits:
            confidence = (_top_probability(scores, top) if logits else top.clamp(0, 1)).nan_to_num_(0)
            place = bin_of(confidence, edges, False, constants).clamp_(max=bins).long()
            cell, start = place.add_(right, alpha=bins).sub_(1), 4 * bins * reading
            scatters += [Scatter(cell, amounts, start), Scatter(cell, amounts * confidence, start + 2 * bins)]
    return {"sums": Cells(*scatters), "logits": evidence, **screen.parts()}


def _top_probability(logits: Tensor, top: Tensor) -> Tensor:
    """Of the positive class, or among several of the best."""
    if logits.ndim == 1:
        return widen(top).sigmoid()
    return (logits - widen(top)[:, None]).nan_to_num_(0).exp_().sum(1).reciprocal_()  # inf less inf is no gap
