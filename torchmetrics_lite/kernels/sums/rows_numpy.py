from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import floats_of
from torchmetrics_lite.kernels.parts import Parts

__all__ = ["compare_rows", "compare_with"]

# Sums of squares in this range have lost nothing to overflow or underflow, and neither has a product of two.
_LEAST, _MOST = 1e-140, 1e140


def compare_rows(
    preds: Tensor, target: Tensor, weight: Tensor | None, quantity: str, stored: bool, constants: Constants
) -> Parts:
    if preds.numel() > 2**16:
        return NotImplemented
    return compare_with(_sums, preds, target, weight, quantity, stored)


def compare_with(
    sums_of: Callable[[np.ndarray, np.ndarray, bool], np.ndarray],
    preds: Tensor,
    target: Tensor,
    weight: Tensor | None,
    quantity: str,
    stored: bool,
) -> Parts:
    """Finite values of ordinary size with no weights only, from a function like `_sums`."""
    first, second = floats_of(preds), floats_of(target)
    if first is None or second is None or weight is not None or not first.size:
        return NotImplemented
    cosine, width = quantity.startswith("cosine"), first.shape[-1]
    with np.errstate(all="ignore"):
        sums = sums_of(first.reshape(-1, width), second.reshape(-1, width), cosine)
        squares = sums[1:]
        if not squares.max() < _MOST:
            return NotImplemented
        may_underflow = np.float64 in (first.dtype, second.dtype) and squares.min() < _LEAST
        if may_underflow and (cosine or sums[0, squares[0] < _LEAST].any()):  # equal rows surely have not
            return NotImplemented
        if cosine:
            lengths = np.sqrt(sums[1] * sums[2])
            values = np.minimum(np.maximum(sums[0] / np.maximum(lengths, 1e-300), -1), 1)
            values = values if quantity == "cosine_similarity" else 1 - values
        else:
            values = sums[0] if quantity == "manhattan_distance" else np.sqrt(sums[1])
    if stored:
        return {"values": torch.from_numpy(values)}
    return {"total": torch.from_numpy(np.array(values.sum())), "weight": torch.from_numpy(np.array(float(len(values))))}


def _sums(first: np.ndarray, second: np.ndarray, cosine: bool) -> np.ndarray:
    """For each row: the product and each side's squares for a `cosine`, else the absolute and squared differences."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    if cosine:
        pairs = [(first, second), (first, first), (second, second)]
    else:
        first -= second
        pairs = [(first, np.sign(first)), (first, first)]
    return np.array([np.einsum("ij,ij->i", *pair) for pair in pairs])
