"""The images and classes that a COCO file lists, and how its records refer to them."""

import os
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.data_set import Id, Size, ordered
from torchmetrics_lite.detection.files.fields import ANY, ID, Field, size_of
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id

NAME_KEYS = {"images": "file_name", "categories": "name"}  # of each section's entries


class Entry(NamedTuple):
    """An image or a class."""

    id: Id  # as it is written
    name: str = ""
    size: Size | None = None


Listing = dict[Id, Entry]  # by rising canonical id


def read_listing(beside: Records, section: str, items: Any) -> Listing:
    """The "images" or the "categories" that stand `beside` some records."""
    name_key = NAME_KEYS[section]
    fields = (Field("id", ID), *(Field(key, ANY, None) for key in (name_key, "height", "width")))
    records = Records(beside.reading, beside.file, section, fields).read(items)
    listing: Listing = {}
    spellings: dict[Id, str] = {}
    for row, (written, name, height, width) in enumerate(zip(*map(records.written, records.columns), strict=True)):
        key, entry = canonical_id(written), Entry(written, _text(name), size_of(height, width))
        if isinstance(written, str) and spellings.setdefault(key, written) != written:  # "07" and "7" may be two things
            cause = f"it is the same number as the id {shown(spellings[key])}; give each its own"
            raise ValueError(f"{records.where(row)}: {cause}")
        if (earlier := listing.setdefault(key, entry)) is entry:
            continue
        if earlier.name and entry.name and plain(earlier.name) != plain(entry.name):
            raise ValueError(
                f"{records.where(row)}: {shown(entry.name)} has the same id as {shown(earlier.name)}. If data sets "
                f'were merged, renumber them; if the two are one, give them one "{name_key}"'
            )
        listing[key] = entry._replace(name=entry.name or earlier.name)
    return {key: listing[key] for key in ordered(listing)}


def own_listing(results: Records, section: str, container: dict[str, Any]) -> Listing:
    """What the object that holds the results lists. Results need no such list, so one of another form is not read."""
    items = container.get(section)
    listed = isinstance(items, list) and all(isinstance(item, dict) and "id" in item for item in items)
    return read_listing(results, section, items) if listed else {}


def list_of_ids(ids: Iterable[Id]) -> Listing:
    """What stands in for a list that the ground truth lacks."""
    listing = {canonical_id(written): Entry(written) for written in ids}
    return {key: listing[key] for key in ordered(listing)}


def references(records: Records, id_key: str, name_key: str, own: Listing) -> tuple[list[Entry], np.ndarray]:
    """The distinct images or classes that the records refer to, and the place [n] of each record's among them.

    A name is the record's, or else that in its file's `own` listing. A record with no id has its name as one.
    """
    ids, codes = records.ids[id_key], records[id_key]
    pairs: list[tuple[Id, Id]] = [(written, "") for written in ids]
    if names := records.ids.get(name_key):
        distinct, codes = np.unique(codes * len(names) + records[name_key], return_inverse=True)
        pairs = [(ids[pair // len(names)], names[pair % len(names)]) for pair in distinct.tolist()]
    nameless = Entry("")
    return [
        Entry(name if written == "" else written, _text(name) or own.get(canonical_id(written), nameless).name)
        for written, name in pairs
    ], codes


def reject_by_reference(records: Records, codes: np.ndarray, causes: dict[int, str]) -> None:
    """Reject the records that refer to those of the `references` which have a cause."""
    if causes:
        records.reject({row: causes[codes[row]] for row in np.flatnonzero(np.isin(codes, [*causes])).tolist()})


def plain(name: str) -> str:
    """One spelling for names that are the same text."""
    return unicodedata.normalize("NFKC", name).strip()


def _text(value: Any) -> str:
    return "" if value is None else os.fsdecode(value) if isinstance(value, bytes) else str(value)
