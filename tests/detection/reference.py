"""Seeded scenes full of ties, and the slow, obvious way to each figure."""

import contextlib
import io
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the public data sets are not in {DATA}")

KEYS = ["map", "map_50", "map_75", "map_small", "map_medium", "map_large"]
KEYS += ["mar_1", "mar_10", "mar_100", "mar_small", "mar_medium", "mar_large"]
B = [0, 0, 10, 10]


def image(boxes, labels=None, **columns):
    """One image's dict; every label is 0 unless given."""
    labels = torch.tensor([0] * len(boxes) if labels is None else labels, dtype=torch.int64)
    more = {key: value if key == "image_id" else torch.tensor(value) for key, value in columns.items()}
    return {"boxes": torch.tensor(boxes, dtype=torch.float32).view(-1, 4), "labels": labels, **more}


def grid_boxes(rng, n, unit):
    """Boxes on a coarse grid, so that IoUs tie and fall on thresholds, and areas on borders. A few are empty."""
    corner, size = rng.integers(0, 4, (n, 2)), rng.choice([0, 2, 3, 4, 5, 6, 8, 10, 12], (n, 2))
    return np.concatenate([corner, corner + size], axis=1) * float(unit)


def random_scene(seed, images=8, most=12, classes=(0, 3, 7)):
    """(preds, target) with tied scores and IoUs, crowds, difficult boxes, areas of their own and empty images."""
    rng = np.random.default_rng(seed)
    preds, target = [], []
    for _ in range(images):
        unit = rng.choice([4, 8, 16])
        g, d = (rng.integers(0, high + 1) * (rng.random() > 0.15) for high in (8, most))
        true, boxes = grid_boxes(rng, g, unit), grid_boxes(rng, d, unit)
        true_labels, labels = rng.choice(classes, g), rng.choice(classes, d)
        if g:
            source, near = rng.integers(0, g, d), rng.random(d) < 0.6
            boxes[near], labels[near] = true[source[near]], true_labels[source[near]]
            boxes[:, 2:] += unit * rng.choice([0, 0, 1, 2, rng.random()], (d, 2)).astype(np.float32)
        area = (true[:, 2:] - true[:, :2]).prod(1) * rng.choice([1, 1, 0.5], g)
        flags = {key: (rng.random(g) < 0.15).astype(np.int64) for key in ("iscrowd", "difficult")}
        preds.append({"boxes": boxes, "labels": labels, "scores": rng.integers(0, 9, d) / 8})
        target.append({"boxes": true, "labels": true_labels, "area": area, **flags})
    return tuple([{k: torch.from_numpy(v) for k, v in one.items()} for one in side] for side in (preds, target))


def as_coco(preds, target):
    """The ground truth and the results, as they stand in COCO's files."""

    def records(side):
        for index, one in enumerate(side):
            for row, (x1, y1, x2, y2) in enumerate(one["boxes"].tolist()):
                record = {"image_id": target[index].get("image_id", index), "category_id": int(one["labels"][row])}
                record["bbox"] = [x1, y1, x2 - x1, y2 - y1]
                if side is preds:
                    yield {**record, "score": float(one["scores"][row])}
                else:
                    record.update(area=(x2 - x1) * (y2 - y1), iscrowd=0)
                    yield record | {key: one[key][row].item() for key in ("area", "iscrowd", "difficult") if key in one}

    annotations = [{"id": number, **record} for number, record in enumerate(records(target), 1)]
    results = list(records(preds))
    classes = sorted({record["category_id"] for record in annotations + results})
    images = [{"id": one.get("image_id", index)} for index, one in enumerate(target)]
    categories = [{"id": label, "name": f"class {label}"} for label in classes]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}, results


def coco_objects(ground_truth, results):
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {**ground_truth, "annotations": [dict(record) for record in ground_truth["annotations"]]}
        truth.createIndex()
        return truth, truth.loadRes([dict(result) for result in results])


def pycocotools_eval(ground_truth, results, iou_type="bbox", evaluator_class=None, **params):
    """The evaluator after its run; `printed` is its summary."""
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = (evaluator_class or COCOeval)(*coco_objects(ground_truth, results), iou_type)
        vars(evaluator.params).update(params)
        evaluator.evaluate()
        evaluator.accumulate()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        evaluator.summarize()
    evaluator.printed = printed.getvalue().rstrip("\n")
    return evaluator


