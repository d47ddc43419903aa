import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["rank_in"]


def rank_in(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    hay, keys = haystack.contiguous().numpy(), needles.contiguous().numpy()
    if len(hay) > 16 * len(keys) or not len(keys):
        return NotImplemented  # bisection is quicker
    less, up_to = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    in_threads(lambda part: _merge(hay, keys[part], less[part], up_to[part]), len(keys), 2**17)
    return torch.from_numpy(less), torch.from_numpy(up_to)


@jit
def _merge(hay: np.ndarray, keys: np.ndarray, less: np.ndarray, up_to: np.ndarray) -> None:
    """Each step moves on in one of the lists by arithmetic: a branch there could not be predicted."""
    passed, key = np.searchsorted(hay, keys[0]), 0
    while key < len(keys) and passed < len(hay):
        less[key] = passed
        behind = hay[passed] < keys[key]
        passed += behind
        key += not behind
    less[key:] = passed
    passed = 0
    for key in range(len(keys)):
        passed = max(passed, less[key])
        while passed < len(hay) and hay[passed] == keys[key]:
            passed += 1
        up_to[key] = passed
