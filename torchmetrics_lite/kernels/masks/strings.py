"""COCO's compressed strings, the one form in which masks from files are kept.

Pixels are numbered down each column, from the left column on. A mask is the lengths of its runs, outside and inside
by turns. From the fourth on, each is written as its difference from the run two before it, which is small because
neighbouring columns are alike. A number is written in two's complement, five bits to a character, the lowest first;
a sixth bit says that more follow. That takes about a third of the memory of 32-bit runs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.kernels.masks.ragged import batches, offsets_of, on_arrays, reduce_rows

MAX_PIXELS = 2**31 - 1
ZERO = ord("0")  # the character of the digit 0
BITS = 5
MORE = 1 << BITS  # the bit that says that the number goes on
SIGN = MORE >> 1  # in a number's last digit
MAX_DIGITS = 7


class Strings(NamedTuple):
    """Compressed strings, end to end."""

    text: np.ndarray  # uint8
    offsets: np.ndarray  # [strings + 1]

    @staticmethod
    def join(parts: Sequence["Strings"]) -> "Strings":
        text = np.concatenate([np.empty(0, np.uint8), *(part.text for part in parts)])
        lengths = np.concatenate([np.empty(0, np.int64), *(np.diff(part.offsets) for part in parts)])
        return Strings(text, offsets_of(lengths))

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        return self.offsets[rows + 1] - self.offsets[rows]

    def take(self, rows: np.ndarray) -> "Strings":
        view, starts, stops = self.text.data, self.offsets[rows], self.offsets[rows + 1]
        text = bytearray().join([view[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)])
        return Strings(np.frombuffer(text, np.uint8), offsets_of(stops - starts))


class Masks(NamedTuple):
    """Strings with what `measure` found. That of a mask with no area may be malformed, and is never decoded."""

    strings: Strings
    areas: np.ndarray  # [masks] int64
    corners: np.ndarray  # [masks, 4] int32: left, top, right and bottom, the last two just outside

    @staticmethod
    def join(parts: Sequence["Masks"]) -> "Masks":
        strings, areas, corners = zip(*parts, strict=True)
        return Masks(Strings.join(strings), np.concatenate(areas), np.concatenate(corners))

    def take(self, rows: np.ndarray) -> "Masks":
        return Masks(self.strings.take(rows), self.areas[rows], self.corners[rows])


class Spans(NamedTuple):
    """The runs inside some masks, in order. A run, or the gap between two, may be empty."""

    bounds: np.ndarray  # [spans, 2] int64: the number of the first pixel, and of the one after the last
    offsets: np.ndarray  # [masks + 1]


@kernel(cpu=partial(on_arrays, loops.measure_strings))
def measure(text: Tensor, offsets: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sum of all runs [strings], the area [strings] and the corners [strings, 4] of each string of the `text`.

    `heights` [strings] are positive. The sum is -1 for a string that is malformed, or whose sum is negative or passes
    `MAX_PIXELS` on the way; the rest of its row then means nothing. The corners of an empty mask are 0.
    """
    totals, areas = np.zeros((2, len(heights)), np.int64)
    corners = np.zeros((len(heights), 4), np.int32)
    for rows in batches(np.diff(offsets)):
        own = offsets[rows.start : rows.stop + 1]
        spans, totals[rows] = decode(Strings(text.numpy()[own[0] : own[-1]], own - own[0]))
        areas[rows], corners[rows] = _extents(spans, heights[rows])
    return totals, areas, corners


