"""Lists of JSON records as columns. The record-by-record reader here is the definition, and typed.py its fast twin."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np

from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.files.fields import BOX, ID, REQUIRED, Field
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading

_BLOCK_RECORDS = 512


class Records:
    """One list of a file, with a column for each of `fields`. Every record may have an "id", which messages give."""

    def __init__(self, reading: Reading, file: str, section: str, fields: tuple[Field, ...]) -> None:
        self.reading, self.file, self.section, self.fields = reading, file, section, fields
        self.columns: dict[str, np.ndarray] = {}
        self.ids: dict[str, list[Id]] = {}  # the distinct values of each field of ids, whose column has places in these
        self.valid = np.ones(0, bool)  # of each row
        self._unread: list[int] = []  # the places in the list of the records that have no row

    def __getitem__(self, key: str) -> np.ndarray:
        return self.columns[key]

    def written(self, key: str) -> list[Any]:
        """A field's value for each row, with ids as they are written."""
        values = self[key].tolist()
        return [self.ids[key][place] for place in values] if key in self.ids else values

    def read(self, items: Any) -> "Records":
        """Fill the columns from parsed JSON."""
        if not isinstance(items, list):
            raise ValueError(f'{self.file}: "{self.section}" must be a list, but is {shown(items)}')
        starts = self.reading.track(range(0, len(items), _BLOCK_RECORDS), self.file)
        return self.gather(self._read_block(items[start : start + _BLOCK_RECORDS], start) for start in starts)

    def gather(self, blocks: Iterable[list[Any]]) -> "Records":
        """Fill the columns from blocks of typed records."""
        from msgspec.structs import astuple

        parts = {field.key: [field.kind.column((), 0)] for field in self.fields}
        place_of: dict[str, dict[Id, int]] = {
            field.key: defaultdict(count().__next__) for field in self.fields if field.kind is ID
        }
        for block in blocks:
            for field, written in zip(self.fields, zip(*map(astuple, block), strict=True), strict=False):
                values = map(place_of[field.key].__getitem__, written) if field.kind is ID else written
                parts[field.key].append(field.kind.column(values, len(block)))
        self.ids = {key: [*places] for key, places in place_of.items()}
        self.columns = {key: np.concatenate(arrays) for key, arrays in parts.items()}
        self.valid = np.ones(len(self["id"]), bool)
        return self

    def fill(self, columns: dict[str, np.ndarray]) -> "Records":
        """Take the columns of records that have no "id" of their own, and whose other ids are integers."""
        rows = len(next(iter(columns.values())))
        self.columns, self.valid = {"id": np.empty(rows, object), **columns}, np.ones(rows, bool)
        for key in (field.key for field in self.fields if field.kind is ID):
            distinct, self.columns[key] = np.unique(columns[key], return_inverse=True)
            self.ids[key] = distinct.tolist()
        return self

    def reject(self, causes: Mapping[int, str]) -> None:
        """Raise for the first of these rows, or leave them all out."""
        if causes:
            places, own_ids = self._places(), self.written("id")
            for row in sorted(causes):
                if self.valid[row]:
                    self.reading.fault(self.file, f"{self._where(places[row], own_ids[row])}: {causes[row]}")
                    self.valid[row] = False

    def where(self, row: int) -> str:
        return self._where(self._places()[row], self.written("id")[row])

    def _places(self) -> np.ndarray:
        return np.delete(np.arange(len(self.valid) + len(self._unread)), self._unread)

    def _where(self, place: int, own_id: Any) -> str:
        return f"{self.file}: {self.section}[{place}]" + ("" if own_id is None else f" (id {shown(own_id)})")

    def _read_block(self, items: list[Any], start: int) -> list[Any]:
        from torchmetrics_lite.detection.files.coco import typed

        try:
            return typed.convert(items, self.fields)
        except typed.DECLINED:
            block, record = [], typed.record_type(self.fields)
        for place, item in enumerate(items, start):
            try:
                if not isinstance(item, dict):
                    raise ValueError(f"expected an object, but got {shown(item)}")
                block.append(record(**{field.key: _value(item, field) for field in self.fields}))
            except ValueError as error:
                own_id = item.get("id") if isinstance(item, dict) else None
                self.reading.fault(self.file, f"{self._where(place, own_id)}: {error}")
                self._unread.append(place)
        return block


def _value(item: dict[str, Any], field: Field) -> Any:
    value = item.get(field.key)
    if value is None or (field.kind is BOX and field.default is not REQUIRED and is_absent(value)):
        if field.default is not REQUIRED:
            return field.default
        masked = field.key == "bbox" and "segmentation" in item
        hint = '; masks stand in for boxes with iou_type "segm", or if no result has a box' if masked else ""
        raise ValueError(f'"{field.key}" is missing{hint}')
    try:
        return field.kind.read(value)
    except ValueError as error:
        raise ValueError(f'"{field.key}" {shown(value)} {error}') from None


def is_absent(value: Any) -> bool:
    """Whether a value is null or an empty list, which COCO's tools write for a shape that a record lacks."""
    return value is None or (isinstance(value, list) and not value)
