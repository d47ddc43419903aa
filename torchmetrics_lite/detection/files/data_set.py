"""What every reader returns, and how its columns are dealt out to the images."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from torchmetrics_lite.detection.ops.boxes import box_convert

Id = int | str
Images = list[dict[str, Any]]
Size = tuple[int, int]


class Origin(NamedTuple):
    """Which of the records in one of COCO's lists a side's objects are."""

    section: str  # the key of that list
    ids: Any  # its `tolist()` gives the "id" of each row, or None
    places: np.ndarray  # of each row in the list
    images: np.ndarray  # the place of each row's image, or -1 if the row is left out

    def rows(self) -> np.ndarray:
        """The row of each object, image after image."""
        return np.argsort(self.images, kind="stable")[np.count_nonzero(self.images < 0) :]


@dataclass(frozen=True)
class DataSet:
    """Detections and ground truth as the metrics take them, with what the files say of the classes and the images.

    Attributes:
        preds: a dict for each image.
        target: a dict for each image, in the same order.
        names: the name of each label, for every class that is listed, whether or not it has a box.
        class_ids: the id of each label, as it is written in the files.
        image_ids: the id of each image, as it is written in the ground truth.
        image_names: each image's file name or stem, or else its id as text.
        sizes: each image's (height, width) in pixels, or None where the files do not give it.
        unfiltered_preds: if detections of classes that are not listed were left out, `preds` with those too.
        iou_type: what `read_yolo` read, for the metric's option of that name.
        keypoint_sigmas: likewise, for the keypoints of a data.yaml; None stands for those of COCO's people.
        origins: of COCO's files, the records that `preds` and `target` were read from.
    """

    preds: Images = field(repr=False)
    target: Images = field(repr=False)
    names: dict[int, str]
    class_ids: dict[int, Id] = field(repr=False)
    image_ids: list[Id] = field(repr=False)
    image_names: list[str] = field(repr=False)
    sizes: list[Size | None] = field(repr=False)
    unfiltered_preds: Images | None = field(default=None, repr=False)
    iou_type: str | None = field(default=None, repr=False)
    keypoint_sigmas: tuple[float, ...] | None = field(default=None, repr=False)
    origins: tuple[Origin, ...] = field(default=(), repr=False, compare=False)


def per_image(columns: Mapping[str, Any], places: np.ndarray, images: int, formats: tuple[str, str]) -> Images:
    """A dict for each of `images`, with the rows of `columns` whose entry in `places` [n] is that image.

    A column is an array [n, ...] or a `MaskTable`. Rows keep their order, and those whose place is negative are left
    out. "boxes" are converted from the first of `formats` to the second. The tensors may share a column's memory.
    """
    if not images:
        return []
    in_order = places.min(initial=0) >= 0 and (places[1:] >= places[:-1]).all()  # as most files have them
    rows = np.arange(len(places)) if in_order else np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
    counts = np.bincount(places if in_order else places[rows], minlength=images).tolist()
    parts = []
    for key, column in columns.items():
        if isinstance(column, np.ndarray):
            tensor = torch.from_numpy(
                np.require(column, requirements=("C", "W")) if in_order else column.take(rows, axis=0)
            )
            if key == "boxes" and formats[0] != formats[1]:
                tensor = box_convert(tensor, *formats)
            parts.append(tensor.split_with_sizes(counts))
        else:
            parts.append(column.per_image(rows, counts))
    return [dict(zip(columns, image, strict=True)) for image in zip(*parts, strict=True)]


def ordered(ids: Iterable[Id]) -> list[Id]:
    """Numbers rising, and then text."""
    return sorted(ids, key=lambda value: (isinstance(value, str), value))


def fit_int64(ids: Iterable[Id]) -> bool:
    """Whether all the ids are integers that a tensor can hold."""
    return all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in ids)
