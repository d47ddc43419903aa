"""The products of ranks in NumPy, with one sort for each side. Weights and NaN are left to the definition."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorters import RADIX_FROM, flip_negative
from torchmetrics_lite.kernels.threads import in_threads


def rank_products(preds: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None or not preds.numel() or np.isnan(preds.numpy()).any():
        return NotImplemented
    sums = np.empty((3, len(preds)))
    for row, sides in enumerate(zip(preds.numpy(), target.numpy(), strict=True)):
        sums[:, row] = _products(sides)
    return torch.from_numpy(sums)


def _products(sides: tuple[np.ndarray, np.ndarray]) -> list[float]:
    shares = in_threads(lambda part: [*map(_centred_ranks, sides[part])], 2, 1 + 2**15 // len(sides[0]))
    first, second = (ranks for share in shares for ranks in share)
    return [np.einsum("i,i", *pair) for pair in ((first, first), (second, second), (first, second))]


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    order, keys = _sorted(values)
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(starts[:-1] + starts[1:] - len(values), np.diff(starts))
    return ranks


def _sorted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the values, and in that order keys that are equal where they are."""
    if len(values) < RADIX_FROM:
        order = values.argsort()
        return order, values[order]
    bits = (values + 0).view(f"i{values.itemsize}")  # which makes both zeros one
    flip_negative(bits)
    by_radix = torch.from_numpy(bits).sort()
    return by_radix.indices.numpy(), by_radix.values.numpy()
