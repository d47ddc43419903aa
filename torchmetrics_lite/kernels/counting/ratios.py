"""One number from a table of counts: a ratio of outcomes, pooled or averaged over the classes.

It is the formula of classification's scores in one step, for the call of a metric on CUDA, where each step is a launch.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import widen


class Ratio(NamedTuple):
    """A numerator and a denominator, each by the factors of TP, FP, FN and TN in it; and what is done with them."""

    part: tuple[float, ...]
    whole: tuple[float, ...]
    average: str  # "micro", "macro" or "weighted"
    zero_division: float
    needs_samples: bool  # whether it is NaN if no class has a denominator
    ignored: int  # the class that a mean leaves out, or -1


def mean_ratio(counts: Tensor, logits: Tensor | None, ratio: Ratio) -> Tensor:
    """For a table `[3, classes]`; or `[labels, 2, 2, 2]`, which is read for logits if that scalar says so."""
    counts = widen(counts)
    if counts.ndim == 2:
        tp, fn, fp = counts
        tn = ((tp + fn).sum() - (tp + fn) - fp).clamp(min=0)
        counted = (tp + fn + fp > 0) & (torch.arange(len(tp), device=tp.device) != ratio.ignored)
    else:
        tn, fp, fn, tp = (counts if logits is None else counts.mT.where(logits, counts)).sum(-1).flatten(1).T
        counted = torch.ones_like(tp)
    part, whole = (a * tp + b * fp + c * fn + d * tn for a, b, c, d in (ratio.part, ratio.whole))
    values = (part / whole).nan_to_num(ratio.zero_division)
    macro, weighted = ((values * w).nansum() / (w * ~values.isnan()).sum() for w in (counted, tp + fn))
    means = {"micro": part.sum() / whole.sum(), "macro": macro, "weighted": macro.where(weighted.isnan(), weighted)}
    value = means[ratio.average].nan_to_num(ratio.zero_division)
    return value.masked_fill(whole.sum() == 0, math.nan) if ratio.needs_samples else value
