"""Finding the lists of records in COCO's files, in parsed JSON and in `COCO` objects, and choosing their fields."""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Protocol

from torchmetrics_lite.detection.files.coco.records import Records, is_absent
from torchmetrics_lite.detection.files.coco.scanning import JsonFile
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


def read_ground_truth(reading: Reading, source: Any, iou_types: Collection[str]) -> tuple[Records, dict[str, Any]]:
    """The annotations, and the object that holds them beside the images and the categories."""
    fields = _true_fields(iou_types)
    if isinstance(source, str | os.PathLike):
        file = JsonFile(reading, source)
        scanned = file.scan(["annotations"], lambda _: fields)
        if scanned and isinstance(scanned.data, dict) and scanned.data.get("annotations") == scanned.stub:
            scanned.records.section = "annotations"
            return scanned.records, scanned.data
        name, data = file.name, file.parse()
    else:
        name, data = "ground_truth", source.dataset if is_coco_object(source) else source
    if not isinstance(data, dict) or not isinstance(data.get("annotations"), list):
        hint = "; it looks like results, which come second" if isinstance(data, list) else ""
        raise ValueError(f'{name}: expected an object with a list of "annotations"{hint}')
    return Records(reading, name, "annotations", fields).read(data["annotations"]), data


def read_results(reading: Reading, source: Any, iou_types: Collection[str]) -> tuple[Records, dict[str, Any]]:
    """The detections, and the object that holds them, which is empty for a bare list."""
    name, data, is_object = "detections", source, is_coco_object(source)
    if isinstance(source, str | os.PathLike):
        file = JsonFile(reading, source)
        if scanned := file.scan(_WRAPPERS, lambda first: _result_fields(first, iou_types, is_object)):
            with suppress(ValueError):
                scanned.records.section, items = _unwrap(file.name, scanned.data, iou_types)
                if items == scanned.stub:
                    return scanned.records, scanned.data if isinstance(scanned.data, dict) else {}
        name, data = file.name, file.parse()
    data = source.dataset if is_object else data
    section, items = ("annotations", data.get("annotations", [])) if is_object else _unwrap(name, data, iou_types)
    first = next((item for item in items if isinstance(item, dict)), {})
    records = Records(reading, name, section, _result_fields(first, iou_types, is_object)).read(items)
    return records, data if isinstance(data, dict) else {}


def _true_fields(iou_types: Collection[str]) -> tuple[Field, ...]:
    fields = [
        _OWN_ID,
        Field("image_id", ID),
        Field("category_id", ID),
        _AREA,
        Field("iscrowd", FLAG, 0),
        Field("difficult", FLAG, 0),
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


def _unwrap(name: str, data: Any, iou_types: Collection[str]) -> tuple[str, list[Any]]:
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
