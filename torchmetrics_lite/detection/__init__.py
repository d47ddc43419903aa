"""Boxes, non-maximum suppression and the metrics of object detection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchmetrics_lite.detection import theirs as _theirs  # noqa: F401
from torchmetrics_lite.detection.confusion_matrix import DetectionConfusionMatrix
from torchmetrics_lite.detection.iou import (
    CompleteIntersectionOverUnion,
    DistanceIntersectionOverUnion,
    GeneralizedIntersectionOverUnion,
    IntersectionOverUnion,
)
from torchmetrics_lite.detection.mean_ap import MeanAveragePrecision
from torchmetrics_lite.detection.ops.boxes import box_convert, box_iou
from torchmetrics_lite.detection.ops.iou_variants import (
    complete_box_iou,
    complete_box_iou_loss,
    distance_box_iou,
    distance_box_iou_loss,
    generalized_box_iou,
    generalized_box_iou_loss,
)
from torchmetrics_lite.detection.ops.suppression import batched_nms, multiclass_nms, nms, soft_nms

if TYPE_CHECKING:
    from torchmetrics_lite.detection.cocoeval import COCOeval, CocoEvaluator
    from torchmetrics_lite.detection.files import load_coco, load_voc, load_yolo
    from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks

__all__ = [
    "COCOeval",
    "CocoEvaluator",
    "CompleteIntersectionOverUnion",
    "DetectionConfusionMatrix",
    "DistanceIntersectionOverUnion",
    "GeneralizedIntersectionOverUnion",
    "IntersectionOverUnion",
    "MeanAveragePrecision",
    "RunLengthMasks",
    "batched_nms",
    "box_convert",
    "box_iou",
    "complete_box_iou",
    "complete_box_iou_loss",
    "distance_box_iou",
    "distance_box_iou_loss",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "load_coco",
    "load_voc",
    "load_yolo",
    "multiclass_nms",
    "nms",
    "soft_nms",
]

# These are imported at first use, so that a training loop never pays for them.
_HOMES = {"COCOeval": "cocoeval", "CocoEvaluator": "cocoeval", "RunLengthMasks": "inputs.run_lengths"}
_HOMES |= dict.fromkeys(["load_coco", "load_voc", "load_yolo"], "files")


def __getattr__(name: str) -> Any:
    if name == "files":
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
