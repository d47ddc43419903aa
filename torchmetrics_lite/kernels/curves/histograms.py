"""The histograms of binned curves."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.binning import Grid, bin_of, log_odds
from torchmetrics_lite.kernels.curves.scores import Scoring, screen_scores
from torchmetrics_lite.tensors.devices import Constants, on_host
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import comparable


def bin_scores(
    scores: Tensor, target: Tensor, weight: Tensor | None, scoring: Scoring, grid: Grid, constants: Constants
) -> Parts:
    """The parts "histogram", `[reading, column, label, bin]`, and "logits" of a folded batch, and its faults."""
    screen, target, weight, evidence = screen_scores(scores, target, weight, scoring, constants)
    scores, amounts, multiclass = comparable(scores), screen.amounts(weight), scoring.task == "multiclass"
    row, columns, bins = target, 1, len(grid.logits) + 1
    if scoring.task != "binary":
        columns = scores.shape[1]
        places = constants.get(range(columns), torch.int64, scores.device)
        row = torch.add(target[:, None] == places if multiclass else target, places, alpha=2)
    if multiclass and amounts is not None:
        amounts = amounts[:, None].expand(scores.shape).contiguous()
    surely_logits = evidence is not None and on_host(scores) and bool(evidence)
    scatters = []
    for reading, logits in enumerate(scoring.readings):
        if logits or not surely_logits:
            keys = log_odds(scores) if logits and multiclass else scores
            index = torch.add(bin_of(keys, grid, logits, constants), row, alpha=bins)
            scatters.append(Scatter(index, amounts, reading * columns * 2 * bins))
    return {"histogram": Cells(*scatters), "logits": evidence, **screen.parts()}
