"""The boxes, masks, keypoints and areas of COCO's records. What a record lacks is derived as pycocotools derives it."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.detection.files.coco.masks import ScannedMasks
from torchmetrics_lite.detection.files.coco.records import Records
from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.fields import NumberLists, size_of
from torchmetrics_lite.detection.inputs.run_lengths import MaskTable, read_masks

_COCO_KEYPOINTS = 17
_FINEST_EXACT = 2**24  # coordinates in steps of one over this are added and halved with no rounding


def keypoint_count(*sides: Records) -> int:
    """How many keypoints an object has: the commonest number, on the first side that has any."""
    for records in sides:
        lengths = Counter(records["keypoints"].lengths.tolist() if "keypoints" in records.columns else ())
        if whole := [length for length, _ in lengths.most_common() if length > 0 and length % 3 == 0]:
            return whole[0] // 3
    return _COCO_KEYPOINTS


def mask_sizes(listed: Sequence[Size | None], *sides: tuple[Records, np.ndarray]) -> list[np.ndarray]:
    """The height and width [n, 2] that each side's masks must have. A side comes with the places of its images.

    An image whose size is not `listed` takes that of its first run-length mask, or else zeros.
    """
    if not any("segmentation" in records.columns for records, _ in sides):
        return [np.zeros((0, 2), np.int64) for _ in sides]
    sizes = np.array([size or (0, 0) for size in listed] + [(0, 0)], np.int64)  # the last for unknown images
    for records, places in sides:
        if "segmentation" in records.columns:
            for row in np.flatnonzero((places >= 0) & (sizes[places.clip(-1), 0] == 0)):
                if not sizes[places[row], 0] and isinstance(mask := records["segmentation"][row], dict):
                    with contextlib.suppress(TypeError, ValueError):
                        height, width = mask.get("size", ())
                        sizes[places[row]] = size_of(height, width) or (0, 0)
    return [sizes[places.clip(-1)] for _, places in sides]


def true_columns(truths: Records, sizes: np.ndarray, points: int) -> dict[str, Any]:
    """The columns of `target`, but for the labels. `sizes` [n, 2] are those of each record's image."""
    boxes = truths["bbox"]
    columns: dict[str, Any] = {}
    area = _box_areas(boxes)
    if "segmentation" in truths.columns:
        columns["masks"] = masks = take_masks(truths, sizes)
        boxes, area = _filled(boxes, masks.boxes), masks.areas
    if "keypoints" in truths.columns:
        columns["keypoints"] = keypoints = _true_keypoints(truths, points)
        if ((given := truths["num_keypoints"]) >= 0).any():
            columns["num_keypoints"] = np.where(given >= 0, given, np.count_nonzero(keypoints[..., 2] > 0, axis=1))
    flags = {key: truths[key] for key in ("iscrowd", "difficult")}
    return {"boxes": boxes, "area": _filled(truths["area"], lambda: area), **flags, **columns}


def result_columns(results: Records, sizes: np.ndarray, points: int, iou_types: Collection[str]) -> dict[str, Any]:
    """The columns of `preds`, but for the labels. They have an "area" where it is not that of the shapes compared."""
    boxes = results["bbox"]
    columns: dict[str, Any] = {"scores": results["score"]}
    boxed = not len(boxes) or not np.isnan(boxes[0, 0])
    area = _box_areas(boxes)
    own_areas = {}  # what the metric would find for each iou_type
    if "keypoints" in results.columns:
        keypoints = read_keypoints(results, points)
        extents = keypoint_extents(keypoints)
        own_areas["keypoints"] = _box_areas(extents)
        if not boxed and "segmentation" not in results.columns:
            boxes, area = extents, own_areas["keypoints"]
        if "keypoints" in iou_types:
            columns["keypoints"] = keypoints
    if "segmentation" in results.columns:
        masks = take_masks(results, sizes)
        own_areas["segm"] = masks.areas
        if not boxed:
            boxes, area = _filled(boxes, masks.boxes), masks.areas
        if "segm" in iou_types:
            columns["masks"] = masks
    own_areas["bbox"] = _box_areas(boxes)
    if "area" in results.columns:
        area = _filled(results["area"], lambda: area)
    if not all(np.array_equal(area, own_areas[iou_type]) for iou_type in iou_types):
        columns["area"] = np.asarray(area, np.float64)
    return {"boxes": boxes, **columns}