def coco_figures(preds, target):
    return dict(zip(KEYS, pycocotools_eval(*as_coco(preds, target)).stats, strict=True))


def iou(a, b, pixel=0, crowd=False):
    width, height = (max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]) + pixel, 0) for k in (0, 1))
    area_a, area_b = ((box[2] - box[0] + pixel) * (box[3] - box[1] + pixel) for box in (a, b))
    return width * height and width * height / (area_a if crowd else area_a + area_b - width * height)


def rows(one):
    columns = {key: value.tolist() for key, value in one.items() if key != "image_id"}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def voc_ap(preds, target, eleven_points=False, threshold=0.5):
    """{class: AP} for the classes with a true box that counts."""
    truths = [rows(one) for one in target]
    for box in (box for boxes in truths for box in boxes):
        box["neutral"] = box.get("difficult") or box.get("iscrowd")
    positives = [box["labels"] for boxes in truths for box in boxes if not box["neutral"]]
    result = {}
    for label in sorted(set(positives)):
        found = [(index, box) for index, one in enumerate(preds) for box in rows(one) if box["labels"] == label]
        outcomes = []
        for index, box in sorted(found, key=lambda item: -item[1]["scores"]):
            rivals = [true for true in truths[index] if true["labels"] == label]
            overlaps = [iou(box["boxes"], true["boxes"], pixel=1) for true in rivals]
            if not rivals or max(overlaps) < threshold:
                outcomes.append(False)
            elif not (best := rivals[np.argmax(overlaps)])["neutral"]:
                outcomes.append(not best.get("taken"))
                best["taken"] = True
        hits = np.cumsum(outcomes)
        recall, precision = hits / positives.count(label), hits / np.arange(1, len(hits) + 1)
        if eleven_points:
            result[label] = np.mean([precision[recall >= k / 10].max(initial=0) for k in range(11)])
        else:
            result[label] = sum(step * precision[k:].max() for k, step in enumerate(np.diff(recall, prepend=0)))
    return result


def confusion(preds, target, classes, iou_threshold=0.5, score_threshold=0.25):
    matrix = np.zeros((classes + 1, classes + 1), dtype=np.int64)
    for one, other in zip(preds, target, strict=True):
        left = sorted((box for box in rows(one) if box["scores"] >= score_threshold), key=lambda box: -box["scores"])
        free = rows(other)
        for same_class in (True, False):
            waiting, left = left, []
            for box in waiting:
                options = [
                    (not true.get("iscrowd"), iou(box["boxes"], true["boxes"], crowd=true.get("iscrowd")), place)
                    for place, true in enumerate(free)
                    if (true["labels"] == box["labels"] if same_class else not true.get("iscrowd"))
                ]
                best = max((option for option in options if option[1] >= iou_threshold), default=None)
                if best is None:
                    left.append(box)
                elif best[0]:
                    matrix[free.pop(best[2])["labels"], box["labels"]] += 1
        for box in left:
            matrix[classes, box["labels"]] += 1
        for true in free:
            matrix[true["labels"], classes] += not true.get("iscrowd")
    return matrix


def paired_ious(preds, target, threshold=0.0, respect_labels=True):
    """(class of the true box, IoU) of each pair. Ties go to the earlier true box, then the earlier prediction."""
    result = []
    for one, other in zip(preds, target, strict=True):
        pairs = [
            (-iou(box["boxes"], true["boxes"]), t, p, true["labels"])
            for (t, true), (p, box) in itertools.product(enumerate(rows(other)), enumerate(rows(one)))
            if box["labels"] == true["labels"] or not respect_labels
        ]
        taken = set()
        for value, t, p, label in sorted(pairs):
            if -value >= threshold and taken.isdisjoint({("true", t), ("found", p)}):
                result.append((label, -value))
                taken |= {("true", t), ("found", p)}
    return result


def greedy_nms(boxes, scores, labels, threshold):
    """In exact arithmetic for boxes on a grid."""
    boxes, scores, labels, kept = boxes.tolist(), scores.tolist(), labels.tolist(), []
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        if all(labels[k] != labels[index] or iou(boxes[k], boxes[index]) <= threshold for k in kept):
            kept.append(index)
    return kept
