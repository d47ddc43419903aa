"""Reading and writing compressed strings a character at a time.

Indices are unsigned, which spares each access numba's test for a negative one.
"""

import numpy as np
from numpy import uint64
from torch import Tensor

from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.masks.strings import BITS, MAX_DIGITS, MAX_PIXELS, MORE, SIGN, ZERO
from torchmetrics_lite.kernels.threads import in_threads


def measure(text: Tensor, offsets: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    totals, areas = np.zeros((2, len(heights)), np.int64)
    corners = np.zeros((len(heights), 4), np.int32)

    def job(rows: slice) -> None:
        own = offsets[rows.start : rows.stop + 1]
        bounds = np.empty(np.diff(own).max(initial=0), np.int32)
        _measure(text.numpy(), own, heights[rows], bounds, totals[rows], areas[rows], corners[rows])

    in_threads(job, len(heights), grain=1024)
    return totals, areas, corners


@jit
def read_bounds(text: np.ndarray, start: int, stop: int, bounds: np.ndarray, slot: int) -> int:
    """Write where each run of `text[start:stop]` ends, from `bounds[slot]` on. Returns how many, or -1 if malformed."""
    count = end = previous = before_previous = 0
    while start < stop:
        digit = text[uint64(start)] - ZERO
        start += 1
        number = shift = 0
        while uint64(digit) >= MORE:
            if uint64(digit) >= 2 * MORE or start == stop or shift == BITS * (MAX_DIGITS - 1):
                return -1
            number += (digit - MORE) << shift
            shift += BITS
            digit = text[uint64(start)] - ZERO
            start += 1
        run = number + (((digit ^ SIGN) - SIGN) << shift) + before_previous
        end += run
        if run < 0 or end > MAX_PIXELS:
            return -1
        bounds[uint64(slot + count)] = end
        before_previous, previous = previous, run if count else 0
        count += 1
    return count


@jit
def write_number(number: int, text: np.ndarray, place: int) -> int:
    """Write a number from `text[place]` on, and return the place after it."""
    while not -SIGN <= number < SIGN:
        text[uint64(place)] = (number & (MORE - 1)) + MORE + ZERO
        number >>= BITS
        place += 1
    text[uint64(place)] = (number & (MORE - 1)) + ZERO
    return place + 1


@jit
def _measure(
    text: np.ndarray,
    offsets: np.ndarray,
    heights: np.ndarray,
    bounds: np.ndarray,
    totals: np.ndarray,
    areas: np.ndarray,
    corners: np.ndarray,
) -> None:
    for row in range(len(heights)):
        count = read_bounds(text, offsets[row], offsets[row + 1], bounds, np.int64(0))
        totals[row] = bounds[count - 1] if count > 0 else count
        height = top = heights[row]
        area = bottom = first = last = column_start = 0
        for span in range(count // 2):
            start, stop = bounds[uint64(2 * span)], bounds[uint64(2 * span + 1)]
            if start == stop:
                continue
            column_start += height  # mostly a span lies in the column after its predecessor's, which saves dividing
            if uint64(start - column_start) >= uint64(height):
                column_start = start - start % height
            top, bottom = min(top, start - column_start), max(bottom, stop - column_start)
            first, last = first if area else start, stop - 1
            area += stop - start
        if area:
            areas[row] = area
            corners[row, 0], corners[row, 1] = first // height, 0 if bottom > height else top
            corners[row, 2], corners[row, 3] = last // height + 1, min(bottom, height)
