"""Compressed strings one at a time, each as the `bytes` of a "counts": from pixels, to pixels, and from each other.

What is written here has no empty run but perhaps the first, so equal masks have equal bytes. They are pycocotools'.

Dense masks are bytes [height, width] or [height, width, n] in Fortran's order. They are arrays, because making a tensor
and checking it would take as long as the work on one mask.
"""

import numpy as np

from torchmetrics_lite.kernels.dispatch import loops, uses_loops
from torchmetrics_lite.kernels.masks.ragged import offsets_of
from torchmetrics_lite.kernels.masks.strings import Strings, decode, encode


def joined(counts: list[bytes]) -> Strings:
    lengths = np.fromiter(map(len, counts), np.int64, len(counts))
    return Strings(np.frombuffer(bytearray().join(counts), np.uint8), offsets_of(lengths))


def compress(masks: np.ndarray) -> list[bytes]:
    """The string of each of the `masks`, which are set where they are not 0."""
    if uses_loops() and (found := loops.compress_masks(masks)) is not NotImplemented:
        return found
    return [_written(np.flatnonzero(np.diff(mask != 0, prepend=False)), len(mask)) for mask in _rows(masks)]


def paint(masks: np.ndarray, counts: list[bytes]) -> bool:
    """Set the pixels of each string to 1 in the `masks`, which are zeros. False if one does not fit its mask."""
    if uses_loops() and (fit := loops.paint_masks(masks, counts)) is not NotImplemented:
        return fit
    for mask, text in zip(_rows(masks), counts, strict=True):
        spans, totals = decode(joined([text]))
        if totals[0] != len(mask):
            return False
        runs = np.diff(spans.bounds.reshape(-1), prepend=0, append=len(mask))
        mask[:] = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    return True


def combine(counts: list[bytes], pixels: int, least: int) -> bytes | None:
    """The string of the pixels that at least so many masks have. None if one is no mask of so many `pixels`."""
    if uses_loops() and (found := loops.combine_masks(counts, pixels, least)) is not NotImplemented:
        return found
    spans, totals = decode(joined(counts))
    if (totals != pixels).any():
        return None
    starts, stops = np.sort(spans.bounds, axis=0).T
    places = np.unique(spans.bounds)
    inside = starts.searchsorted(places, "right") - stops.searchsorted(places, "right") >= least
    return _written(places[np.diff(inside, prepend=False)], pixels)


def _rows(masks: np.ndarray) -> np.ndarray:
    return masks.T.reshape(masks.shape[2] if masks.ndim == 3 else 1, masks.shape[0] * masks.shape[1])


def _written(changes: np.ndarray, pixels: int) -> bytes:
    """Of a mask that changes between outside and inside at these rising places."""
    runs = np.diff(changes[changes < pixels], prepend=0, append=pixels)
    return encode(runs, np.array([0, len(runs)])).text.tobytes()
