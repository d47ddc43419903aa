"""Centred moments, as `[4, columns]`: weight, anchor, mean - anchor, and the sum of squared deviations.

Those of pairs are `[5, 2, columns]`: the same for either side, and then the sum of the products of their deviations.
"""

import torch
from torch import Tensor

DEVIATIONS = 3  # the row of the squared deviations


def moments_of(values: Tensor, weight: Tensor | None = None) -> Tensor:
    """The moments of wide `values` under `weight`, both `[samples, columns]` with at least one sample."""
    *centre, deviations = _centred(values, weight)
    squares = deviations.square()
    return torch.stack([*centre, (squares if weight is None else weight * squares).sum(0)])


def pair_moments_of(first: Tensor, second: Tensor, weight: Tensor) -> Tensor:
    """The moments `[5, 2, columns]` of two wide sides under `weight`, each `[samples, columns]`."""
    weight = weight[:, None].expand(-1, 2, -1)
    *centre, deviations = _centred(torch.stack([first, second], 1), weight)
    weighted = weight * deviations
    return torch.stack([*centre, (weighted * deviations).sum(0), (weighted * deviations.flip(1)).sum(0)])


def _centred(values: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first three moments, and each value's deviation from the mean."""
    if weight is None:
        anchor = values[0].detach()
        shifted = values - anchor
        offset = shifted.mean(0)
        return torch.full_like(offset, len(values)), anchor, offset, shifted - offset
    total = weight.sum(0)
    anchor = values.detach().gather(0, weight.argmax(0, keepdim=True))[0]
    shifted = values - anchor
    offset = (weight * shifted).sum(0) / total.masked_fill(total == 0, 1)
    return total, anchor, offset, shifted - offset


def merge_moments(first: Tensor, second: Tensor) -> Tensor:
    """The moments of the data of both.

    The squared deviations of a union are those of its two parts, plus those of the two means. So are the products.
    """
    weight, anchor, offset, squares, *products = first
    more, other_anchor, other_offset, other_squares, *other_products = second
    anchor = torch.where(weight > 0, anchor, other_anchor)
    total = weight + more
    share = more / total.masked_fill(total == 0, 1)
    gap = (other_anchor - anchor) + (other_offset - offset)
    pull = gap * (weight * share)
    products = [ours + theirs + gap.flip(0) * pull for ours, theirs in zip(products, other_products, strict=True)]
    return torch.stack([total, anchor, offset + gap * share, squares + other_squares + gap * pull, *products])


def pooled_moments(moments: Tensor) -> Tensor:
    """The moments of all the columns as one, `[4, 1]`."""
    weight, anchors, offsets, squares = moments[..., None]
    anchor = anchors.gather(0, weight.argmax(0, keepdim=True))[0]
    total, nearest, offset, between = moments_of((anchors - anchor) + offsets, weight)
    return torch.stack([total, anchor, nearest + offset, between + squares.sum(0)])
