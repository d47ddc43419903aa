"""The fields of COCO's records: how each may be written, and the column that it becomes."""

import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.detection.inputs.image_ids import canonical_id

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?\s*", re.ASCII)
_LARGE = 1e150  # a product of two numbers up to this is finite

REQUIRED: Any = object()
NO_BOX = (math.nan,) * 4


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of value. `read` takes it in any spelling, or raises a ValueError that ends a sentence about it.

    Plain numbers need no `read` if `are_good` holds for their float64 array, as it does for nearly all.
    """

    read: Callable[[Any], Any]
    dtype: type
    width: int | None = None  # of a row, if a value is several numbers
    are_good: Callable[[np.ndarray], bool] = lambda _: False

    def column(self, values: Iterable[Any], count: int) -> np.ndarray:
        if self.width is None:
            return np.fromiter(values, self.dtype, count)
        return np.fromiter(chain.from_iterable(values), self.dtype, count * self.width).reshape(count, self.width)


class NumberLists(NamedTuple):
    """A list of numbers for each record, end to end. The length is -1 for a record that has no list."""

    numbers: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class Field:
    key: str
    kind: Kind
    default: Any = REQUIRED


def _real(value: Any) -> float:
    """A number, also from text, that is not NaN."""
    if type(value) is not float:
        value = value.item() if getattr(value, "shape", None) == () else value  # such as an element of a tensor
        numeric = isinstance(value, int | float | np.number) and not isinstance(value, bool)
        if not (numeric or (isinstance(value, str) and _NUMBER.fullmatch(value))):
            raise ValueError("is not a number")
        value = float(str(value) if isinstance(value, int) else value)  # through text, a vast integer is infinite
    if value != value:
        raise ValueError("is not a number")
    return value


def size_of(height: Any, width: Any) -> tuple[int, int] | None:
    """An image's size. Boxes do not need one, so a bad one is None and no fault."""
    try:
        size = _count(height), _count(width)
    except ValueError:
        return None
    return size if all(size) else None


def _id(value: Any) -> int | str:
    """Text stays as it is written, since "007" may be the stem of a file's name."""
    return os.fsdecode(value) if isinstance(value, str | bytes) else canonical_id(value)


def _reals(value: Any) -> list[float]:
    if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "ndim", 1) != 1:
        raise ValueError("is not a list")
    return [*map(_real, value)]


def _box(value: Any) -> tuple[float, ...]:
    try:
        x, y, width, height = _reals(value)
    except ValueError:
        raise ValueError("must be four numbers: x, y, width, height") from None
    if not math.isfinite(x + y + width * height):
        raise ValueError("must be finite")
    if width < 0 or height < 0:
        raise ValueError("has a negative width or height")
    return x, y, width, height


def _rotated_box(value: Any) -> tuple[float, ...]:
    try:
        *box, angle = _reals(value)
        return *_box(box), angle
    except ValueError:
        raise ValueError("must be five numbers, like the first box: x, y, width, height, angle") from None


def _keypoints(value: Any) -> list[float]:
    try:
        numbers = _reals(value)
    except ValueError:
        raise ValueError("must be one flat list of numbers: x, y and visibility for each point") from None
    if not all(map(math.isfinite, numbers)):
        raise ValueError("must be finite")
    return numbers


def _area(value: Any) -> float:
    if not 0 <= (area := _real(value)) < math.inf:
        raise ValueError("is negative or infinite")
    return area


def _count(value: Any) -> int:
    if type(value) is int and 0 <= value < 2**31:
        return value
    if not 0 <= (count := _real(value)) < 2**31 or not count.is_integer():
        raise ValueError("must be a whole number of 0 or more")
    return int(count)


def _flag(value: Any) -> int:
    value = {"true": 1, "false": 0}.get(value.lower(), canonical_id(value)) if isinstance(value, str) else value
    if value not in (0, 1):
        raise ValueError("must be 0 or 1")
    return int(value)


def _within(low: float, high: float) -> Callable[[np.ndarray], bool]:
    """NaN is within no bounds."""
    return lambda numbers: bool(low <= numbers.min(initial=0) and numbers.max(initial=0) <= high)


def _whole_up_to(high: int) -> Callable[[np.ndarray], bool]:
    return lambda numbers: _within(0, high)(numbers) and np.array_equal(numbers, numbers.round())


def _are_boxes(boxes: np.ndarray) -> bool:
    return _within(-_LARGE, _LARGE)(boxes) and all(boxes[:, side].min(initial=0) >= 0 for side in (2, 3))


ANY = Kind(lambda value: value, object)
MASK = Kind(ANY.read, object)  # it is checked with the size of its image
ID = Kind(_id, np.int64)  # its column has each id's place among the distinct ones
BOX = Kind(_box, np.float64, width=4, are_good=_are_boxes)
ROTATED_BOX = Kind(_rotated_box, np.float64, width=5)
KEYPOINTS = Kind(_keypoints, np.float64, are_good=_within(-_LARGE, _LARGE))  # its column is `NumberLists`
SCORE = Kind(_real, np.float64, are_good=_within(-math.inf, math.inf))
AREA = Kind(_area, np.float64, are_good=_within(0, _LARGE))
COUNT = Kind(_count, np.int64, are_good=_whole_up_to(2**31 - 1))
FLAG = Kind(_flag, np.int64, are_good=_whole_up_to(1))
