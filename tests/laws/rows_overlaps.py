from dataclasses import replace
from functools import partial

import numpy as np
import torch

from tests.detection.reference import random_scene
from tests.laws.rows_detection import row
from torchmetrics_lite import detection

KEYS = {"generalized": "giou", "distance": "diou", "complete": "ciou"}


def loose_scene(seed):
    """Boxes moved off their grid, so that many lie apart. None is empty, for which torchvision may give NaN."""
    scene, rng = random_scene(int(seed), images=14), np.random.default_rng(0)
    for one in (*scene[0], *scene[1]):
        shift, growth = torch.from_numpy(rng.random((2, len(one["boxes"]), 2)))
        one["boxes"] = one["boxes"] + torch.cat([30 * shift, 30 * shift + growth], dim=1)
    return scene


def draw():
    preds, target = loose_scene(0)
    return preds, [{**one, "image_id": torch.tensor([index])} for index, one in enumerate(target)]


def best_pairs(kind, preds, target, threshold=None, respect_labels=True):
    """(class of the true box, value) of each pair: in each image the best pair of all, then the best of the rest."""
    from torchvision import ops

    result = []
    for one, other in zip(preds, target, strict=True):
        values = getattr(ops, f"{kind}_box_iou")(other["boxes"].cpu(), one["boxes"].cpu()).numpy()
        if respect_labels:
            values[(other["labels"][:, None] != one["labels"]).cpu().numpy()] = -np.inf
        while values.size and values.max() >= (-2 if threshold is None else threshold):
            true, found = np.unravel_index(values.argmax(), values.shape)
            result.append((int(other["labels"][true]), values[true, found]))
            values[true] = values[:, found] = -np.inf
    return result


def mean_of(kind, preds, target):
    return {KEYS[kind]: np.mean([value for _, value in best_pairs(kind, preds, target)])}


ROWS = [
    replace(row(getattr(detection, f"{kind.title()}IntersectionOverUnion"), {}, partial(mean_of, kind)), data=draw)
    for kind in KEYS
]
