"""The fast way to records: msgspec decodes only the fields that are wanted, and checks their types as it goes.

The types admit just the plainest spelling of each value, and nothing that the field's own `read` would refuse or
change. Anything else raises one of `DECLINED`, and is then read record by record.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from torchmetrics_lite.detection.files import fields
from torchmetrics_lite.detection.files.fields import REQUIRED, Field

# msgspec 0.19 meets an integer beyond the range of floats with a SystemError.
DECLINED = (msgspec.DecodeError, msgspec.ValidationError, RecursionError, UnicodeError, SystemError)
BLOCK_CHARACTERS = 2**15  # a block's records stay in the processor's cache

_BETWEEN_RECORDS = re.compile(r"\}\s*(,)\s*\{")

# NaN is within no bounds, and a product of two numbers within these is finite.
_Number = Annotated[float, Meta(ge=-1e150, le=1e150)]
_Length = Annotated[float, Meta(ge=0, le=1e150)]
_TYPES: dict[fields.Kind, Any] = {
    fields.ANY: Any,
    fields.ID: int | str,
    fields.BOX: tuple[_Number, _Number, _Length, _Length],
    fields.KEYPOINTS: list[_Number],
    fields.SCORE: _Number,
    fields.AREA: Annotated[float, Meta(ge=0, le=sys.float_info.max)],
    fields.COUNT: Annotated[int, Meta(ge=0, lt=2**31)],
    fields.FLAG: Literal[0, 1],
}

# The commonest results: a box, a score and two ids, all read as floats.
_WHOLE = fields.Kind(float, np.float64)
_TYPES[_WHOLE] = Annotated[float, Meta(gt=-(2**53), lt=2**53)]
PLAIN = (
    Field("image_id", _WHOLE),
    Field("category_id", _WHOLE),
    Field("bbox", fields.BOX),
    Field("score", fields.SCORE),
)


@cache
def record_type(wanted: tuple[Field, ...]) -> Any:
    """A class with an attribute for each field."""
    defaults = [() if field.default is REQUIRED else (field.default,) for field in wanted]
    layout: list[Any] = [(field.key, _TYPES[field.kind], *rest) for field, rest in zip(wanted, defaults, strict=True)]
    return msgspec.defstruct("Record", layout, kw_only=True, gc=False)


def convert(items: list[Any], wanted: tuple[Field, ...]) -> list[Any]:
    """The records of parsed JSON."""
    return msgspec.convert(items, _list_of(wanted))


def decode_blocks(text: str, wanted: tuple[Field, ...]) -> Iterator[list[Any]]:
    """The records of a JSON list, a block at a time.

    The text is cut at commas that seem to part two records. Were one inside a record or a string, the piece before it
    would not be JSON, so blocks that all decode were cut rightly.
    """
    decoder = msgspec.json.Decoder(_list_of(wanted))
    start, opening = 0, ""
    while cut := _BETWEEN_RECORDS.search(text, start + BLOCK_CHARACTERS):
        yield decoder.decode(f"{opening}{text[start : cut.start(1)]}]")
        start, opening = cut.end(1), "["
    yield decoder.decode(opening + text[start:])


def plain_columns(blocks: Iterable[list[Any]]) -> dict[str, np.ndarray]:
    """The columns of `PLAIN` records. In MessagePack such records all have one layout, so NumPy reads them in place."""
    tagged = [("tag", "u1"), ("value", ">f8")]
    layout: list[Any] = [("map", "u1")]
    for field in PLAIN:
        width = field.kind.width
        layout.append((f"before {field.key}", "u1", (1 + len(field.key) + bool(width),)))
        layout.append((field.key, tagged, (width,) if width else ()))
    row = np.dtype(layout)
    packed = bytearray()
    for block in blocks:
        if block:
            packed += msgspec.msgpack.encode(block)[-len(block) * row.itemsize :]  # without the list's own header
    table = np.frombuffer(packed, row)
    columns: dict[str, np.ndarray] = {field.key: table[field.key]["value"].astype(np.float64) for field in PLAIN}
    for key in ("image_id", "category_id"):
        if not np.array_equal(columns[key], whole := columns[key].astype(np.int64)):
            raise msgspec.ValidationError("an id is no whole number")
        columns[key] = whole
    return columns


def decode_ground_truth(text: str, wanted: tuple[Field, ...]) -> dict[str, Any]:
    """Those sections of an annotation file that are used, with "annotations" as records."""
    sections: Any = [("annotations", _list_of(wanted)), ("images", Any), ("categories", Any, None)]
    return msgspec.structs.asdict(msgspec.json.decode(text, type=msgspec.defstruct("GroundTruth", sections)))


def _list_of(wanted: tuple[Field, ...]) -> Any:
    return list[record_type(wanted)]  # type: ignore[misc]
