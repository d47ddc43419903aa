"""Finding the lists of records in COCO's files, in parsed JSON and in `COCO` objects, and choosing their fields."""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from torchmetrics_lite.detection.files.coco.lvis import is_lvis
from torchmetrics_lite.detection.files.coco.records import Records, is_absent
from torchmetrics_lite.detection.files.coco.scanning import JsonFile, ScannedList
from torchmetrics_lite.detection.files.fields import (
    ANY,
    AREA,
    BOX,
    COUNT,
    FLAG,
    ID,
    KEYPOINTS,
    MASK,
    NO_BOX,
    REQUIRED,
    SCORE,
    Field,
)
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.files.reading import Reading


class CocoObject(Protocol):
    @property
    def dataset(self) -> Any: ...


Source = str | os.PathLike[str] | dict[str, Any] | list[Any] | CocoObject

SHAPES = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}  # the field of each iou_type
NAMES = {"image_id": "file_name", "category_id": "category_name"}  # what a result may have beside each id, or for it

_WRAPPERS = ("annotations", "results", "detections", "predictions")
_OWN_ID = Field("id", ANY, None)
_AREA = Field("area", AREA, math.nan)


def is_coco_object(source: Any) -> bool:
    """Asking the class first spares an object that builds its `dataset` on each access."""
    return hasattr(type(source), "dataset") or hasattr(source, "dataset")


def unparsed(source: Any) -> ScannedList | None:
    """The records of one of our `COCO` objects, for as long as nobody has asked for their dicts. It is a source too."""
    scanned = getattr(source, "_unparsed", source)
    return scanned if isinstance(scanned, ScannedList) else None


def scan_ground_truth(file: JsonFile, iou_types: Collection[str]) -> ScannedList | None:
    scanned = file.scan(["annotations"], lambda _: _true_fields(iou_types, lvis=True))
    found = scanned and isinstance(scanned.data, dict) and scanned.data.get("annotations") == scanned.stub
    return scanned if found else None


def scan_results(file: JsonFile, iou_types: Collection[str] | None) -> ScannedList | None:
    """With no `iou_types`, every shape that the first result has is scanned."""

    def fields_of(first: dict[str, Any]) -> tuple[Field, ...]:
        present = [kind for kind, key in SHAPES.items() if not is_absent(first.get(key))]
        return _result_fields(first, present if iou_types is None else iou_types, False)

    if scanned := file.scan(_WRAPPERS, fields_of):
        with suppress(ValueError):
            section, items = unwrap(file.name, scanned.data, iou_types or ())
            if items == scanned.stub:
                return replace(scanned, section=section, data=scanned.data if isinstance(scanned.data, dict) else {})
    return None


def read_ground_truth(reading: Reading, source: Any, iou_types: Collection[str]) -> tuple[Records, dict[str, Any]]:
    """The annotations, and the object that holds them beside the images and the categories."""
    file = JsonFile(reading, source) if isinstance(source, str | os.PathLike) else None
    if scanned := scan_ground_truth(file, iou_types) if file else unparsed(source):
        return scanned.read(reading, _true_fields(iou_types, is_lvis(scanned.data))), scanned.data
    if file:
        name, data = file.name, file.parse()
    else:
        name, data = "ground_truth", source.dataset if is_coco_object(source) else source
    if not isinstance(data, dict) or not isinstance(data.get("annotations"), list):
        hint = "; it looks like results, which come second" if isinstance(data, list) else ""
        raise ValueError(f'{name}: expected an object with a list of "annotations"{hint}')
    return Records(reading, name, "annotations", _true_fields(iou_types, is_lvis(data))).read(data["annotations"]), data


