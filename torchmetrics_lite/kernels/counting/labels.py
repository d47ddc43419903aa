"""Counting binary decisions, as `[label, true, predicted as a probability, predicted as a logit]`."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Cells, Parts, Scatter
from torchmetrics_lite.tensors.screening import Screen, comparable


class Decision(NamedTuple):
    """How scores become decisions."""

    labels: int | None  # how many lie along dimension 1; None for a binary task
    threshold: float
    ignore_index: int | None
    from_logits: bool | None
    logit: float  # the threshold, for logits

    @classmethod
    def of(cls, labels: int | None, threshold: float, ignore_index: int | None, from_logits: bool | None) -> "Decision":
        logit = math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else math.copysign(math.inf, threshold - 0.5)
        return cls(labels, threshold, ignore_index, from_logits, logit)


def _by_loop(preds: Tensor, target: Tensor, weight: Any, decision: Decision, samplewise: bool, _: Constants) -> Parts:
    parts = loops.count_labels(preds, target, weight, decision, True) if samplewise else NotImplemented
    return parts if parts is NotImplemented else {**parts, "counts": parts["counts"][0]}


@kernel(cpu=_by_loop, triton=True)
def count_labels(
    preds: Tensor, target: Tensor, weight: Tensor | None, decision: Decision, samplewise: bool, constants: Constants
) -> Parts:
    """The parts "counts" and "logits" and the faults, for scores or labels like the target.

    If they are samplewise, the counts are a tensor with a table for each sample.
    """
    screen, logits = Screen(constants), None
    weight = screen.weights(weight)
    target = screen.labels("bad_target", target, 2, decision.ignore_index)
    if preds.is_floating_point():
        logits = screen.scores(preds, decision.from_logits)
        scores = comparable(preds).contiguous()
        # A score above the threshold passes it twice here, and so gets 2, and above its logit 1.
        cuts = tuple(sorted([decision.threshold, decision.threshold, decision.logit]))
        index = torch.bucketize(scores, constants.get(cuts, scores.dtype, scores.device))
    else:
        index = 3 * screen.labels("bad_preds", preds, 2)
    index = index.add_(target, alpha=4)
    if decision.labels is not None:
        starts = constants.get(range(0, 8 * decision.labels, 8), torch.int64, index.device)
        index = index.add_(starts.view(-1, *[1] * (index.ndim - 2)))
    cells = Cells(Scatter(index, screen.amounts(weight)))
    counts = cells.per_sample((decision.labels or 1, 2, 2, 2)) if samplewise else cells
    return {"counts": counts, "logits": logits, **screen.parts()}
