"""From YOLO's fractions to the boxes, masks and keypoints that the metrics take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchmetrics_lite.detection.files.data_set import Size
from torchmetrics_lite.detection.files.folders import Folder, Rows
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.yolo.lines import Skeleton
from torchmetrics_lite.detection.inputs.run_lengths import read_masks

SHAPES = {"bbox": "boxes", "segm": "polygons", "keypoints": "keypoints"}
TO_SCORE_BOXES = 'to score boxes, give --iou-type bbox or iou_type="bbox"'

_AREA_OF_BOX = 0.53  # the share of its box that ultralytics takes an object to fill, for the similarity of keypoints


def require_points(reading: Reading, rows: Rows, folder: Folder, iou_type: str) -> None:
    """A line that has only a box is a bad record, where polygons or keypoints are scored."""
    if rows.stems and not rows.points:
        raise ValueError(f"{folder.path}: has boxes, and no {SHAPES[iou_type]}; {TO_SCORE_BOXES}")
    for row in range(len(rows.stems)):
        if row not in rows.points and row not in rows.left_out:
            cause = f"has only a box, among lines with {SHAPES[iou_type]}; {TO_SCORE_BOXES}"
            reading.fault(folder.path, f"{rows.where(folder, row)}: {cause}")
            rows.left_out.add(row)


def columns_of(
    reading: Reading, rows: Rows, folder: Folder, sizes: Mapping[str, Size], iou_type: str, skeleton: Skeleton | None
) -> dict[str, Any]:
    """The "boxes" (cxcywh) and "labels", and the shapes of `iou_type`: in pixels, if the image has one of `sizes`."""
    own = np.array([sizes.get(stem, (1, 1)) for stem in rows.stems], np.int64).reshape(-1, 2)
    scales = own[:, ::-1].astype(np.float64)
    boxes = rows.table()[:, :4] * np.tile(scales, 2)
    columns: dict[str, Any] = {"boxes": boxes, "labels": np.array(rows.classes, np.int64)}
    if iou_type == "segm":
        polygons = [(rows.points.get(row, np.zeros(6)).reshape(-1, 2) * scales[row]).ravel() for row in range(len(own))]
        columns["masks"] = masks = read_masks([[polygon.tolist()] for polygon in polygons], own)
        for row, cause in masks.faults.items():
            reading.fault(folder.path, f"{rows.where(folder, row)}: the polygon {cause}")
            rows.left_out.add(row)
    if iou_type == "keypoints" and skeleton:
        columns["keypoints"] = keypoints = np.zeros((len(own), skeleton.points, 3))
        for row, values in rows.points.items():
            keypoints[row, :, : skeleton.width] = values.reshape(-1, skeleton.width)
        if skeleton.width == 2:  # a point that is not labelled has negative coordinates
            keypoints[..., 2] = (keypoints[..., :2] >= 0).all(2)
        keypoints[..., :2] *= scales[:, None]
    return columns


def pose_areas(boxes: np.ndarray) -> np.ndarray:
    """The areas [n] by which the keypoints in these true boxes (cxcywh) are measured."""
    return boxes[:, 2] * boxes[:, 3] * _AREA_OF_BOX
