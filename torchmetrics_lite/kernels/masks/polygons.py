"""Polygons as masks, with the rounding of COCO's own tools.

Those put each corner on a grid five times finer than the pixels, and step along each edge's longer axis, rounding the
other coordinate. A column of pixels changes between outside and inside wherever that outline steps across its middle,
from the fine x of `5 * column + 2` to the next. So only those steps are worked out here, and the outline never is.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.kernels.masks.ragged import batches, on_arrays, reduce_rows, spread
from torchmetrics_lite.kernels.masks.strings import Spans, Strings, encode_spans

# Up to here, rounding errors are far below one step of the steepest edge, so an estimate is off by one step at most.
MAX_COORDINATE = 10**6
FINE = 5
MIDDLE = FINE // 2
_POSITION_BITS = 32  # a pixel's number fits below these, and its polygon or mask goes above


class Polygons(NamedTuple):
    """Masks that are each the union of some polygons."""

    points: np.ndarray  # [points, 2] float64: x and y, within `MAX_COORDINATE` of 0
    point_offsets: np.ndarray  # [polygons + 1]; no polygon is empty
    polygon_offsets: np.ndarray  # [masks + 1]
    sizes: np.ndarray  # [masks, 2] int64: height and width

    def part(self, masks: slice) -> "Polygons":
        polygons = self.polygon_offsets[masks.start : masks.stop + 1]
        points = self.point_offsets[polygons[0] : polygons[-1] + 1]
        return Polygons(
            self.points[points[0] : points[-1]], points - points[0], polygons - polygons[0], self.sizes[masks]
        )

    def mask_offsets(self) -> np.ndarray:
        """The offsets of the masks among the points."""
        return self.point_offsets[self.polygon_offsets]


class Edges(NamedTuple):
    """From each point to the next one round its polygon."""

    lines: np.ndarray  # [4, edges] float64: the fine x, y, dx and dy, from the end whence the longer axis rises
    first_columns: np.ndarray  # the leftmost column whose middle it crosses
    counts: np.ndarray  # how many it crosses
    owners: np.ndarray  # its polygon


def edges_of(polygons: Polygons) -> Edges:
    x, y = _round(FINE * polygons.points[:, 0]), _round(FINE * polygons.points[:, 1])
    successors = _successors(polygons)
    dx, dy = x[successors] - x, y[successors] - y
    backward = np.where(abs(dx) < abs(dy), dy, dx) < 0
    way = 1 - 2 * backward
    lines = np.stack([x + dx * backward, y + dy * backward, dx * way, dy * way], dtype=np.float64)
    columns = _next_columns(x, polygons)
    owners = np.repeat(np.arange(len(polygons.point_offsets) - 1, dtype=np.int64), np.diff(polygons.point_offsets))
    return Edges(lines, np.minimum(columns, columns[successors]), abs(columns[successors] - columns), owners)


def count_crossings(polygons: Polygons) -> np.ndarray:
    """How often the outlines of each mask cross the middle of a column [masks]: the work of rasterising it."""
    return _count_crossings(torch.tensor(polygons.sizes, device="cpu"), polygons)


@kernel(cpu=lambda _, polygons: on_arrays(loops.count_crossings, *polygons))
def _count_crossings(sizes: Tensor, polygons: Polygons) -> np.ndarray:
    crossings = np.zeros(len(sizes), np.int64)
    for masks in batches(np.diff(polygons.mask_offsets())):
        part = polygons.part(masks)
        columns = _next_columns(_round(FINE * part.points[:, 0]), part)
        crossings[masks] = reduce_rows(np.add, abs(columns[_successors(part)] - columns), part.mask_offsets())
    return crossings


def _rasterise_in_loop(crossings: Tensor, polygons: Polygons) -> Strings:
    strings = on_arrays(loops.rasterise, crossings, *polygons)
    return strings if strings is NotImplemented else Strings(*strings)


@kernel(cpu=_rasterise_in_loop)
def rasterise(crossings: Tensor, polygons: Polygons) -> Strings:
    """The compressed string of each mask, given what `count_crossings` gives."""
    parts = [polygons.part(masks) for masks in batches(crossings.numpy() + np.diff(polygons.mask_offsets()))]
    return Strings.join([encode_spans(_spans(part), part.sizes.prod(1)) for part in parts])


def _spans(polygons: Polygons) -> Spans:
    """A closed outline crosses each column an even number of times, so its sorted crossings pair up as spans."""
    masks = np.arange(len(polygons.sizes) + 1, dtype=np.int64)
    mask_of = np.repeat(masks[:-1], np.diff(polygons.polygon_offsets))
    keys = _crossings(polygons)
    keys.sort()
    if (np.diff(polygons.polygon_offsets) != 1).any():
        keys = (mask_of[keys >> _POSITION_BITS] << _POSITION_BITS) + (keys & (2**_POSITION_BITS - 1))
        # A union stays the same if its starts and its ends are sorted apart. Then a span overlaps only those before.
        starts, ends = keys[0::2], keys[1::2]
        starts.sort(kind="stable")
        ends.sort(kind="stable")
        np.maximum(starts[1:], ends[:-1], out=starts[1:])
    offsets = keys.searchsorted(masks << _POSITION_BITS) // 2
    return Spans((keys & (2**_POSITION_BITS - 1)).reshape(-1, 2), offsets)


def _crossings(polygons: Polygons) -> np.ndarray:
    """For each crossing, its polygon in the high bits, and in the low bits the number of the first pixel below it."""
    lines, first_columns, counts, owners = edges_of(polygons)
    heights = np.repeat(polygons.sizes[:, 0], np.diff(polygons.mask_offsets()))
    steep = abs(lines[2]) < abs(lines[3])
    keys = []
    for chosen, find_y in ((steep, _y_of_steep), (~steep, _y_of_shallow)):
        repeats = counts * chosen
        column, height = spread(first_columns, repeats), np.repeat(heights, repeats)
        fine_y = find_y(FINE * column + float(MIDDLE), *np.repeat(lines, repeats, axis=1))
        row = np.clip((fine_y.astype(np.int64) + MIDDLE) // FINE, 0, height)
        keys.append(np.repeat(owners << _POSITION_BITS, repeats) + column * height + row)
    return np.concatenate(keys)


def _y_of_shallow(middle: np.ndarray, x: np.ndarray, y: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The lesser fine y of the two points on either side of the `middle`, for edges that step along x."""
    return np.trunc(y + dy / dx * (middle - x + (dy < 0)) + 0.5)


def _y_of_steep(middle: np.ndarray, x: np.ndarray, y: np.ndarray, dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The same for edges that step along y: that of the last step before the rounded x passes the `middle`.

    The line gives the nearest step, and the very arithmetic that rounds x says on which side that one falls.
    """
    slope = dx / dy
    step = np.rint((middle + 0.5 - x) / slope)
    passed = (x + slope * step + 0.5 >= middle + 1) == (dx > 0)
    return y + step - passed


def _round(values: np.ndarray) -> np.ndarray:
    """Add a half and cut toward zero, so that negative values move up by one more than in true rounding."""
    return (values + 0.5).astype(np.int64)


def _next_columns(x: np.ndarray, polygons: Polygons) -> np.ndarray:
    """For each point, how many columns of its image have their middle to the left of its fine `x`."""
    return np.clip((x + MIDDLE) // FINE, 0, np.repeat(polygons.sizes[:, 1], np.diff(polygons.mask_offsets())))


def _successors(polygons: Polygons) -> np.ndarray:
    """For each point, the next one round its polygon."""
    successors = np.arange(1, len(polygons.points) + 1)
    successors[polygons.point_offsets[1:] - 1] = polygons.point_offsets[:-1]
    return successors
