"""What `loadRes` checks in results, and what it adds to each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchmetrics_lite.detection.files.coco.ids import list_of_ids
from torchmetrics_lite.detection.files.coco.images import true_places
from torchmetrics_lite.detection.files.coco.lists import SHAPES
from torchmetrics_lite.detection.files.coco.records import Records, is_absent
from torchmetrics_lite.detection.files.coco.scanning import ScannedList
from torchmetrics_lite.detection.files.coco.shapes import keypoint_count, keypoint_extents, read_keypoints, take_masks
from torchmetrics_lite.detection.files.fields import ANY, BOX, ID, KEYPOINTS, MASK, ROTATED_BOX, Field, size_of
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.pycocotools.mask import outlines_of

Images = Mapping[Any, dict[str, Any]]  # by id

_KINDS = {"bbox": BOX, "segmentation": MASK, "keypoints": KEYPOINTS}


def can_wait(reading: Reading, scanned: ScannedList, images: Images) -> bool:
    """Whether the results have shapes and are plainly good, so that they need no dicts yet."""
    records = scanned.peek(reading, _fields(scanned.stub[0]))
    return records is not None and "caption" not in scanned.stub[0] and images.keys() >= {*records.ids["image_id"]}


def completed(reading: Reading, file: str, section: str, items: list[Any], images: Images) -> list[dict[str, Any]]:
    """The good results, numbered from 1, with the area and the shapes that follow from the first's kind of shape."""
    first = next((item for item in items if isinstance(item, dict)), {})
    records = Records(reading, file, section, _fields(first)).read(items)
    if not images.keys() >= {*records.ids["image_id"]}:  # they may only be spelled otherwise
        true_places(records, list_of_ids(images))
    defaults, values = _derived(records, images)
    rows = records.valid.tolist()
    results = items if len(rows) == len(items) else [items[place] for place in records.places()]
    for key, column in defaults.items():
        for result, value in zip(results, column, strict=True):
            result.setdefault(key, value)
    for key, column in values.items():
        for result, value in zip(results, column, strict=True):
            result[key] = value
    return results if all(rows) else [result for result, good in zip(results, rows, strict=True) if good]


def _fields(first: dict[str, Any]) -> tuple[Field, ...]:
    ids = Field("id", ANY, None), Field("image_id", ID)
    if "caption" in first:
        return ids
    shape = next((key for key in SHAPES.values() if not is_absent(first.get(key))), "bbox")
    rotated = isinstance(box := first.get("bbox"), list) and len(box) == 5  # as in detectron2
    return *ids, Field("category_id", ID), Field(shape, ROTATED_BOX if rotated else _KINDS[shape])


def _derived(records: Records, images: Images) -> tuple[dict[str, Any], dict[str, Any]]:
    """The columns that fill in for what a result lacks, and those that replace what it has."""
    ids, no_crowds = range(1, len(records.valid) + 1), [0] * len(records.valid)
    if "bbox" in records.columns:
        boxes = records["bbox"][:, :4]
        areas = (boxes[:, 2] * boxes[:, 3]).tolist()
        return {"segmentation": outlines_of(boxes)[:, None].tolist()}, {"area": areas, "id": ids, "iscrowd": no_crowds}
    if "segmentation" in records.columns:
        listed = (images.get(image_id, {}) for image_id in records.ids["image_id"])
        sizes = np.array([size_of(image.get("height"), image.get("width")) or (0, 0) for image in listed])
        masks = take_masks(records, sizes.reshape(-1, 2)[records["image_id"]])
        return {"bbox": masks.boxes()}, {"area": masks.areas.astype(np.uint32), "id": ids, "iscrowd": no_crowds}
    if "keypoints" in records.columns:
        boxes = keypoint_extents(read_keypoints(records, keypoint_count(records)))
        return {}, {"area": (boxes[:, 2] * boxes[:, 3]).tolist(), "id": ids, "bbox": boxes.tolist()}
    return {}, {"id": ids}
