"""Intersecting an image at a time: its true masks are decoded once, and a detection only if it is near one."""

import numpy as np
from numpy import uint64
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.masks.intersections import Side
from torchmetrics_lite.kernels.masks.ragged import offsets_of, reduce_rows
from torchmetrics_lite.kernels.masks.strings_numba import read_bounds
from torchmetrics_lite.kernels.threads import in_threads

Arrays = tuple[np.ndarray, ...]


def intersect(heights: Tensor, found: Side, true: Side) -> np.ndarray:
    pair_offsets = offsets_of(np.diff(found.offsets) * np.diff(true.offsets))
    shared = np.zeros(pair_offsets[-1], np.int32)
    # A string has no more runs than characters.
    room = found.masks.strings.lengths(found.rows).max(initial=0)
    true_room = reduce_rows(np.add, true.masks.strings.lengths(true.rows), true.offsets).max(initial=0)
    sides = [(*side.masks.strings, side.masks.corners, side.rows, side.offsets) for side in (found, true)]

    def job(images: slice) -> None:
        bounds, true_bounds = np.empty(room, np.int32), np.empty(true_room, np.int32)
        slots = np.zeros(np.diff(true.offsets).max(initial=0) + 1, np.int64)
        own = shared[pair_offsets[images.start] :]
        _intersect(images.start, images.stop, heights.numpy(), *sides, bounds, true_bounds, slots, own)

    in_threads(job, len(heights), grain=16)
    return shared


@jit
def _intersect(
    first_image: int,
    stop_image: int,
    heights: np.ndarray,
    found: Arrays,
    true: Arrays,
    bounds: np.ndarray,
    true_bounds: np.ndarray,
    slots: np.ndarray,
    shared: np.ndarray,
) -> None:
    text, text_offsets, corners, rows, offsets = found
    true_text, true_text_offsets, true_corners, true_rows, true_offsets = true
    pair = 0
    for image in range(first_image, stop_image):
        partners = true_rows[true_offsets[image] : true_offsets[image + 1]]
        for partner, other in enumerate(partners):
            start, stop = true_text_offsets[other], true_text_offsets[other + 1]
            count = read_bounds(true_text, start, stop, true_bounds, slots[partner]) if true_corners[other, 2] else 0
            slots[partner + 1] = slots[partner] + count // 2 * 2
        for row in rows[offsets[image] : offsets[image + 1]]:
            count = 0
            for partner, other in enumerate(partners):
                left, right = max(corners[row, 0], true_corners[other, 0]), min(corners[row, 2], true_corners[other, 2])
                top, bottom = max(corners[row, 1], true_corners[other, 1]), min(corners[row, 3], true_corners[other, 3])
                if (left < right) & (top < bottom):
                    if not count:
                        count = read_bounds(text, text_offsets[row], text_offsets[row + 1], bounds, np.int64(0))
                    theirs = true_bounds[slots[partner] : slots[partner + 1]]
                    shared[pair] = _shared(bounds[: count // 2 * 2], theirs, left * heights[image])
                pair += 1


@jit
def _shared(ours: np.ndarray, theirs: np.ndarray, position: int) -> int:
    """The pixels in both of two lists of bounds, given that none lies before the `position`."""
    here, there, pixels = _first_span(ours, position), _first_span(theirs, position), 0
    while here < len(ours) and there < len(theirs):
        stop, their_stop = ours[uint64(here + 1)], theirs[uint64(there + 1)]
        pixels += max(min(stop, their_stop) - max(ours[uint64(here)], theirs[uint64(there)]), 0)
        here += 2 * (stop <= their_stop)
        there += 2 * (their_stop <= stop)
    return pixels


@jit
def _first_span(bounds: np.ndarray, position: int) -> int:
    """The place in `bounds` of a span such that all those before it end by the `position`, and the next does not."""
    span, left = 0, len(bounds) // 2
    while left > 1:
        half = left // 2
        span += half * (bounds[uint64(2 * (span + half) - 1)] <= position)
        left -= half
    return 2 * span
