"""Centred moments, as `[4, columns]`: weight, anchor, mean - anchor, and the sum of squared deviations."""

import torch
from torch import Tensor

__all__ = ["merge_moments", "moments_of"]


def moments_of(values: Tensor, weight: Tensor | None = None) -> Tensor:
    """The moments of wide `values` under `weight`, both `[samples, columns]` with at least one sample."""
    if weight is None:
        anchor = values[0].detach()
        shifted = values - anchor
        offset = shifted.mean(0)
        return torch.stack([torch.full_like(offset, len(values)), anchor, offset, (shifted - offset).square().sum(0)])
    total = weight.sum(0)
    anchor = values.detach().gather(0, weight.argmax(0, keepdim=True))[0]
    shifted = values - anchor
    offset = (weight * shifted).sum(0) / total.masked_fill(total == 0, 1)
    return torch.stack([total, anchor, offset, (weight * (shifted - offset).square()).sum(0)])


def merge_moments(first: Tensor, second: Tensor) -> Tensor:
    """The squared deviations of a union are those of its two parts, plus those of the two means."""
    weight, anchor, offset, squares = first
    more, other_anchor, other_offset, other_squares = second
    anchor = torch.where(weight > 0, anchor, other_anchor)
    total = weight + more
    share = more / total.masked_fill(total == 0, 1)
    gap = (other_anchor - anchor) + (other_offset - offset)
    return torch.stack([total, anchor, offset + gap * share, squares + other_squares + gap * (gap * (weight * share))])