def read_results(reading: Reading, source: Any, iou_types: Collection[str]) -> tuple[Records, dict[str, Any]]:
    """The detections, and the object that holds them, which is empty for a bare list."""
    file = JsonFile(reading, source) if isinstance(source, str | os.PathLike) else None
    if scanned := scan_results(file, iou_types) if file else unparsed(source):
        return scanned.read(reading, _result_fields(scanned.stub[0], iou_types, False)), scanned.data
    if is_object := is_coco_object(source):
        name, data = "detections", source.dataset
        section, items = "annotations", data.get("annotations", [])
    else:
        name, data = (file.name, file.parse()) if file else ("detections", source)
        section, items = unwrap(name, data, iou_types)
    first = next((item for item in items if isinstance(item, dict)), {})
    records = Records(reading, name, section, _result_fields(first, iou_types, is_object)).read(items)
    return records, data if isinstance(data, dict) else {}


def _true_fields(iou_types: Collection[str], lvis: bool) -> tuple[Field, ...]:
    fields = [
        _OWN_ID,
        Field("image_id", ID),
        Field("category_id", ID),
        _AREA,
        Field("iscrowd", FLAG, 0),
        Field("difficult", FLAG, 0),
        *[Field("ignore", FLAG, 0)] * lvis,  # which pycocotools does not read
    ]
    if "segm" in iou_types:
        return (*fields, Field("bbox", BOX, NO_BOX), Field("segmentation", MASK))
    if "keypoints" in iou_types:
        return (*fields, Field("bbox", BOX), Field("keypoints", KEYPOINTS, None), Field("num_keypoints", COUNT, -1))
    return (*fields, Field("bbox", BOX))


def _result_fields(first: dict[str, Any], iou_types: Collection[str], is_object: bool) -> tuple[Field, ...]:
    """As in pycocotools, the first result decides which shape all must have: a box, else a mask, else keypoints."""
    leading = next((key for key in SHAPES.values() if not is_absent(first.get(key))), "bbox")
    if leading == "keypoints" and "segm" in iou_types:
        leading = "segmentation"
    fields = [_OWN_ID]
    for id_key, name_key in NAMES.items():
        named = isinstance(first.get(name_key), str)
        fields.append(Field(id_key, ID, "" if named and first.get(id_key) is None else REQUIRED))
        fields += [Field(name_key, ID, "")] * named
    fields += [Field("bbox", BOX, REQUIRED if leading == "bbox" else NO_BOX), Field("score", SCORE)]
    if leading == "segmentation" or "segm" in iou_types:
        fields.append(Field("segmentation", MASK, REQUIRED if leading == "segmentation" else None))
    if leading == "keypoints" or "keypoints" in iou_types:
        fields.append(Field("keypoints", KEYPOINTS))
    return (*fields, _AREA) if is_object else tuple(fields)


def unwrap(name: str, data: Any, iou_types: Collection[str]) -> tuple[str, list[Any]]:
    """The list of detections, be it bare or wrapped in an object, and what to call it."""
    if isinstance(data, list):
        return "results", data
    if isinstance(data, dict) and "score" in data and data.keys() & SHAPES.values():  # JSON Lines of one line
        return "results", [data]
    lists = [key for key, value in data.items() if isinstance(value, list)] if isinstance(data, dict) else []
    # Scored shapes are detections under any name. Without any, the likeliest list is read, to say what it lacks.
    keys = [key for key in lists if _starts_with(data[key], "score", *map(SHAPES.__getitem__, iou_types))]
    keys = keys or [key for key in lists if any(_starts_with(data[key], "score", shape) for shape in SHAPES.values())]
    keys = keys or [key for key in lists if key in _WRAPPERS or _starts_with(data[key], "bbox")]
    keys = [key for key in keys if data[key]] or keys[:1]
    if len(keys) != 1:
        found = f"several: {shown(keys)}" if keys else shown(data)
        raise ValueError(f"{name}: expected a list of detections, or an object that holds one, but got {found}")
    return keys[0], data[keys[0]]


def _starts_with(items: list[Any], *keys: str) -> bool:
    """Whether the first item is a record with these keys."""
    return bool(items) and isinstance(items[0], dict) and all(key in items[0] for key in keys)
