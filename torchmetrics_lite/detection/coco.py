"""The names that release 0.1.0 had for reading COCO's files. The reader is in `torchmetrics_lite.detection.files`."""

from typing import Any, NamedTuple

from torchmetrics_lite.detection.files import coco, load_coco
from torchmetrics_lite.detection.files.coco_lists import Source

__all__ = ["CocoData", "load_coco", "read_coco"]


class CocoData(NamedTuple):
    """What two files hold: one prediction and one target for each image, and the name of each class."""

    preds: list[dict[str, Any]]
    target: list[dict[str, Any]]
    names: dict[int, str]


def read_coco(ground_truth: Source, detections: Source, box_format: str) -> CocoData:
    """As `load_coco`, with the names of the classes."""
    data = coco.read_coco(ground_truth, detections, box_format=box_format)
    return CocoData(data.preds, data.target, data.names)
