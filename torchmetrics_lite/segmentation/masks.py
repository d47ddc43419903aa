"""Labels and scores of several classes as masks `[N, classes, ...]`."""

import math

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import on_host


def with_classes(labels: Tensor, classes: int) -> Tensor:
    """A view that repeats each label for every class."""
    return labels.unsqueeze(1).expand(len(labels), classes, *labels.shape[1:])


def masks_of_labels(labels: Tensor) -> Tensor:
    """From a result of `with_classes`. What is no class stays as it is, to be ignored or named."""
    one = labels[:, :1] if labels.is_floating_point() else labels[:, :1].long()
    return torch.where(one.long().clamp(0, labels.shape[1] - 1) == one, one == _each_class(labels), one)


def scored_pixels(values: Tensor, ignore_index: int | None) -> Tensor | None:
    """`[N, ...]`: where floats are scores, and not masks of 0, 1 and `ignore_index`. None for any other type."""
    if not values.is_floating_point():
        return None
    plain = (values == 0) | (values == 1)
    return ~(plain if ignore_index is None else plain | (values == ignore_index)).all(1)


def masks_of_scores(values: Tensor, scored: Tensor | None) -> Tensor:
    """Each of the `scored` pixels takes its best class. The others are masks already, and may overlap."""
    if scored is None:
        return values
    top, best = values.max(1, keepdim=True)
    return torch.where(scored.unsqueeze(1), best == _each_class(values), values).masked_fill_(top.isnan(), math.nan)


def not_exclusive(masks: Tensor) -> Tensor:
    """`[N, ...]`: the pixels that have several classes or none. A best class can never match them."""
    if on_host(masks) and not (doubtful := masks.sum(1) != 1).any():
        return doubtful
    return ((masks == 1).sum(1) > 1) | (masks == 0).all(1)


def _each_class(like: Tensor) -> Tensor:
    return torch.arange(like.shape[1], device=like.device).view(-1, *[1] * (like.ndim - 2))
