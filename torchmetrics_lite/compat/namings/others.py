"""Running values, boxes, regions and perplexity."""

import math
from typing import Any

import torch

from torchmetrics_lite.aggregation import CatMetric, MaxMetric, MeanMetric, MinMetric, SumMetric
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.namings.common import names_of, replayed, shaped
from torchmetrics_lite.compat.views import Naming, naming
from torchmetrics_lite.core.statistic import Parts
from torchmetrics_lite.detection import MeanAveragePrecision, box_convert
from torchmetrics_lite.detection.iou import MeanOverlap
from torchmetrics_lite.segmentation import DiceScore, MeanIoU
from torchmetrics_lite.tensors.devices import widen
from torchmetrics_lite.text import Perplexity
from torchmetrics_lite.wrappers import ClasswiseWrapper

_BOXES = names_of("detection_box detection_scores detection_labels")
_BOXES += names_of("groundtruth_box groundtruth_labels groundtruth_crowds groundtruth_area")
_MASKS, _OVERLAPS = names_of("detection_mask groundtruth_mask"), names_of("groundtruth_labels pred_labels iou_matrix")
# For each running value, the field behind each of its states.
_VALUES = {
    MeanMetric: dict(zip(names_of("mean_value weight"), ("total", "weight"), strict=True)),
    SumMetric: {names_of("sum_value")[0]: "total"},
    MinMetric: {names_of("min_value")[0]: "least"},
    MaxMetric: {names_of("max_value")[0]: "greatest"},
}
_VALUE = names_of("value")
_DICE, _IOU = names_of("numerator denominator support"), names_of("score num_batches")
_SURPRISES = names_of("total_log_probs count")


# Running values


@naming.register(MeanMetric)
@naming.register(SumMetric)
@naming.register(MinMetric)
@naming.register(MaxMetric)
def _(metric: Any) -> Naming:
    fields = next(fields for cls, fields in _VALUES.items() if isinstance(metric, cls))

    def parts(states: States) -> Parts:
        given = {field: shaped(states, name, (), (1,)).double().reshape(()) for name, field in fields.items()}
        blank = metric.statistic.fresh(metric._holder.detailed)
        if all(state == blank[field].cpu() for field, state in given.items()):
            return {}
        unknown = [field for field in ("total", "weight", "least", "greatest") if field in blank.layout]
        return {**dict.fromkeys(unknown, torch.tensor(math.nan, dtype=torch.float64)), **given}

    return Naming(tuple(fields), lambda values: {name: values[field] for name, field in fields.items()}, parts)


@naming.register
def _(metric: CatMetric) -> Naming:
    return Naming(_VALUE, lambda values: {"value": [values.table()] * values.seen}, replayed(metric, _VALUE))


# Boxes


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
        return metric.statistic.measure(preds, target) if preds else {}

    return Naming((*_BOXES, *_MASKS), None, parts)


@naming.register
def _(metric: MeanOverlap) -> Naming:
    def parts(states: States) -> Parts:
        if any(map(len, states.values())):
            raise ValueError("it holds overlaps, and this metric needs the boxes themselves.")
        return {}

    return Naming(_OVERLAPS, None, parts)


# Regions and tokens


@naming.register
def _(metric: DiceScore) -> Naming:
    return Naming(_DICE)


@naming.register
def _(metric: MeanIoU) -> Naming:
    def read(overlaps: Any) -> States:
        score, samples = sums = metric._shown(overlaps.read("iou"))
        if not metric.per_class:
            score, samples = sums.sum(-1, keepdim=True)
        return {"score": score, "num_batches": samples.expand(sums.shape[1:]) if sums.numel() else samples}

    return Naming(_IOU, read)


@naming.register
def _(metric: Perplexity) -> Naming:
    fields = dict(zip(_SURPRISES, ("total", "weight"), strict=True))

    def parts(states: States) -> Parts:
        return {field: shaped(states, name, ()) for name, field in fields.items()} if states["count"] else {}

    return Naming(_SURPRISES, lambda tokens: {name: tokens[field] for name, field in fields.items()}, parts)


@naming.register
def _(metric: ClasswiseWrapper) -> Naming:
    return naming(metric.metric) if metric._shares else Naming()
