"""Rows of unequal lengths in one flat array, where row `i` lies from `offsets[i]` to `offsets[i + 1]`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

# The work in a batch. No NumPy kernel here needs more than 150 bytes of temporaries for each unit of it.
BATCH = 2**19


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """The offsets [rows + 1] of rows of these `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spread(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of `lengths[i]` values from `starts[i]` on, joined."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def reduce_rows(operation: np.ufunc, values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum, minimum or maximum of each row, and 0 for an empty one. The rows must cover all `values`."""
    filled = offsets[1:] > offsets[:-1]
    result = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    result[filled] = operation.reduceat(values, offsets[:-1][filled])
    return result


def on_arrays(loop: Callable[..., Any], *arguments: Any) -> Any:
    """Call a compiled loop with the arrays among `arguments` as tensors, and give its tensors as arrays."""
    results = loop(*map(_as_tensors, arguments))
    if results is NotImplemented:
        return results
    return tuple(result.numpy() for result in results) if isinstance(results, tuple) else results.numpy()


def _as_tensors(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_tensors, value))
    return torch.from_numpy(np.require(value, requirements=["C", "W"])) if isinstance(value, np.ndarray) else value


def batches(work: np.ndarray) -> Iterator[slice]:
    """Consecutive slices of the rows, each with at most `BATCH` of their `work` [rows], or else with one row."""
    before = offsets_of(work + 1)
    start = 0
    while start < len(work):
        stop = max(int(before.searchsorted(before[start] + BATCH, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop
