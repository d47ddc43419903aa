"""The pixels that each detection shares with each true mask of its image."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.kernels.masks.ragged import batches, offsets_of, on_arrays, reduce_rows, spread
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS, Masks, decode


class Side(NamedTuple):
    """The detections, or the true masks, of a batch of images."""

    masks: Masks
    rows: np.ndarray  # of `masks`, image after image
    offsets: np.ndarray  # [images + 1]


def _intersect_in_loop(heights: Tensor, *sides: Side) -> np.ndarray:
    arrays = [(*side.masks.strings, side.masks.corners, side.rows, side.offsets) for side in sides]
    return on_arrays(loops.intersect_masks, heights, *arrays)


@kernel(cpu=_intersect_in_loop)
def intersect(heights: Tensor, found: Side, true: Side) -> np.ndarray:
    """Each image's [detections, true masks] in row-major order, joined, as int32. `heights` [images] are the images'.

    Masks share nothing unless their boxes do, so only the masks of such pairs are decoded.
    """
    image = np.repeat(np.arange(len(heights)), np.diff(found.offsets))
    partners = np.diff(true.offsets)[image]
    pair_offsets = offsets_of(partners)
    shared = np.zeros(pair_offsets[-1], np.int32)
    for some in batches(partners):
        rows = np.repeat(found.rows[some], partners[some])
        true_rows = true.rows[spread(true.offsets[image[some]], partners[some])]
        corners, true_corners = found.masks.corners.take(rows, 0), true.masks.corners.take(true_rows, 0)
        left, top = (np.maximum(corners[:, axis], true_corners[:, axis]) for axis in (0, 1))
        right, bottom = (np.minimum(corners[:, axis], true_corners[:, axis]) for axis in (2, 3))
        near = np.flatnonzero((left < right) & (top < bottom))
        rows, true_rows = rows[near], true_rows[near]
        height = np.repeat(heights.numpy()[image[some]], partners[some])[near]
        windows = np.stack([left[near], right[near]]) * height
        for pairs in batches(found.masks.strings.lengths(rows) + true.masks.strings.lengths(true_rows)):
            pixels = _shared(found.masks, rows[pairs], true.masks, true_rows[pairs], windows[:, pairs])
            shared[pair_offsets[some.start] + near[pairs]] = pixels
    return shared


def _shared(found: Masks, rows: np.ndarray, true: Masks, true_rows: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The pixels shared by pairs of rows, which all lie within `windows` [2, pairs] of pixel numbers.

    The count of a mask's pixels before a position rises with slope 1 along its spans and is flat between them. What a
    span shares with that mask is the rise of this count from its start to its end: an interpolation, and an exact one.
    """
    bounds, origins = _on_one_line(found, rows)
    true_bounds, true_origins = _on_one_line(true, true_rows)
    before = np.repeat(offsets_of(true_bounds[:, 1] - true_bounds[:, 0]), 2)[1:-1]
    first = bounds[:, 1].searchsorted(origins + windows[0], "right")
    counts = bounds[:, 0].searchsorted(origins + windows[1]) - first
    positions = bounds.take(spread(first, counts), 0).reshape(-1) + np.repeat(true_origins - origins, 2 * counts)
    counted = np.interp(positions, true_bounds.reshape(-1), before)
    return reduce_rows(np.add, counted[1::2] - counted[0::2], offsets_of(counts))


def _on_one_line(masks: Masks, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spans [spans, 2] of the distinct masks, each mask moved past the one before, and how far each row's moved."""
    distinct, place = np.unique(rows, return_inverse=True)
    spans, _ = decode(masks.strings.take(distinct))
    origins = np.arange(len(distinct), dtype=np.int64) * (MAX_PIXELS + 1)
    bounds = spans.bounds.reshape(-1) + np.repeat(origins, 2 * np.diff(spans.offsets))
    return bounds.reshape(-1, 2), origins[place]
