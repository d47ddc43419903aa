"""Checking COCO's "segmentation" values, and bringing all three kinds to compressed strings."""

import re
import reprlib
import struct
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from torchmetrics_lite.kernels.masks.polygons import MAX_COORDINATE, Polygons, count_crossings, rasterise
from torchmetrics_lite.kernels.masks.ragged import offsets_of, reduce_rows
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS, Masks, Strings, encode, measure

MAX_CROSSINGS = 2**22  # of one mask's outlines with the columns of its image. It bounds the time and memory of a record
_BLOCK = 2048  # records that are read at once if all are alike
_SEQUENCES = (list, tuple, np.ndarray)
_UNREADABLE = (TypeError, ValueError, OverflowError, KeyError, struct.error)
_FOREIGN = re.compile("[^0-o]")


class ParsedMasks(NamedTuple):
    """What a list of values holds."""

    masks: Masks
    places: np.ndarray  # [values]: the row of `masks` for each
    sizes: np.ndarray  # [values, 2]: height and width; for a fault those of its image, which may be 0
    faults: dict[int, str]


def read_segmentations(values: Sequence[Any], image_sizes: np.ndarray) -> ParsedMasks:
    """Read `values` in images of `image_sizes` [values, 2], which are 0 where unknown. A fault gives an empty mask."""
    pile = _Pile(image_sizes)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        if not pile.add_compressed(start, block):
            for row, value in enumerate(block, start):
                try:
                    pile.add(row, value)
                except ValueError as error:
                    pile.faults[row] = str(error)
    pile.check_sizes()
    strings, places = pile.strings()
    sizes, faults = pile.sizes, pile.faults

    heights = np.ones(len(strings.offsets) - 1, np.int64)
    heights[places] = sizes[:, 0].clip(1)
    totals, areas, corners = measure(torch.from_numpy(strings.text), strings.offsets, heights)
    for row in np.flatnonzero(totals[places] != sizes.prod(1)).tolist():
        if row not in faults:
            faults[row] = _why_unreadable(values[row], totals[places[row]], *sizes[row])
    faulty = np.fromiter(faults, np.int64)
    areas[places[faulty]], corners[places[faulty]] = 0, 0
    sizes[faulty] = image_sizes[faulty] * _possible(image_sizes[faulty])[:, None]
    return ParsedMasks(Masks(strings, areas, corners), places, sizes, dict(sorted(faults.items())))


