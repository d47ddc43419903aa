import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["rank_products"]


def rank_products(preds: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    if weight is not None or not 0 < preds.shape[1] < 2**32 or np.isnan(preds.numpy()).any():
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
    if values.dtype != np.float32 or len(values) < 2**10:
        order = values.argsort()
        return order, values[order]
    # A sort of plain integers is several times quicker than an argsort. So each holds its value's index too.
    bits = (values + 0).view(np.int32)  # which makes both zeros one
    bits ^= (bits >> 31) & np.iinfo(np.int32).max
    packed = bits.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(values))
    packed.sort()
    return packed & (2**32 - 1), packed >> 32
