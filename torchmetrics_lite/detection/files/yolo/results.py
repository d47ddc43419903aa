"""The three forms of results for YOLO's labels: a text file for each image, one for each class, or one JSON file."""

import os
from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np

from torchmetrics_lite.detection.files.class_files import check_images, list_results, name_classes, read_class_files
from torchmetrics_lite.detection.files.data_set import Images, Size
from torchmetrics_lite.detection.files.folders import Folder, Path, check_pairing, list_texts, read_lines
from torchmetrics_lite.detection.files.reading import Reading
from torchmetrics_lite.detection.files.yolo.checks import check_columns, check_polygons, check_scores
from torchmetrics_lite.detection.files.yolo.images import check_covered
from torchmetrics_lite.detection.files.yolo.lines import Lines, Truth
from torchmetrics_lite.detection.files.yolo.predictions import Predictions
from torchmetrics_lite.detection.files.yolo.shapes import TO_SCORE_BOXES, columns_of, require_points


class Results(Protocol):
    path: str
    iou_type: str  # what they are
    boxed: bool  # whether they have boxes of their own
    in_pixels: bool

    def pair(self, pictures: Folder | None) -> Collection[str]:
        """Check that they are of the same images as the labels, and give the stems of those that they add."""

    def read(
        self, images: Mapping[str, str], sizes: Mapping[str, Size], target: Images, iou_type: str, box_format: str
    ) -> Images:
        """The detections in each of the `images`, a file name for each stem, in the order of `target`."""


def open_results(reading: Reading, path: Path, names: object, truth: Truth) -> Results:
    inside = os.path.join(path, "predictions.json")
    if os.path.isfile(inside) and not list_texts(reading, path, names).files:  # the folder of a run of ultralytics
        return Predictions(reading, inside, truth)
    if os.path.isfile(path) and not os.fspath(path).lower().endswith(".txt"):
        return Predictions(reading, os.fspath(path), truth)
    folder, by_class = list_results(reading, path, names, truth.folder.files)
    return (_OfClasses if by_class else _OfImages)(reading, folder, truth)


class _OfImages:
    """Lines like the labels', with a score at the end."""

    in_pixels = False

    def __init__(self, reading: Reading, folder: Folder, truth: Truth) -> None:
        self.reading, self.folder, self.path, self.truth = reading, folder, folder.path, truth
        self.rows = rows = read_lines(reading, folder, Lines(truth.labels, truth.skeleton, scored=True).parse)
        check_scores(rows, folder)
        if truth.may_be_poses and not truth.rows.points:
            check_polygons(rows, folder)
        if not rows.points:
            check_columns(truth.rows, rows, folder.path)
        self.iou_type = "bbox" if not rows.points else "keypoints" if truth.skeleton else "segm"
        self.boxed = self.iou_type != "segm"

    def pair(self, pictures: Folder | None) -> Collection[str]:
        check_pairing(self.truth.folder, self.folder, backgrounds_known=pictures is not None)
        if pictures:
            check_covered(self.reading, self.folder, pictures)
        return self.folder.files

    def read(
        self, images: Mapping[str, str], sizes: Mapping[str, Size], target: Images, iou_type: str, box_format: str
    ) -> Images:
        if iou_type != "bbox":
            require_points(self.reading, self.rows, self.folder, iou_type)
        columns = columns_of(self.reading, self.rows, self.folder, sizes, iou_type, self.truth.skeleton)
        return self.rows.per_image({**columns, "scores": self.rows.table()[:, 4]}, [*images], ("cxcywh", box_format))


class _OfClasses:
    """What `darknet detector valid` writes: VOC's files, in which the first pixel is 1."""

    iou_type, boxed, in_pixels = "bbox", True, True

    def __init__(self, reading: Reading, folder: Folder, truth: Truth) -> None:
        self.reading, self.folder, self.path, self.truth = reading, folder, folder.path, truth

    def pair(self, pictures: Folder | None) -> Collection[str]:
        assert pictures is not None
        self.rows = read_class_files(self.reading, self.folder, pictures.files)
        detected = check_images(self.truth.folder, self.folder, self.rows, backgrounds_known=True)
        check_covered(self.reading, detected, pictures)
        return ()

    def read(
        self, images: Mapping[str, str], sizes: Mapping[str, Size], target: Images, iou_type: str, box_format: str
    ) -> Images:
        listed, table = self.truth.labels.listed, self.rows.table()
        if iou_type != "bbox":
            raise ValueError(f"{self.path}: has only boxes; {TO_SCORE_BOXES}")
        if not listed.names:
            raise ValueError(f"{self.path}: its files are named after classes; list those with --names FILE or names=")
        name_classes(self.reading, self.folder, self.rows, {*listed.names.values()}, self.truth.labels.of_name)
        columns = {"boxes": table[:, :4] - 1, "labels": np.array(self.rows.classes, np.int64), "scores": table[:, 4]}
        return self.rows.per_image(columns, [*images], ("xyxy", box_format))
