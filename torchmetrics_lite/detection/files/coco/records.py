"""The careful reader, from lists of parsed records to columns. It defines the scanner, and alone names faults."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count, repeat
from types import NoneType
from typing import Any

import numpy as np

from torchmetrics_lite.detection.files.data_set import Id, Origin
from torchmetrics_lite.detection.files.fields import BOX, ID, KEYPOINTS, REQUIRED, Field, Kind, NumberLists
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.kernels.json.parsed import gather_numbers

_BLOCK_RECORDS = 1024  # they stay in the processor's cache from one field to the next


class Records:
    """One list of a file, with a column for each of `fields`. Every record may have an "id", which messages give."""

    def __init__(self, reading: Reading, file: str, section: str, fields: tuple[Field, ...]) -> None:
        self.reading, self.file, self.section, self.fields = reading, file, section, fields
        self.columns: dict[str, Any] = {}  # arrays, but for keypoints and for what a scan leaves unparsed
        self.ids: dict[str, list[Id]] = {}  # the distinct values of each field of ids, whose column has places in these
        self.valid = np.ones(0, bool)  # of each row
        self._unread: list[int] = []  # the places in the list of the records that have no row

    def __getitem__(self, key: str) -> Any:
        return self.columns[key]

    def written(self, key: str) -> list[Any]:
        """A field's value for each row, with ids as they are written."""
        values = self[key].tolist()
        return [self.ids[key][place] for place in values] if key in self.ids else values

    def read(self, items: Any, is_wanted: Callable[[Any], bool] | None = None) -> "Records":
        """Fill the columns from parsed JSON. A record that is not wanted is not even checked."""
        if not isinstance(items, list):
            raise ValueError(f'{self.file}: "{self.section}" must be a list, but is {shown(items)}')
        place_of: dict[str, dict[Id, int]] = {
            field.key: defaultdict(count().__next__) for field in self.fields if field.kind is ID
        }
        blocks = [self._columns([], place_of)]
        for start in self.reading.track(range(0, len(items), _BLOCK_RECORDS), self.file):
            block = items[start : start + _BLOCK_RECORDS]
            places: Sequence[int] = range(start, start + len(block))
            if is_wanted:
                self._unread += [place for place in places if not is_wanted(items[place])]
                places = [place for place in places if is_wanted(items[place])]
                block = [items[place] for place in places]
            try:
                blocks.append(self._columns(block, place_of))
            except (ValueError, TypeError):
                blocks.append(self._columns(self._without_faults(block, places), place_of))
        self.ids = {key: [*numbered] for key, numbered in place_of.items()}
        for field in self.fields:
            parts = [block.pop(field.key) for block in blocks]
            ragged = field.kind is KEYPOINTS
            self.columns[field.key] = (
                NumberLists(*map(np.concatenate, zip(*parts, strict=True))) if ragged else np.concatenate(parts)
            )
        self.valid = np.ones(len(items) - len(self._unread), bool)
        return self

    def reject(self, causes: Mapping[int, str]) -> None:
        """Raise for the first of these rows, or leave them all out."""
        if causes:
            places, own_ids = self.places(), self.written("id")
            for row in sorted(causes):
                if self.valid[row]:
                    self.reading.fault(self.file, f"{self._where(places[row], own_ids[row])}: {causes[row]}")
                    self.valid[row] = False

    def where(self, row: int) -> str:
        return self._where(self.places()[row], self.written("id")[row])

    def origin(self, kept: np.ndarray, images: np.ndarray) -> Origin:
        """Of the objects that the `kept` rows become, in the images at these places."""
        return Origin(self.section, self["id"], self.places(), np.where(kept & self.valid, images, -1))

    def places(self) -> np.ndarray:
        """The place in the list of each row's record."""
        return np.delete(np.arange(len(self.valid) + len(self._unread)), self._unread)

    def _where(self, place: int, own_id: Any) -> str:
        return f"{self.file}: {self.section}[{place}]" + ("" if own_id is None else f" (id {shown(own_id)})")

    def _columns(self, items: list[Any], place_of: dict[str, dict[Id, int]]) -> dict[str, Any]:
        """A field at a time, which takes few steps of Python. If it raises, it has numbered no id."""
        columns = {field.key: _column([*map(dict.get, items, repeat(field.key))], field) for field in self.fields}
        for key, places in place_of.items():
            columns[key] = ID.column(map(places.__getitem__, columns[key]), len(items))
        return columns

    def _without_faults(self, items: list[Any], places: Sequence[int]) -> list[Any]:
        """A record at a time, so that the first fault is the one that is named."""
        good = []
        for place, item in zip(places, items, strict=True):
            try:
                if not isinstance(item, dict):
                    raise ValueError(f"expected an object, but got {shown(item)}")
                for field in self.fields:
                    _value(dict.get(item, field.key), field, masked="segmentation" in item)
                good.append(item)
            except ValueError as error:
                own_id = item.get("id") if isinstance(item, dict) else None
                self.reading.fault(self.file, f"{self._where(place, own_id)}: {error}")
                self._unread.append(place)
        return good


def values_of(written: list[Any], field: Field) -> list[Any]:
    """What a field's values mean. A ValueError says what is wrong with one."""
    if field.kind is ID and {*map(type, written)} <= {int, str}:
        return written
    return [_value(value, field) for value in written]


def _column(written: list[Any], field: Field) -> Any:
    """Ids stay a list."""
    kind = field.kind
    if kind is ID:
        return values_of(written, field)
    if kind.dtype is not object and (plain := _plain_column(written, kind)) is not None:
        return plain
    types = {*map(type, written)}
    if types == {NoneType} and kind is not KEYPOINTS:
        return kind.column([_value(None, field)], 1).repeat(len(written), axis=0)
    if kind.dtype is object and (field.default is None or NoneType not in types):
        return kind.column(written, len(written))
    values = values_of(written, field)
    if kind is KEYPOINTS:
        lengths = np.array([-1 if one is None else len(one) for one in values], np.int64)
        return NumberLists(kind.column(chain.from_iterable(filter(None, values)), -1), lengths)
    return kind.column(values, len(values))


def _plain_column(written: list[Any], kind: Kind) -> Any:
    """The column of numbers that are plainly written and certain to be good, or else None."""
    if (found := gather_numbers(written, kind in (BOX, KEYPOINTS))) is None:
        return None
    numbers, lengths = found
    if kind.width:
        if (lengths != kind.width).any():
            return None
        numbers = numbers.reshape(-1, kind.width)
    if not kind.are_good(numbers):
        return None
    return NumberLists(numbers, lengths) if kind is KEYPOINTS else numbers.astype(kind.dtype, copy=False)


def _value(value: Any, field: Field, masked: bool = False) -> Any:
    if value is None or (field.kind is BOX and field.default is not REQUIRED and is_absent(value)):
        if field.default is not REQUIRED:
            return field.default
        hint = '; masks stand in for boxes with iou_type "segm", or if no result has a box'
        raise ValueError(f'"{field.key}" is missing{hint if masked and field.key == "bbox" else ""}')
    try:
        return field.kind.read(value)
    except ValueError as error:
        raise ValueError(f'"{field.key}" {shown(value)} {error}') from None


def is_absent(value: Any) -> bool:
    """Whether a value is null or an empty list, which COCO's tools write for a shape that a record lacks."""
    return value is None or (isinstance(value, list) and not value)
