"""The images and classes that COCO's ground truth lists, and which of them each record means."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.data_set import Id, Size, ordered
from torchmetrics_lite.detection.files.fields import ANY, ID, Field, size_of
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.batches import canonical_id

_UNKNOWN, _SEVERAL = -1, -2  # in place of an image's place


class Entry(NamedTuple):
    """An image or a class."""

    id: Id  # as it is written
    name: str = ""
    size: Size | None = None


Listing = dict[Id, Entry]  # by rising canonical id


def read_listing(annotations: Records, section: str, items: Any, name: str) -> Listing:
    """The "images" or the "categories" that stand beside the `annotations`. Each has its name under `name`."""
    fields = (Field("id", ID), *(Field(key, ANY, None) for key in (name, "height", "width")))
    records = Records(annotations.reading, annotations.file, section, fields).read(items)
    listing: Listing = {}
    spellings: dict[Id, str] = {}
    shared = set()
    for row, (written, given, height, width) in enumerate(zip(*map(records.written, records.columns), strict=True)):
        key = canonical_id(written)
        if isinstance(written, str) and spellings.setdefault(key, written) != written:  # "07" and "7" may be two things
            cause = f"it is the same number as the id {shown(spellings[key])}; give each its own"
            raise ValueError(f"{records.where(row)}: {cause}")
        entry = Entry(written, _text(given), size_of(height, width))
        if listing.get(key, entry).name != entry.name:
            shared.add(key)
        listing[key] = entry
    if shared:
        warn(
            f'{records.file}: "{section}" that differ in "{name}" share an id ({shown(ordered(shared))}) and count as '
            "one; if data sets were merged, renumber them"
        )
    return {key: listing[key] for key in ordered(listing)}


def list_of_ids(ids: Iterable[Id]) -> Listing:
    """What stands in for a list that the ground truth lacks."""
    listing = {canonical_id(written): Entry(written) for written in ids}
    return {key: listing[key] for key in ordered(listing)}


def image_places(records: Records, images: Listing, by_name_too: bool) -> np.ndarray:
    """The place [n] of each record's image among `images`. Records of other images are rejected."""
    written, codes = records.ids["image_id"], records["image_id"]
    place_of = {key: place for place, key in enumerate(images)}
    places = np.array([place_of.get(canonical_id(value), _UNKNOWN) for value in written], np.int64)
    if by_name_too and written:
        places = _likelier(records.file, written, places, _places_by_name(written, images))
    places = places[codes]
    causes = {
        _UNKNOWN: "is not among the images of the ground truth",
        _SEVERAL: 'fits the "file_name" of several images; give the id or the whole name',
    }
    lost = np.flatnonzero(places < 0).tolist()
    records.reject({row: f'"image_id" {shown(written[codes[row]])} {causes[places[row]]}' for row in lost})
    return places


def _likelier(file: str, written: list[Id], by_id: np.ndarray, by_name: np.ndarray) -> np.ndarray:
    """A file's image ids are all ids or all names, whichever knows more of them. In a tie they are ids."""
    are_names = np.count_nonzero(by_name != _UNKNOWN) > np.count_nonzero(by_id != _UNKNOWN)
    chosen, other = (by_name, by_id) if are_names else (by_id, by_name)
    certain = (chosen != _UNKNOWN).all() if are_names else np.count_nonzero(other >= 0) < np.count_nonzero(chosen >= 0)
    if not certain and (torn := np.flatnonzero((chosen >= 0) & (other >= 0) & (chosen != other))).size:
        warn(
            f'{file}: "image_id" {shown(written[torn[0]])} is the id of one image and the stem of another\'s '
            f'"file_name", and the results fit either reading; they were read as {"stems" if are_names else "ids"}. '
            'To leave no doubt, give each image\'s whole "file_name" as its "image_id"'
        )
    return chosen


def _places_by_name(written: list[Id], images: Listing) -> np.ndarray:
    """Each value's image by its whole file name, by that without folders, by its stem, or by the stem as a number."""
    whole: dict[Id, int] = {}
    partial: dict[Id, int] = {}
    for place, image in enumerate(images.values()):
        if image.name:
            whole[image.name] = _SEVERAL if image.name in whole else place
            base = _base_name(image.name)
            stem = base.rpartition(".")[0] or base
            for key in {base, stem, image.name.removesuffix(base) + stem, canonical_id(stem)}:
                partial[key] = _SEVERAL if key in partial else place
    place_of = partial | whole

    def find(value: Id) -> int:
        if value in place_of or not isinstance(value, str):
            return place_of.get(value, _UNKNOWN)
        base = _base_name(value)  # a longer path names an image only if that is listed without a folder
        return whole.get(base, place_of.get(canonical_id(value), _UNKNOWN))

    return np.array([*map(find, written)], np.int64)


def _base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _text(value: Any) -> str:
    return "" if value is None else os.fsdecode(value) if isinstance(value, bytes) else str(value)