class _Pile:
    """The values so far, in flat arrays for each kind, so that each kind is then converted in one go."""

    def __init__(self, image_sizes: np.ndarray) -> None:
        self.image_sizes, self.sizes = image_sizes, image_sizes.copy()
        self.faults: dict[int, str] = {}
        self.text, self.text_lengths = bytearray(), np.zeros(len(image_sizes), np.int64)
        self.listed_rows, self.run_counts, self.runs = array("q"), array("q"), array("i")
        self.polygon_rows, self.polygon_counts, self.point_counts = array("q"), array("q"), array("q")
        self.coordinates = array("d")

    def add_compressed(self, start: int, block: Sequence[Any]) -> bool:
        """Take the values from row `start` on with no loop in Python, if all are plain compressed masks."""
        if {*map(type, block)} != {dict}:
            return False
        with suppress(*_UNREADABLE):
            counts, sizes = [*map(itemgetter("counts"), block)], [*map(itemgetter("size"), block)]
            text = b"".join(counts) if {*map(type, counts)} == {bytes} else "".join(counts).encode("ascii")
            if {*map(len, sizes)} == {2}:
                packed = struct.pack(f"={2 * len(block)}i", *chain.from_iterable(sizes))  # it takes only integers
                rows = slice(start, start + len(block))
                self.sizes[rows] = np.frombuffer(packed, np.int32).reshape(-1, 2)
                self.text_lengths[rows] = np.fromiter(map(len, counts), np.int64, len(block))
                self.text += text
                return True
        return False

    def add(self, row: int, value: Any) -> None:
        if isinstance(value, _SEQUENCES):
            self._add_polygons(row, value)
            return
        if not isinstance(value, Mapping) or "counts" not in value or "size" not in value:
            raise ValueError('must be a list of polygons, or an object with "size" and "counts"')
        size, counts = _whole_numbers(value["size"]), value["counts"]
        if size is None or len(size) != 2:
            raise ValueError(f'has the "size" {reprlib.repr(value["size"])}, which is no possible [height, width]')
        self.sizes[row, 0], self.sizes[row, 1] = size
        if isinstance(counts, str | bytes):
            text = counts.encode(errors="surrogatepass") if isinstance(counts, str) else counts
            self.text += text
            self.text_lengths[row] = len(text)
        elif (runs := _whole_numbers(counts)) is not None:
            self.listed_rows.append(row)
            self.run_counts.append(len(runs))
            self.runs += runs
        else:
            raise ValueError(f'has "counts" that are neither text nor a list of whole numbers up to {MAX_PIXELS:,}')

    def _add_polygons(self, row: int, value: Any) -> None:
        coordinates, point_counts = array("d"), []
        try:
            polygons = [_real_numbers(polygon) for polygon in value]
        except _UNREADABLE:
            raise ValueError("must be a list of polygons, each a list of numbers: [[x1, y1, x2, y2, ...]]") from None
        for polygon in polygons:
            if len(polygon) % 2:
                raise ValueError(f"has a polygon of {len(polygon)} numbers, which are not pairs of x and y")
            if polygon:
                coordinates += polygon
                point_counts.append(len(polygon) // 2)
        if max(point_counts, default=0) < 3:
            raise ValueError("has no polygon of three points or more, and so no mask")
        self.polygon_rows.append(row)
        self.polygon_counts.append(len(point_counts))
        self.point_counts.fromlist(point_counts)
        self.coordinates += coordinates

    def check_sizes(self) -> None:
        """Refuse the rows with a size that cannot be used, and set it to 0."""
        own, known = self.sizes, self.image_sizes
        impossible, differs = ~_possible(own), ((known != 0) & (own != known)).any(1)
        unknown = np.zeros(len(own), bool)
        unknown[self.polygon_rows] = (known[self.polygon_rows] == 0).any(1)
        for row in np.flatnonzero(impossible | differs).tolist():
            if row in self.faults:
                continue
            size = "{} x {} (height x width)".format(*own[row].tolist())
            if unknown[row]:
                self.faults[row] = 'is made of polygons, which need the "height" and "width" of their image'
            elif impossible[row]:
                self.faults[row] = f"is {size}, but a mask must have from 1 to {MAX_PIXELS:,} pixels"
            else:
                self.faults[row] = "is {}, but its image is {} x {}".format(size, *known[row].tolist())
        own[impossible | differs] = 0

    def strings(self) -> tuple[Strings, np.ndarray]:
        """The strings as given, one for each row, then those made from other kinds; and the place of each row's."""
        kinds = (self.listed_rows, self._listed), (self.polygon_rows, self._polygons)
        made = Strings.join([make() for rows, make in kinds if rows])
        self.text += made.text.data
        offsets = offsets_of(np.concatenate([self.text_lengths, np.diff(made.offsets)]))
        places = np.arange(len(self.sizes))
        places[self.listed_rows + self.polygon_rows] = np.arange(len(self.sizes), len(offsets) - 1)
        return Strings(np.frombuffer(self.text, np.uint8), offsets), places

    def _listed(self) -> Strings:
        runs, offsets = np.asarray(self.runs), offsets_of(np.asarray(self.run_counts))
        self._refuse(self.listed_rows, reduce_rows(np.minimum, runs, offsets) < 0, 'has a negative run in its "counts"')
        return encode(runs.clip(0, out=runs), offsets)

    def _polygons(self) -> Strings:
        coordinates = np.asarray(self.coordinates)
        points, parts = offsets_of(np.asarray(self.point_counts)), offsets_of(np.asarray(self.polygon_counts))
        polygons = Polygons(coordinates.reshape(-1, 2), points, parts, self.sizes[self.polygon_rows])
        absurd = ~((coordinates >= -MAX_COORDINATE) & (coordinates <= MAX_COORDINATE))
        cause = f"has a coordinate that is not a finite number between -{MAX_COORDINATE:,} and {MAX_COORDINATE:,}"
        self._refuse(self.polygon_rows, reduce_rows(np.maximum, absurd, 2 * polygons.mask_offsets()), cause)
        coordinates[absurd] = 0
        crossings = count_crossings(polygons)
        vast = crossings > MAX_CROSSINGS
        cause = f"has edges that are over {MAX_CROSSINGS:,} pixels wide in all; give it as run lengths"
        self._refuse(self.polygon_rows, vast, cause)
        crossings[vast], polygons.sizes[vast] = 0, 0
        return rasterise(torch.from_numpy(crossings), polygons)

    def _refuse(self, rows: "array[int]", flags: np.ndarray, cause: str) -> None:
        for row in np.asarray(rows)[flags].tolist():
            self.faults.setdefault(row, cause)


def _possible(sizes: np.ndarray) -> np.ndarray:
    return (sizes > 0).all(1) & (sizes.prod(1, np.float64) <= MAX_PIXELS)


def _real_numbers(values: Any) -> "array[float]":
    """Numbers may be written as text, as in boxes."""
    if not isinstance(values, _SEQUENCES):
        raise TypeError
    try:
        return array("d", values)
    except TypeError:
        return array("d", map(float, values))


def _whole_numbers(values: Any) -> "array[int] | None":
    """Whole numbers that fit 32 bits, however they are written, or else None."""
    with suppress(*_UNREADABLE):
        if isinstance(values, _SEQUENCES):
            return array("i", values)
    with suppress(*_UNREADABLE):
        if all(map(float.is_integer, reals := _real_numbers(values))):
            return array("i", map(int, reals))
    return None


def _why_unreadable(value: Mapping[str, Any], total: int, height: int, width: int) -> str:
    """The fault of a run-length mask whose runs add up to `total`, which is -1 if `measure` found it malformed."""
    counts = value["counts"]
    if total < 0 and not isinstance(counts, str | bytes):
        total = sum(_whole_numbers(counts) or ())
    if total >= 0:
        return f"has runs that add up to {total:,} pixels, but {height} x {width} is {height * width:,}"
    if foreign := _FOREIGN.search(counts if isinstance(counts, str) else counts.decode("latin-1")):
        return f'has the character {foreign[0]!a} in its "counts", where only those from "0" to "o" can be'
    return 'has "counts" that are damaged: a run is cut off, negative or longer than any image'
