"""The fast way from a file to its records: the scanner makes columns of their list, and Python parses only the rest.

Nothing here names a fault. Whatever is wrong or odd is declined, and the whole file is then parsed and read with care.
"""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.detection.files.coco.masks import ScannedMasks
from torchmetrics_lite.detection.files.coco.records import Records, values_of
from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.files.fields import (
    ANY,
    AREA,
    BOX,
    COUNT,
    FLAG,
    ID,
    KEYPOINTS,
    MASK,
    REQUIRED,
    SCORE,
    Field,
    NumberLists,
)
from torchmetrics_lite.detection.files.json_text import parse_json
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.text import decoded, encoding_of, read_padded, with_padding
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.kernels.dispatch import uses_loops
from torchmetrics_lite.kernels.json.columns import NO_MASK, PADDING, Column, Layout, end_of_value, scan_columns

_LAYOUTS = {
    ANY: Layout.TEXT,
    **dict.fromkeys((ID, FLAG, COUNT), Layout.SPELLINGS),
    **dict.fromkeys((SCORE, AREA), Layout.NUMBER),
    BOX: Layout.BOX,
    KEYPOINTS: Layout.LIST,
    MASK: Layout.MASK,
}
_SPACE = rb"[ \t\r\n]*"
_LIST_OF_OBJECTS = rb"(\[)%b(?=\{)" % _SPACE


@dataclasses.dataclass(frozen=True, eq=False)
class ScannedList:
    """A list of records that has passed the scanner and is still text. Our `COCO` objects keep one, in place of dicts.

    `data` is the rest of the file, parsed. There the list is cut down to the `stub`: its first record, and random text
    that nothing else in the file equals.
    """

    file: str
    padded: np.ndarray
    span: slice  # of the list in `padded`
    count: int
    stub: list[Any]
    data: Any
    spare: dict[str, Column]  # from the first scan, until `read` gives them away
    section: str = "annotations"
    # Under "image_id" or "category_id", the canonical ids whose records count. Others are not even checked.
    wanted: Mapping[str, Collection[Id]] = dataclasses.field(default_factory=dict)

    def read(self, reading: Reading, fields: tuple[Field, ...]) -> Records:
        """The records that are wanted, whose columns are the caller's own."""
        records, wanted = self.peek(reading, fields), self.wanted.items()
        self.spare.clear()
        if records is None:
            careful, items = Records(reading, self.file, self.section, fields), parse_json(self.text(), self.file)
            return careful.read(items, lambda item: all(canonical_id(item[key]) in ids for key, ids in wanted))
        for key, ids in wanted:
            records.valid &= np.array([canonical_id(one) in ids for one in records.ids[key]])[records[key]]
        return records

    def peek(self, reading: Reading, fields: tuple[Field, ...]) -> Records | None:
        """All the records, or None unless every value is certain to be good."""
        records = Records(reading, self.file, self.section, fields)
        with suppress(ValueError):
            _fill(records, self._columns(fields), self.count)
            return records
        return None

    def text(self) -> str:
        return str(self.padded[self.span].data, "utf-8", "surrogatepass")

    def _columns(self, fields: Sequence[Field]) -> list[Column]:
        with suppress(KeyError):
            return [self.spare[field.key] for field in fields]
        if scan := scan_columns(self.padded, self.span.start, _layouts(fields)):
            return scan.columns
        raise ValueError("left to the careful reader")


class Unparsed(NamedTuple):
    """A column of values that only a message needs. Each is followed by a comma."""

    text: np.ndarray

    def tolist(self) -> list[Any]:
        return json.loads(b"[%b]" % self.text[:-1].tobytes())


class JsonFile:
    """The content of a file, which is read once since it may be a pipe."""

    def __init__(self, reading: Reading, path: "str | os.PathLike[str]") -> None:
        self.reading, self.name = reading, os.fspath(path)
        self._padded = read_padded(self.name, PADDING)

    def parse(self) -> Any:
        text = self._text()
        del self._padded
        return parse_json(text, self.name)

    def scan(self, keys: Collection[str], fields_of: Callable[[Any], tuple[Field, ...]]) -> ScannedList | None:
        """Scan the list that the file is, or else the first under one of the `keys`. None if it is declined.

        `fields_of` takes the first record. The keys are sought at any depth, so the caller must find the stub where it
        expects the list.
        """
        if not uses_loops():
            return None
        padded = self._padded
        if encoding_of(padded[:-PADDING].data, self.reading.encoding) != "utf-8":
            padded = with_padding(self._text().encode(errors="surrogatepass"), PADDING)
        text = padded[:-PADDING].data
        member = rb'"(?:%b)"%b:%b' % ("|".join(keys).encode(), _SPACE, _SPACE)
        opening = re.match(_SPACE + _LIST_OF_OBJECTS, text) or re.search(member + _LIST_OF_OBJECTS, text)
        if opening is None or (first_stop := end_of_value(padded, opening.end())) is None:
            return None
        stub = [json.loads(bytes(text[opening.end() : first_stop])), os.urandom(16).hex()]
        layouts = _layouts(fields_of(stub[0]))
        if scan := scan_columns(padded, opening.start(1), layouts):
            span, columns = slice(opening.start(1), scan.stop), dict(zip(layouts, scan.columns, strict=True))
            rest = b'%b, "%b"]%b' % (bytes(text[:first_stop]), stub[1].encode(), bytes(text[scan.stop :]))
            if end_of_value(with_padding(rest := rest.lstrip(b" \t\r\n"), PADDING), 0):  # so it is not too deep
                with suppress(ValueError):
                    return ScannedList(self.name, padded, span, scan.records, stub, json.loads(rest), columns)
        return None

    def _text(self) -> str:
        return decoded(self._padded[:-PADDING].data, self.name, self.reading.encoding)


def _layouts(fields: Sequence[Field]) -> dict[str, Layout]:
    return {field.key: _LAYOUTS[field.kind] for field in fields}


def _fill(records: Records, columns: list[Column], count: int) -> None:
    """Raises a ValueError unless every value is certain to be good."""
    for field, column in zip(records.fields, columns, strict=True):
        if field.kind is ID:  # two spellings may be one id
            place_of: dict[Any, int] = {}
            places = [place_of.setdefault(one, len(place_of)) for one in values_of(_spellings(column), field)]
            records.ids[field.key] = [*place_of]
            records.columns[field.key] = column.rows if len(place_of) == len(places) else np.take(places, column.rows)
        else:
            records.columns[field.key] = _column(field, column)
    records.valid = np.ones(count, bool)


def _spellings(column: Column) -> list[Any]:
    return Unparsed(column.text).tolist()


def _column(field: Field, column: Column) -> Any:
    kind, required = field.kind, field.default is REQUIRED
    if kind is ANY:
        return Unparsed(column.text)
    if kind in (FLAG, COUNT):
        return np.array(values_of(_spellings(column), field), np.int64)[column.rows]
    if kind is MASK:
        masks = ScannedMasks(column)
        _require(not required or NO_MASK not in masks.forms)
        return masks
    if kind is KEYPOINTS:
        _require(kind.are_good(column.numbers) and not (required and -1 in column.rows))
        return NumberLists(column.numbers, column.rows)
    numbers = column.numbers.reshape(-1, kind.width) if kind.width else column.numbers
    _require(kind.are_good(numbers if required else numbers[~np.isnan(column.numbers[:: kind.width])]))
    return numbers  # the default of a number is NaN


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("left to the careful reader")
