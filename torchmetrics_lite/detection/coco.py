"""Reading COCO's annotation and result files."""

import json
import math
import os
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from torchmetrics_lite.detection.batches import canonical_id
from torchmetrics_lite.detection.boxes import FORMATS, box_convert
from torchmetrics_lite.detection.json_file import read_json
from torchmetrics_lite.inputs import one_of

__all__ = ["CocoData", "load_coco", "read_coco"]

Source = str | os.PathLike[str] | dict[str, Any] | list[Any]
Id = int | str

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?\s*", re.ASCII)
_WRAPPERS = ("annotations", "results", "detections", "predictions")


class CocoData(NamedTuple):
    """What two files hold: one prediction and one target for each image, and the name of each class."""

    preds: list[dict[str, Any]]
    target: list[dict[str, Any]]
    names: dict[int, str]


def load_coco(
    ground_truth: Source, detections: Source, *, box_format: str = "xyxy"
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Read COCO's `ground_truth` and `detections`, each a path or parsed JSON, as the metrics' `(preds, target)`.

    There is one entry for each image of the ground truth, by rising id, with float64 boxes [n, 4] in `box_format`.
    Whatever cannot be read raises a ValueError that names the file, the record and the cause.

    >>> box = {"image_id": 7, "category_id": 1, "bbox": [10, 10, 20, 20]}
    >>> preds, target = load_coco({"images": [{"id": 7}], "annotations": [box]}, [{**box, "score": 0.9}])
    >>> target[0]["image_id"], preds[0]["boxes"].tolist()
    (7, [[10.0, 10.0, 30.0, 30.0]])
    """
    preds, target, _ = read_coco(ground_truth, detections, one_of("box_format", box_format, FORMATS))
    return preds, target


def read_coco(ground_truth: Source, detections: Source, box_format: str) -> CocoData:
    """As `load_coco`, with the names of the classes."""
    name, data = _parse(ground_truth, "ground_truth")
    if not isinstance(data, dict) or not isinstance(data.get("annotations"), list):
        hint = "; it looks like results, which come second" if isinstance(data, list) else ""
        raise ValueError(f'{name}: expected an object with a list of "annotations"{hint}')
    truths = _Records(name, "annotations", data["annotations"])
    if "images" in data:
        images = _listed(_Records(name, "images", data["images"]), "file_name")
    else:
        images = dict.fromkeys(truths.column("image_id", canonical_id), "")
    categories = _listed(_Records(name, "categories", data.get("categories") or []), "name")
    if any(isinstance(image, dict) and "neg_category_ids" in image for image in data.get("images", [])[:1]):
        _warn(f"{name}: LVIS's lists of negative and incomplete categories are not used; COCO's rules apply")
    results = _results(*_parse(detections, "detections"))

    true_labels, labels = truths.column("category_id", canonical_id), results.column("category_id", canonical_id)
    for records, used in ((truths, true_labels), (results, labels)):
        if categories and (unlisted := _ordered({*used} - {*categories})):
            count = sum(label not in categories for label in used)
            _warn(
                f"{records.file}: left out {count} of {len(used)} boxes, whose category_id ({_shown(unlisted)}) is not "
                'among the "categories" of the ground truth; check that both files number the classes alike'
            )
    class_ids = _ordered(categories or {*true_labels, *labels})
    numbered = _fit(class_ids)
    label_of = {label: int(label) if numbered else place for place, label in enumerate(class_ids)}
    image_ids = _ordered(images)
    place_of = {image: place for place, image in enumerate(image_ids)}

    def per_image(records: _Records, used: list[Id], boxes: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
        def place(value: Any) -> int:
            if (image := canonical_id(value)) not in place_of:
                raise ValueError("is not among the images of the ground truth")
            return place_of[image]

        places = np.array(records.column("image_id", place), dtype=np.int64)
        rows = np.flatnonzero([label in label_of for label in used])
        rows = rows[np.argsort(places[rows], kind="stable")]
        columns = {"boxes": boxes, "labels": np.array([label_of.get(label, 0) for label in used], np.int64), **columns}
        tensors = {key: torch.from_numpy(column[rows]) for key, column in columns.items()}
        tensors["boxes"] = box_convert(tensors["boxes"], "xywh", box_format)
        counts = np.bincount(places[rows], minlength=len(image_ids)).tolist()
        parts = [tensor.split(counts) if counts else () for tensor in tensors.values()]
        return [dict(zip(tensors, image, strict=True)) for image in zip(*parts, strict=True)]

    boxes = truths.boxes()
    area = np.array(truths.column("area", _area, math.nan), dtype=np.float64)
    flags = {key: np.array(truths.column(key, _flag, 0), dtype=np.int64) for key in ("iscrowd", "difficult")}
    area = np.where(np.isnan(area), boxes[:, 2] * boxes[:, 3], area)
    target = per_image(truths, true_labels, boxes, area=area, **flags)
    preds = per_image(results, labels, results.boxes(), scores=np.array(results.column("score", _real), np.float64))
    if _fit(image_ids):  # otherwise the order of the list breaks ties, as the ids would
        for image, image_id in zip(target, image_ids, strict=True):
            image["image_id"] = image_id
    return CocoData(preds, target, {label: categories.get(key) or str(key) for key, label in label_of.items()})


@dataclass
class _Records:
    """A list of JSON objects, read a field at a time."""

    file: str
    section: str
    items: Any

    def column(self, key: str, read: Callable[[Any], Any], default: Any = None) -> list[Any]:
        """`read` of each record's `key`. Without a default, it must be there."""
        if not isinstance(self.items, list):
            raise ValueError(f'{self.file}: "{self.section}" must be a list, but is {_shown(self.items)}')
        values = []
        for index, item in enumerate(self.items):
            if not isinstance(item, dict):
                raise self.fault(index, f"expected an object, but got {_shown(item)}")
            value = item.get(key)
            if value is None and default is None:
                hint = "; masks and keypoints are not supported" if key == "bbox" and "segmentation" in item else ""
                raise self.fault(index, f'"{key}" is missing{hint}')
            try:
                values.append(default if value is None else read(value))
            except ValueError as error:
                raise self.fault(index, f'"{key}" {_shown(value)} {error}') from None
        return values

    def boxes(self) -> np.ndarray:
        return np.array(self.column("bbox", _box), dtype=np.float64).reshape(-1, 4)

    def fault(self, index: int, cause: str) -> ValueError:
        item = self.items[index]
        own_id = f" (id {_shown(item['id'])})" if isinstance(item, dict) and "id" in item else ""
        return ValueError(f"{self.file}: {self.section}[{index}]{own_id}: {cause}")


def _parse(source: Source, argument: str) -> tuple[str, Any]:
    """What to call a source in messages, and its content."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), read_json(os.fspath(source))
    return argument, source


def _results(name: str, data: Any) -> _Records:
    """The list of detections, be it bare or wrapped in an object."""
    if isinstance(data, list):
        return _Records(name, "results", data)
    if isinstance(data, dict) and "bbox" in data and "score" in data:  # JSON Lines of one line
        return _Records(name, "results", [data])
    lists = [key for key, value in data.items() if isinstance(value, list)] if isinstance(data, dict) else []
    # Scored boxes are detections under any name. Without any, the likeliest list is read, to say what it lacks.
    keys = [key for key in lists if _starts_with(data[key], "bbox", "score")]
    keys = keys or [key for key in lists if key in _WRAPPERS or _starts_with(data[key], "bbox")]
    keys = [key for key in keys if data[key]] or keys[:1]
    if len(keys) != 1:
        found = f"several: {_shown(keys)}" if keys else _shown(data)
        raise ValueError(f"{name}: expected a list of detections, or an object that holds one, but got {found}")
    return _Records(name, keys[0], data[keys[0]])


def _starts_with(items: list[Any], *keys: str) -> bool:
    """Whether the first item is a record with these keys."""
    return bool(items) and isinstance(items[0], dict) and all(key in items[0] for key in keys)


def _listed(records: _Records, name: str) -> dict[Id, str]:
    """The name of each id. Two spellings of one number, such as "07" and "7", may mean two things and are refused."""
    spellings: dict[Id, str] = {}
    ids = records.column("id", canonical_id)
    for index, (key, item) in enumerate(zip(ids, records.items, strict=True)):
        if isinstance(item["id"], str) and spellings.setdefault(key, item["id"]) != item["id"]:
            raise records.fault(index, f"it is the same number as the id {_shown(spellings[key])}; give each its own")
    given = records.column(name, str, "")
    names = dict(zip(ids, given, strict=True))
    if shared := _ordered({key for key, own in zip(ids, given, strict=True) if own != names[key]}):
        _warn(
            f'{records.file}: "{records.section}" that differ in "{name}" share an id ({_shown(shared)}) and count as '
            "one; if data sets were merged, renumber them",
            stacklevel=5,
        )
    return names


def _ordered(ids: Iterable[Id]) -> list[Id]:
    return sorted(ids, key=lambda value: (isinstance(value, str), value))


def _fit(ids: list[Id]) -> bool:
    return all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids)


def _real(value: Any) -> float:
    if type(value) is not float:
        numeric = isinstance(value, int | np.number) and not isinstance(value, bool)
        if not (numeric or (isinstance(value, str) and _NUMBER.fullmatch(value))):
            raise ValueError("is not a number")
        value = float(str(value) if isinstance(value, int) else value)  # through text, a vast integer is infinite
    if value != value:
        raise ValueError("is not a number")
    return value


def _box(value: Any) -> tuple[float, ...]:
    try:
        x, y, width, height = map(_real, value if isinstance(value, list | tuple | np.ndarray) else ())
    except ValueError:
        raise ValueError("must be four numbers: x, y, width, height") from None
    if not math.isfinite(x + y + width * height):
        raise ValueError("must be finite")
    if width < 0 or height < 0:
        raise ValueError("has a negative width or height")
    return x, y, width, height


def _area(value: Any) -> float:
    if not 0 <= (area := _real(value)) < math.inf:
        raise ValueError("is negative or infinite")
    return area


def _flag(value: Any) -> int:
    value = {"true": 1, "false": 0}.get(value.lower(), canonical_id(value)) if isinstance(value, str) else value
    if value not in (0, 1):
        raise ValueError("must be 0 or 1")
    return int(value)


def _shown(value: Any) -> str:
    """A value as it stood in the file, on one short line."""
    text = json.dumps(value, default=str, skipkeys=True)
    return text if len(text) <= 80 else text[:77] + "..."


def _warn(message: str, stacklevel: int = 4) -> None:
    warnings.warn(message, stacklevel=stacklevel)
