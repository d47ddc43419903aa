from dataclasses import replace
from functools import partial

import numpy as np
import torch

from tests.detection.lvis_reference import lvis_scene
from tests.detection.reference import confusion, paired_ious, random_scene
from tests.detection.shapes import keypoint_scene, mask_scene
from tests.laws.references_detection import coco_boxes_and_masks, coco_by_class, coco_keypoints, lvis, voc
from tests.laws.table import Row
from torchmetrics_lite.detection import DetectionConfusionMatrix, IntersectionOverUnion, MeanAveragePrecision


def draw(scene=random_scene):
    """Ids decide the ties between images, so that no order of batches or ranks matters."""
    preds, target = scene(0, images=14)
    return preds, [{**one, "image_id": torch.tensor([index])} for index, one in enumerate(target)]


def plain(reference):
    return lambda preds, target: reference(preds, [{**one, "image_id": int(one["image_id"])} for one in target])


def nan_box(preds, target):
    """The first image holds nothing but a bad box, so that leaving the box out is leaving the image out."""
    boxes = preds[0]["boxes"].new_full((1, 4), torch.nan)
    preds[0] = {"boxes": boxes, "scores": boxes.new_ones(1), "labels": boxes.new_zeros(1).long()}
    target[0] = {key: value if key == "image_id" else value[:0] for key, value in target[0].items()}
    return (preds, target), "`preds`"


def mean_iou(preds, target):
    return {"iou": np.mean([value for _, value in paired_ious(preds, target)])}


def row(cls, options, reference):
    flags = {"other": {"box_format": "xywh"}, "weighted": False, "fixed_size": False}
    budget = {"update_launches": 12, "call_launches": 800, "call_waits": True}
    return Row(cls, options, draw, plain(reference), spoil=nan_box, **flags, **budget)


def spoiled_shape(key, preds, target):
    """As `nan_box`, with the fault in a mask or in keypoints."""
    shapes = preds[0][key].new_full((1, *preds[0][key].shape[1:]), torch.nan, dtype=preds[0]["scores"].dtype)
    (preds, target), name = nan_box(preds, target)
    preds[0] = {**preds[0], "boxes": preds[0]["boxes"].nan_to_num(0), key: shapes}
    return (preds, target), name


def shapes_row(kind, reference, scene, key, launches):

    boxes = row(MeanAveragePrecision, {"iou_type": kind}, reference)
    budget = {"update_launches": launches, "call_launches": 2000}
    return replace(boxes, data=partial(draw, scene), spoil=partial(spoiled_shape, key), **budget)


ROWS = [
    shapes_row(("bbox", "segm"), coco_boxes_and_masks, partial(mask_scene, side=16), "masks", 300),
    shapes_row("keypoints", coco_keypoints, keypoint_scene, "keypoints", 150),
    row(MeanAveragePrecision, {"class_metrics": True}, coco_by_class),
    row(MeanAveragePrecision, {"protocol": "voc"}, partial(voc, eleven_points=False)),
    row(MeanAveragePrecision, {"protocol": "voc07"}, partial(voc, eleven_points=True)),
    replace(row(MeanAveragePrecision, {"protocol": "lvis"}, lvis), data=partial(draw, lvis_scene), update_launches=30),
    row(DetectionConfusionMatrix, {"num_classes": 8}, partial(confusion, classes=8)),
    row(IntersectionOverUnion, {}, mean_iou),
]