def keypoint_extents(keypoints: np.ndarray) -> np.ndarray:
    """The box [n, 4] round each object's keypoints [n, k, 3]."""
    low, high = keypoints[..., :2].min(axis=1), keypoints[..., :2].max(axis=1)
    return np.concatenate([low, high - low], axis=1)


def with_written_boxes(columns: dict[str, Any], box_format: str) -> dict[str, Any]:
    """The columns, with "xywh" too if `box_format` may round the boxes. That can move an IoU past a threshold."""
    if box_format == "xywh" or np.array_equal(steps := columns["boxes"] * _FINEST_EXACT, steps.round()):
        return columns
    return {**columns, "xywh": columns["boxes"]}


def check_not_corners(truths: Records, places: np.ndarray, sizes: Sequence[Size | None]) -> None:
    """Raise if all true boxes would lie in their images as corners, while many reach far beyond them as they are."""
    limits = np.array([*(size or (0, 0) for size in sizes), (0, 0)])[places.clip(-1), ::-1]
    known = limits.all(1) & ~np.isnan(truths["bbox"][:, 0])
    first, second, limits = truths["bbox"][known, :2], truths["bbox"][known, 2:], limits[known]
    beyond = np.count_nonzero((first + second > 1.1 * limits).any(1))
    if beyond >= max(len(limits) / 5, 3) and ((first < second) & (second <= limits + 1)).all():
        raise ValueError(
            f'{truths.file}: each "bbox" must be x, y, width and height, but these seem to be corners: all '
            f"{len(limits)} would fit their images as such, and {beyond} reach far beyond them. Convert them"
        )


def _box_areas(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, 2] * boxes[:, 3]


def _filled(given: np.ndarray, derive: Callable[[], np.ndarray]) -> np.ndarray:
    """The `given` values, and what `derive()` has in the places where those are NaN."""
    missing = np.isnan(given)
    return np.where(missing, derive(), given) if missing.any() else given


def _segmentations(results: Records) -> list[Any]:
    """Each mask, or else the box as a polygon. Only a result can lack one."""
    segmentations = results["segmentation"].tolist()
    bare = [row for row, segmentation in enumerate(segmentations) if segmentation is None]
    for row in bare:
        x, y, width, height = results["bbox"][row].tolist()
        segmentations[row] = [[x, y, x, y + height, x + width, y + height, x + width, y]]
    if bare:
        warn(
            f'{results.file}: {len(bare)} of {len(segmentations)} results have no "segmentation"; their boxes are used'
        )
    return segmentations


def take_masks(records: Records, sizes: np.ndarray) -> MaskTable:
    """The masks, which take the place of the records' far larger column."""
    column = records["segmentation"]
    masks = column.table(sizes) if isinstance(column, ScannedMasks) else None
    if masks is None:
        masks = read_masks(_segmentations(records), sizes)
    del records.columns["segmentation"]
    records.reject({row: f'"segmentation" {cause}' for row, cause in masks.faults.items()})
    return masks


def _true_keypoints(truths: Records, points: int) -> np.ndarray:
    """An object that has none, and counts none, has no point labelled. CVAT writes such objects."""
    lengths = truths["keypoints"].lengths
    if (lengths < 0).all():
        truths.reject(dict.fromkeys(range(len(lengths)), '"keypoints" is missing'))
    return read_keypoints(truths, points, unlabelled=(lengths <= 0) & (truths["num_keypoints"] <= 0))


def read_keypoints(records: Records, points: int, unlabelled: np.ndarray | np.bool_ = np.False_) -> np.ndarray:
    """The keypoints [n, points, 3]. Records with another number of them get zeros and, unless `unlabelled`, a fault."""
    lists: NumberLists = records["keypoints"]
    lengths = lists.lengths.clip(0)
    if (whole := lengths == 3 * points).all():
        return lists.numbers.reshape(-1, points, 3)
    expected = f"but must have {3 * points}: x, y and visibility for each of {points} points"
    odd = np.flatnonzero(~whole & ~unlabelled).tolist()
    records.reject({row: f'"keypoints" has {lengths[row]} numbers, {expected}' for row in odd})
    keypoints = np.zeros((len(lengths), points, 3))
    keypoints[whole] = lists.numbers[whole.repeat(lengths)].reshape(-1, points, 3)
    return keypoints
