"""Boxes as torchmetrics' states, and back."""

from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.namings import names_of
from torchmetrics_lite.compat.views import Naming, naming
from torchmetrics_lite.core.tally import totals_of
from torchmetrics_lite.detection.iou import MeanOverlap
from torchmetrics_lite.detection.mean_ap import MeanAveragePrecision
from torchmetrics_lite.detection.ops.boxes import box_convert
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.tensors.parts import Parts

_BOXES = names_of("detection_box detection_scores detection_labels")
_BOXES += names_of("groundtruth_box groundtruth_labels groundtruth_crowds groundtruth_area")
_MASKS, _OVERLAPS = names_of("detection_mask groundtruth_mask"), names_of("groundtruth_labels pred_labels iou_matrix")


@naming.register
def _(metric: MeanAveragePrecision) -> Naming:
    def parts(states: States) -> Parts:
        if states["detection_mask"] or states["groundtruth_mask"]:
            raise ValueError("it holds masks, and only boxes can be taken over. Evaluate them again.")
        preds, target = [], []
        for found, scores, labels, true, true_labels, crowds, area in zip(*map(states.get, _BOXES), strict=True):
            found, true = (widen(boxes).reshape(-1, 4) for boxes in (found, true))  # it keeps them as "xywh"
            area = area.where(area > 0, true[:, 2] * true[:, 3])
            found, true = (box_convert(boxes, "xywh", metric.box_format) for boxes in (found, true))
            preds.append({"boxes": found, "scores": scores, "labels": labels})
            target.append({"boxes": true, "labels": true_labels, "iscrowd": crowds, "area": area})
        return totals_of(metric.statistic, preds, target).parts if preds else {}

    return Naming((*_BOXES, *_MASKS), None, parts)


@naming.register
def _(metric: MeanOverlap) -> Naming:
    def parts(states: States) -> Parts:
        if any(map(len, states.values())):
            raise ValueError("it holds overlaps, and this metric needs the boxes themselves.")
        return {}

    return Naming(_OVERLAPS, None, parts)