def decode(strings: Strings) -> tuple[Spans, np.ndarray]:
    """The spans of each string and the sum of its runs, as `measure` has it. Any bytes are safe to pass."""
    runs, offsets, malformed = _numbers(strings)
    counts = np.diff(offsets)
    # The first three runs of a string stand for themselves, and each later one adds to the one two places before.
    plain = (offsets[:-1, None] + np.arange(3))[np.arange(3) < counts[:, None]]
    for parity in range(2):
        _accumulate(runs[parity::2], plain[plain % 2 == parity] // 2)
    malformed[_rows_of(runs.view(np.uint64) > MAX_PIXELS, offsets)] = True  # a negative one too
    _accumulate(runs, offsets[:-1][counts > 0])
    totals = np.zeros(len(counts), np.int64)
    totals[counts > 0] = runs[offsets[1:][counts > 0] - 1]
    totals[malformed | (totals > MAX_PIXELS)] = -1
    bounds = np.delete(runs, offsets[1:][counts % 2 == 1] - 1)  # a last run outside the mask bounds no span
    return Spans(bounds.reshape(-1, 2), offsets_of(counts // 2)), totals


def encode(runs: np.ndarray, offsets: np.ndarray) -> Strings:
    """The strings of rows of `runs`, none of which is negative or above `MAX_PIXELS`."""
    parts = []
    for rows in batches(np.diff(offsets)):
        own = offsets[rows.start : rows.stop + 1]
        parts.append(_encode_batch(runs[own[0] : own[-1]], own - own[0]))
    return Strings.join(parts)


def encode_spans(spans: Spans, pixels: np.ndarray) -> Strings:
    """The strings of masks in images of so many `pixels` [masks]."""
    ends = np.insert(spans.bounds.reshape(-1), 2 * spans.offsets[1:], pixels)
    offsets = offsets_of(2 * np.diff(spans.offsets) + 1)
    runs = np.diff(ends, prepend=0)
    runs[offsets[:-1]] = ends[offsets[:-1]]
    return encode(runs, offsets)


def _encode_batch(runs: np.ndarray, offsets: np.ndarray) -> Strings:
    numbers = runs.astype(np.int32)
    numbers[2:] -= runs[:-2]
    plain = (offsets[:-1, None] + np.arange(3))[np.arange(3) < np.diff(offsets)[:, None]]
    numbers[plain] = runs[plain]
    magnitude_bits = np.frexp(np.maximum(numbers, ~numbers))[1]
    places = offsets_of(magnitude_bits // BITS + 1)
    text = np.empty(places[-1], np.uint8)
    place = places[:-1]
    while len(numbers):
        more = (numbers < -SIGN) | (numbers >= SIGN)
        text[place] = (numbers & (MORE - 1)) + more * np.uint8(MORE) + ZERO
        going_on = np.flatnonzero(more)
        numbers, place = numbers[going_on] >> BITS, place[going_on] + 1
    return Strings(text, places[offsets])


def _numbers(strings: Strings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers as they are written, their offsets [strings + 1], and which strings cannot be read [strings]."""
    digits = strings.text - np.uint8(ZERO)
    more = digits >= MORE
    malformed = np.zeros(len(strings.offsets) - 1, bool)
    malformed[_rows_of(digits >= 2 * MORE, strings.offsets)] = True
    filled = np.flatnonzero(np.diff(strings.offsets))
    finals = strings.offsets[filled + 1] - 1
    malformed[filled[more[finals]]] = True
    more[finals] = False  # so no number reaches into another string
    # Each number starts as its last digit, with the sign. The few that have more take them in from the back.
    numbers = (((digits[~more] & (MORE - 1)) ^ SIGN).view(np.int8) - SIGN).astype(np.int64)
    earlier = np.flatnonzero(more)
    offsets = strings.offsets - earlier.searchsorted(strings.offsets)
    last_but_one = np.flatnonzero(~more[earlier + 1])
    place = earlier[last_but_one]
    number = place - last_but_one
    for _ in range(MAX_DIGITS - 1):
        numbers[number] = (numbers[number] << BITS) + (digits[place] & (MORE - 1))
        going_on = np.flatnonzero(more[place - 1])  # before the very first comes the very last, which is final
        number, place = number[going_on], place[going_on] - 1
        if not len(number):
            break
    malformed[offsets.searchsorted(number, "right") - 1] = True
    return numbers, offsets, malformed


def _accumulate(values: np.ndarray, starts: np.ndarray) -> None:
    """Turn `values` into running sums that begin anew at each of the `starts`, the first of which is 0."""
    values[starts[1:]] -= np.add.reduceat(values, starts)[:-1]
    np.cumsum(values, out=values)


def _rows_of(flags: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The row of each flag that is set."""
    return offsets.searchsorted(np.flatnonzero(flags), "right") - 1


def _extents(spans: Spans, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The areas and the corners. A span that goes on into the next column touches both the bottom and the top."""
    starts, offsets = spans.bounds[:, 0], spans.offsets
    lengths = spans.bounds[:, 1] - starts
    if len(empty := np.flatnonzero(lengths == 0)):
        starts, lengths = np.delete(starts, empty), np.delete(lengths, empty)
        offsets = offsets - empty.searchsorted(offsets)
    counts = np.diff(offsets)
    tops = starts.astype(np.uint32) % np.repeat(heights.astype(np.uint32), counts)
    bottom = reduce_rows(np.maximum, tops + lengths, offsets)
    top = np.where(bottom > heights, 0, reduce_rows(np.minimum, tops, offsets))
    left, right = np.zeros((2, len(heights)), np.int64)
    filled = np.flatnonzero(counts)
    first, last = offsets[filled], offsets[filled + 1] - 1
    left[filled] = starts[first] // heights[filled]
    right[filled] = (starts[last] + lengths[last] - 1) // heights[filled] + 1
    return reduce_rows(np.add, lengths, offsets), np.stack([left, top, right, np.minimum(bottom, heights)], axis=1)
