"""Sorting and ranking scores in NumPy, spread over threads."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.curves.sorters import Sorter, radix_pays, sort_as_integers
from torchmetrics_lite.kernels.threads import in_threads

_BLOCK = 2**14


def sort_apart(scores: Tensor, labels: Tensor, scratch: bool = False) -> list[tuple[Tensor, Tensor]]:
    return apart(sort_as_integers if radix_pays(scores) else np.ndarray.sort, scores.numpy(), labels.numpy(), scratch)


def apart(sort: Sorter, values: np.ndarray, kinds: np.ndarray, scratch: bool) -> list[tuple[Tensor, Tensor]]:
    if scratch and len(values) > 2:
        rows = in_threads(
            lambda part: [*map(partial(_sorted_in_place, sort), values[part], kinds[part])],
            len(values),
            1 + 2**18 // (1 + values.shape[1]),
        )
        return [sides for part in rows for sides in part]
    jobs = [(row, label) for row in range(len(values)) for label in (1, 0)]

    def sort_some(part: slice) -> list[Tensor]:
        return [torch.from_numpy(_sorted_where(sort, values[row], kinds[row] == label)) for row, label in jobs[part]]

    sides = [side for part in in_threads(sort_some, len(jobs), 1 + 2**18 // (1 + values.shape[1])) for side in part]
    return list(zip(sides[::2], sides[1::2], strict=True))


def _sorted_in_place(sort: Sorter, values: np.ndarray, kinds: np.ndarray) -> tuple[Tensor, Tensor]:
    """Among many classes nearly all scores are negatives. They stay where they are, and the rest sort to the end."""
    others = np.flatnonzero(kinds != 0)
    positives = values[others[kinds[others] == 1]]
    sort(positives)
    values[others] = np.inf
    sort(values)
    return torch.from_numpy(positives), torch.from_numpy(values[: len(values) - len(others)])


def _sorted_where(sort: Sorter, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    count = np.count_nonzero(mask)
    if not 0.05 * len(mask) < count < 0.95 * len(mask):
        chosen = values[mask]  # copies whole runs, but stalls on a mask that it cannot predict
    else:
        chosen, filled = np.empty(count, values.dtype), 0
        for start in range(0, len(mask), 4 * _BLOCK):
            block = values[start : start + 4 * _BLOCK].compress(mask[start : start + 4 * _BLOCK])
            chosen[filled : filled + len(block)] = block
            filled += len(block)
    sort(chosen)
    return chosen


def rank_in(haystack: Tensor, needles: Tensor) -> tuple[Tensor, Tensor]:
    """A block of sorted needles falls within a short stretch of the haystack, which stays in the cache."""
    hay, keys = haystack.numpy(), needles.numpy()
    less, up_to = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)

    def rank(part: slice) -> None:
        for start in range(part.start, part.stop, _BLOCK):
            here = slice(start, min(start + _BLOCK, part.stop))
            block = keys[here]
            low, high = hay.searchsorted(block[0]), hay.searchsorted(block[-1], "right")
            stretch = hay[low:high]
            if len(stretch) > 4 * len(block):
                less[here], up_to[here] = stretch.searchsorted(block) + low, stretch.searchsorted(block, "right") + low
                continue
            # A stable sort of two sorted runs is one merge, and the run that is put first wins the ties.
            before = low - np.arange(len(block))
            less[here] = np.flatnonzero(np.concatenate([block, stretch]).argsort(kind="stable") < len(block)) + before
            up_to[here] = less[here]
            if len(stretch):
                tied = np.flatnonzero(hay.take(less[here], mode="clip") == block)
                up_to[here][tied] = stretch.searchsorted(block[tied], "right") + low

    in_threads(rank, len(keys), 2**17)
    return torch.from_numpy(less), torch.from_numpy(up_to)


def levels_of(negative: Tensor, positive: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For short lists, where calls cost more than a sort."""
    if negative.numel() + positive.numel() > _BLOCK // 4:
        return NotImplemented
    sides = positive.numpy(), negative.numpy()
    cuts = np.unique(np.concatenate(sides))
    positives_below, negatives_below = (torch.from_numpy(side.searchsorted(cuts)) for side in sides)
    return torch.from_numpy(cuts), positives_below, negatives_below
