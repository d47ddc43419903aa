"""Seeded scenes with LVIS's lists, the same as its files have them, and its figures by way of pycocotools."""

import numpy as np
import torch

from tests.detection.reference import KEYS, as_coco, pycocotools_eval, random_scene
from tests.detection.shapes import as_coco_shapes

LISTS = "neg_category_ids", "not_exhaustive_category_ids"
CLASSES = (1, 3, 7, 8, 11, 12)
LVIS_KEYS = [*KEYS[:6], "map_rare", "map_common", "map_frequent", "mar_300", *KEYS[9:]]


def lvis_scene(seed, images=8, scene=random_scene, **options):
    """Each list may have any class, so that it may also contradict the objects or the other list."""
    rng, (preds, target) = np.random.default_rng(seed), scene(seed, images, classes=CLASSES, **options)
    for one in target:
        one |= {key: torch.tensor(CLASSES)[rng.random(len(CLASSES)) < 0.3] for key in LISTS}
        one["frequency"] = one["labels"] % 3
    return preds, target


def as_lvis(preds, target, boxed=False):
    truth, results = as_coco_shapes(preds, target, boxed) if "masks" in target[0] else as_coco(preds, target)
    for image, one in zip(truth["images"], target, strict=True):
        image |= {key: one[key].tolist() for key in LISTS}
    for record in truth["annotations"]:
        record["ignore"] = record.pop("difficult")
    truth["categories"] = [{"id": key, "name": f"class {key}", "frequency": "rcf"[key % 3]} for key in CLASSES]
    return truth, results


def lvis_figures(truth, results, iou_type="bbox", limit=300):
    """pycocotools on the records that LVIS looks at, told of the two ways in which a record may not count."""
    from pycocotools.cocoeval import COCOeval
    from pycocotools.mask import area

    images = {image["id"]: image for image in truth["images"]}
    objects = [{**one, "iscrowd": 0, "skip": one["ignore"]} for one in truth["annotations"] if one["area"] > 0]
    kept = []
    for key, image in images.items():
        known = {one["category_id"] for one in objects if one["image_id"] == key} | {*image[LISTS[0]]}
        best = sorted((one for one in results if one["image_id"] == key), key=lambda one: -one["score"])[:limit]
        sizes = [np.prod(one["bbox"][2:]) if "bbox" in one else area(one["segmentation"]) for one in best]
        kept += [one for one, size in zip(best, sizes, strict=True) if size > 0 and one["category_id"] in known]

    class Federated(COCOeval):
        def evaluateImg(self, image, label, *settings):
            for one in self._gts[image, label]:
                one["ignore"] = one["skip"]
            record = super().evaluateImg(image, label, *settings)
            if record and label in images[image][LISTS[1]]:
                record["dtIgnore"] = record["dtIgnore"] | (record["dtMatches"] == 0)
            return record

    evaluator = pycocotools_eval({**truth, "annotations": objects}, kept, iou_type, Federated, maxDets=[limit] * 3)
    precision, recall = (evaluator.eval[name][..., -1] for name in ("precision", "recall"))
    letters = np.array([category["frequency"] for category in truth["categories"]])
    parts = [precision[..., 0], precision[0, ..., 0], precision[5, ..., 0], *(precision[..., n] for n in (1, 2, 3))]
    parts += [precision[:, :, letters == letter, 0] for letter in "rcf"] + [recall[..., n] for n in range(4)]
    keys = [key.replace("300", str(limit)) for key in LVIS_KEYS]
    return {key: part[part > -1].mean() if (part > -1).any() else -1 for key, part in zip(keys, parts, strict=True)}
