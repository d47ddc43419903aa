"""Masks as bits, 64 pixels to a word, so that an intersection is an AND and a count of bits."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import array_of


def count_pixels(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    masks, true_masks = array_of(found), array_of(true)
    if masks is None or true_masks is None or not hasattr(np, "bitwise_count"):  # which came with NumPy 2
        return NotImplemented
    ours, theirs = _words(masks), _words(true_masks)
    shared = np.zeros((len(ours), len(theirs)), np.int32)
    for column, words in enumerate(theirs):
        if len(used := np.flatnonzero(words)):  # an object covers few rows, and nothing is shared outside of them
            span = slice(used[0], used[-1] + 1)
            shared[:, column] = _bits(ours[:, span] & words[span])
    return torch.from_numpy(shared), torch.from_numpy(_bits(ours)), torch.from_numpy(_bits(theirs))


def _words(masks: np.ndarray) -> np.ndarray:
    packed = np.packbits(masks, axis=1, bitorder="little")
    if spare := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, spare)))
    return np.ascontiguousarray(packed).view(np.uint64)


def _bits(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words).sum(1, dtype=np.int32)
