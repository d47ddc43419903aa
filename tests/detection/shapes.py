"""Seeded scenes of masks and of keypoints, and the same as COCO's files have them."""

import numpy as np
import torch

from tests.detection.reference import as_coco, random_scene


def mask_scene(seed, images=8, side=128, **options):
    """Masks that fill most of `random_scene`'s boxes, so that many IoUs tie or lie on a threshold. Some are empty."""
    rng, (preds, target) = np.random.default_rng(seed), random_scene(seed, images, **options)
    for place, pair in enumerate(zip(preds, target, strict=True)):
        for one in pair:
            one["masks"] = torch.zeros(len(one["boxes"]), side, side + place % 3, dtype=torch.bool)
            for mask, (x1, y1, x2, y2) in zip(one["masks"], (one["boxes"] * side / 128).long().tolist(), strict=True):
                mask[y1:y2, x1:x2] = True
                mask[y1 : y1 + rng.choice([0, 0, 2, 4]), x1 : (x1 + x2) // 2] = False
    return preds, target


def keypoint_scene(seed, images=8, points=17, **options):
    """Points at fixed places in `random_scene`'s boxes. Some true objects have none labelled."""
    rng, (preds, target) = np.random.default_rng(seed), random_scene(seed, images, **options)
    pose = torch.from_numpy(rng.random((points, 2)))
    for one in preds + target:
        corner, size = one["boxes"][:, None, :2], one["boxes"][:, None, 2:] - one["boxes"][:, None, :2]
        shape = len(corner), points, 1
        place = corner + size * pose + torch.from_numpy(rng.integers(-2, 3, (*shape[:2], 2)) * ("scores" in one))
        visible = torch.from_numpy(rng.integers(0, 3, shape) * (rng.random((shape[0], 1, 1)) > 0.2))
        one["keypoints"] = torch.cat([place, visible], 2)
    return preds, target


def as_coco_shapes(preds, target, boxed=False):
    """As `as_coco`. Unless they are `boxed`, the results have no box, so pycocotools sizes them by their own shape."""
    from pycocotools.mask import encode

    truth, results = as_coco(preds, target)
    for side, records in ((target, truth["annotations"]), (preds, results)):
        rows = [(one, row) for one in side for row in range(len(one["labels"]))]
        for record, (one, row) in zip(records, rows, strict=True):
            if "masks" in one:
                runs = encode(np.asfortranarray(one["masks"][row].numpy().astype(np.uint8)))
                record["segmentation"] = {**runs, "counts": runs["counts"].decode()}
            else:
                record["keypoints"] = one["keypoints"][row].flatten().tolist()
                record["num_keypoints"] = int((one["keypoints"][row, :, 2] > 0).sum())
            if side is preds and not boxed:
                del record["bbox"]
    for image, one in zip(truth["images"], target, strict=True):
        image["height"], image["width"] = one["masks"].shape[1:] if "masks" in one else (256, 256)
    return truth, results
