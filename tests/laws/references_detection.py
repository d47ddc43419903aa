"""Every key of `MeanAveragePrecision`'s result, from pycocotools or from a plain loop. What is undefined is -1."""

import numpy as np

from tests.detection.lvis_reference import as_lvis, lvis_figures
from tests.detection.reference import KEYS, as_coco, iou, pycocotools_eval, rows, voc_ap
from tests.detection.shapes import as_coco_shapes

KEYPOINT_KEYS = [*KEYS[:3], *KEYS[4:6], "mar_20", "mar_iou50", "mar_iou75", *KEYS[10:]]
NOT_BY_CLASS = {"map_per_class": -1, "mar_100_per_class": -1}


def classes_in(preds, target):
    return {"classes": np.squeeze(sorted({label for one in (*preds, *target) for label in one["labels"].tolist()}))}


def coco_by_class(preds, target):
    evaluator = pycocotools_eval(*as_coco(preds, target))
    # Of all sizes, and with 100 detections.
    precision, recall = (evaluator.eval[name][..., 0, -1] for name in ("precision", "recall"))
    return {
        **dict(zip(KEYS, evaluator.stats, strict=True)),
        "map_per_class": precision.mean((0, 1)).squeeze(),
        "map_50_per_class": precision[0].mean(0).squeeze(),
        "mar_100_per_class": recall.mean(0).squeeze(),
        **classes_in(preds, target),
    }


def coco_boxes_and_masks(preds, target):
    files = {"bbox": as_coco(preds, target), "segm": as_coco_shapes(preds, target)}
    result = classes_in(preds, target)
    for kind in files:
        figures = dict(zip(KEYS, pycocotools_eval(*files[kind], kind).stats, strict=True)) | NOT_BY_CLASS
        result |= {f"{kind}_{key}": value for key, value in figures.items()}
    return result


def coco_keypoints(preds, target):
    figures = zip(KEYPOINT_KEYS, pycocotools_eval(*as_coco_shapes(preds, target), "keypoints").stats, strict=True)
    undefined = dict.fromkeys(["map_small", "mar_small", "map_per_class", "mar_20_per_class"], -1)
    return {**dict(figures), **undefined, **classes_in(preds, target)}


def lvis(preds, target):
    not_by_class = {"map_per_class": -1, "mar_300_per_class": -1}
    return {**lvis_figures(*as_lvis(preds, target)), **not_by_class, **classes_in(preds, target)}


def voc(preds, target, eleven_points):
    """VOC has one IoU threshold, 0.5, and no ranges of size."""
    mean = np.mean(list(voc_ap(preds, target, eleven_points).values()))
    recalls = {f"mar_{limit}": voc_recall(preds, target, limit) for limit in (1, 10, 100)}
    figures = {**dict.fromkeys(KEYS, -1), "map": mean, "map_50": mean, **recalls}
    return {**figures, **NOT_BY_CLASS, **classes_in(preds, target)}


def voc_recall(preds, target, limit):
    """A true box is found if it is the nearest to one of the `limit` best detections of its class in its image."""
    found = {}
    for one, other in zip(preds, target, strict=True):
        for label in set(other["labels"].tolist()):
            truths = [true for true in rows(other) if true["labels"] == label]
            boxes = sorted((box for box in rows(one) if box["labels"] == label), key=lambda box: -box["scores"])
            overlaps = [[iou(box["boxes"], true["boxes"], pixel=1) for true in truths] for box in boxes[:limit]]
            taken = {np.argmax(row) for row in overlaps if max(row) >= 0.5}
            for place, true in enumerate(truths):
                if not (true["difficult"] or true["iscrowd"]):
                    found.setdefault(label, []).append(place in taken)
    return np.mean([np.mean(outcomes) for outcomes in found.values()])
