"""Rasterising a mask at a time: its crossings are sorted, swept and written as a string while they are in the cache."""

import numpy as np
from numpy import uint64
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.masks.polygons import FINE, MAX_COORDINATE, MIDDLE, Polygons, edges_of
from torchmetrics_lite.kernels.masks.ragged import batches
from torchmetrics_lite.kernels.masks.strings import MAX_DIGITS, Strings
from torchmetrics_lite.kernels.masks.strings_numba import write_number
from torchmetrics_lite.kernels.threads import in_threads

_POLYGON_BITS = 32  # a crossing has its polygon in these, and its pixel's number above


def rasterise(crossings: Tensor, polygons: Polygons) -> Strings:
    counts = crossings.numpy()
    work = list(batches(counts + np.diff(polygons.mask_offsets())))

    def strings_of(masks: slice) -> Strings:
        part, own = polygons.part(masks), counts[masks]
        text, offsets = np.empty(MAX_DIGITS * (own + 1).sum(), np.uint8), np.zeros(len(own) + 1, np.int64)
        keys, inside = np.empty(own.max(), np.int64), np.zeros(len(part.point_offsets), np.int64)
        slots = np.zeros(min(part.sizes[:, 1].max(), MAX_COORDINATE) + 1, np.int64)
        _rasterise(tuple(edges_of(part)), part.mask_offsets(), part.sizes, keys, slots, inside, text, offsets)
        return Strings(text[: offsets[-1]].copy(), offsets)

    parts = in_threads(lambda some: [strings_of(masks) for masks in work[some]], len(work), grain=1)
    return Strings.join([strings for part in parts for strings in part])


@jit
def _rasterise(
    edges: tuple[np.ndarray, ...],
    mask_offsets: np.ndarray,
    sizes: np.ndarray,
    keys: np.ndarray,
    slots: np.ndarray,
    inside: np.ndarray,
    text: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """A counting sort groups the crossings by column in `keys`. `slots` and `inside` start and end at 0."""
    lines, first_columns, counts, owners = edges
    for mask in range(len(sizes)):
        height, left, right = sizes[mask, 0], len(slots), 0
        for edge in range(mask_offsets[mask], mask_offsets[mask + 1]):
            first, stop = first_columns[edge], first_columns[edge] + counts[edge]
            slots[first] += 1
            slots[stop] -= 1
            left, right = min(left, first), max(right, stop)
        in_column = total = 0
        for column in range(left, right + 1):
            in_column += slots[column]
            slots[column] = total
            total += in_column
        for edge in range(mask_offsets[mask], mask_offsets[mask + 1]):
            for column in range(first_columns[edge], first_columns[edge] + counts[edge]):
                fine_y = _fine_y(FINE * column + MIDDLE, lines[0, edge], lines[1, edge], lines[2, edge], lines[3, edge])
                position = column * height + min(max(fine_y + MIDDLE, 0) // FINE, height)
                keys[uint64(slots[uint64(column)])] = (position << _POLYGON_BITS) + owners[edge]
                slots[uint64(column)] += 1
        start = np.int64(0)  # a plain 0 would have `_sort` compiled twice
        for column in range(left, right + 1):
            _sort(keys, start, slots[column])
            start, slots[column] = slots[column], 0
        offsets[mask + 1] = _write_union(keys[:total], height * sizes[mask, 1], inside, text, offsets[mask])


@jit
def _fine_y(middle: int, x: float, y: float, dx: float, dy: float) -> int:
    """As `_y_of_shallow` and `_y_of_steep` of the definition, operation for operation."""
    if abs(dx) >= abs(dy):
        return int(y + dy / dx * (middle - x + (dy < 0)) + 0.5)
    slope = dx / dy
    step = np.rint((middle + 0.5 - x) / slope)
    return int(y + step) - ((x + slope * step + 0.5 >= middle + 1) == (dx > 0))


@jit
def _sort(keys: np.ndarray, start: int, stop: int) -> None:
    """Shell's sort: mostly there are two keys or four, but a comb may have thousands."""
    gap = stop - start
    while gap > 1:
        gap = max(5 * gap // 11, 1)
        for place in range(start + gap, stop):
            key = keys[uint64(place)]
            while place - gap >= start and keys[uint64(place - gap)] > key:
                keys[uint64(place)] = keys[uint64(place - gap)]
                place -= gap
            keys[uint64(place)] = key


@jit
def _write_union(keys: np.ndarray, pixels: int, inside: np.ndarray, text: np.ndarray, place: int) -> int:
    """Each crossing enters or leaves its polygon. A run ends where the first is entered, or the last is left."""
    depth = count = end = previous = before_previous = 0
    for key in keys:
        polygon, outside = uint64(key & (2**_POLYGON_BITS - 1)), depth == 0
        depth += 1 - 2 * inside[polygon]
        inside[polygon] ^= 1
        if outside or depth == 0:
            run = (key >> _POLYGON_BITS) - end
            place = write_number(run - before_previous, text, place)
            before_previous, previous = previous, run if count else 0
            end += run
            count += 1
    return write_number(pixels - end - before_previous, text, place)
