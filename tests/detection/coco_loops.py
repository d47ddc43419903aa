"""Evaluators in the manner of public projects, over any `COCOeval`; and a comparison in value and type."""

import copy
from itertools import product

import numpy as np
import torch.distributed as dist

from torchmetrics_lite.detection import COCOeval


class Stepwise(COCOeval):
    def evaluateImg(self, *args):
        return super().evaluateImg(*args)


def assert_alike(ours, theirs, where="the value"):
    assert type(ours) is type(theirs), where
    if isinstance(theirs, dict):
        assert_alike([*ours], [*theirs], f"the keys of {where}")
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), where
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(*pair, f"{where}[{index}]")
    elif isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
        assert np.abs(ours.astype(float) - theirs).max(initial=0) < 1e-14, where
    else:
        assert ours == theirs, where


def assert_same_fields(ours, theirs):
    """Of two evaluators that have summarised."""

    def figures(evaluator):
        params = dict(sorted(vars(evaluator.eval["params"]).items()))
        return {**evaluator.eval, "params": params, "date": len(evaluator.eval["date"]), "stats": evaluator.stats}

    assert_alike(figures(ours), figures(theirs), "eval")
    for name in ("ious", "evalImgs"):
        assert_alike(getattr(ours, name), getattr(theirs, name), name)
    assert_alike(*(dict(sorted(vars(one._paramsEval).items())) for one in (ours, theirs)))
    for name in ("_gts", "_dts"):
        sides = [{key: own for key, own in sorted(getattr(one, name).items()) if own} for one in (ours, theirs)]
        assert {key: [record["id"] for record in own] for key, own in sides[0].items()} == {
            key: [record["id"] for record in own] for key, own in sides[1].items() if key[1] in ours._paramsEval.catIds
        }
    ours.accumulate()  # now from the records
    ours.summarize()
    assert_alike(figures(ours), figures(theirs), "eval")


def by_hand(evaluator):
    """What `evaluate` does, with its records as an array [classes, area ranges, images]."""
    params = evaluator.params
    params.imgIds = list(np.unique(params.imgIds))
    evaluator._prepare()
    overlaps = evaluator.computeOks if params.iouType == "keypoints" else evaluator.computeIoU
    evaluator.ious = {key: overlaps(*key) for key in product(params.imgIds, params.catIds)}
    records = [
        [
            [evaluator.evaluateImg(image, label, area, params.maxDets[-1]) for image in params.imgIds]
            for area in params.areaRng
        ]
        for label in params.catIds
    ]
    evaluator._paramsEval = copy.deepcopy(params)
    return np.array(records)


def by_evaluate(evaluator):
    evaluator.evaluate()
    return np.asarray(evaluator.evalImgs).reshape(-1, len(evaluator.params.areaRng), len(evaluator.params.imgIds))


def batch_by_batch(evaluator, results, batches, step=by_hand):
    """As DETR, or with `by_evaluate` as torchvision: the records of each batch and rank are joined and assigned."""
    truth, parts = evaluator.cocoGt, []
    for batch in batches:
        own = [dict(result) for result in results if result["image_id"] in batch]
        evaluator.cocoDt, evaluator.params.imgIds = truth.loadRes(own) if own else type(truth)(), list(batch)
        records = step(evaluator)
        parts.append((evaluator.params.imgIds, records))
    if dist.is_initialized():
        ranks = [None] * dist.get_world_size()
        dist.all_gather_object(ranks, parts)
        parts = [part for rank in ranks for part in rank]
    images, records = zip(*parts, strict=True)
    images, firsts = np.unique(np.concatenate(images), return_index=True)
    evaluator.evalImgs = list(np.concatenate(records, 2)[..., firsts].flatten())
    evaluator.params.imgIds = list(images)
    evaluator._paramsEval = copy.deepcopy(evaluator.params)
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats


class OwnMatching(COCOeval):
    """As detectron2's and YOLOX's fast evaluators: it takes `_gts`, `_dts`, the IoUs and `summarize`, and no more."""

    def evaluate(self):
        self._prepare()
        self.ious = {key: self.computeIoU(*key) for key in product(self.params.imgIds, self.params.catIds)}
        self._paramsEval = copy.deepcopy(self.params)

    def accumulate(self):
        p = self._paramsEval
        counts = [len(p.iouThrs), len(p.recThrs), len(p.catIds), len(p.areaRng), len(p.maxDets)]
        precision, recall = -np.ones(counts), -np.ones(counts[:1] + counts[2:])
        for (k, label), (a, area) in product(enumerate(p.catIds), enumerate(p.areaRng)):
            keys = [(image, label) for image in p.imgIds if self._gts[image, label] or self._dts[image, label]]
            total = sum(_counts(one, area) for key in keys for one in self._gts[key])
            for t, threshold in enumerate(p.iouThrs if total else ()):
                found = [one for key in keys for one in self._outcomes(key, area, threshold)]
                found.sort(key=lambda one: -one[0])
                for m, limit in enumerate(p.maxDets):
                    hits = np.cumsum([right for _, rank, right in found if rank < limit])
                    curve = np.append(hits / np.arange(1, len(hits) + 1), 0)
                    best = np.maximum.accumulate(curve[::-1])[::-1]
                    precision[t, :, k, a, m] = best[np.searchsorted(hits / total, p.recThrs)]
                    recall[t, k, a, m] = hits.max(initial=0) / total
        self.eval = {"counts": counts, "precision": precision, "recall": recall}

    def _outcomes(self, key, area, threshold):
        """The score and the rank of each detection that counts, and whether it is right."""
        true, taken = self._gts[key], set()
        for rank, one in enumerate(sorted(self._dts[key], key=lambda one: -one["score"])[: self.params.maxDets[-1]]):
            ious = self.ious[key][rank].tolist() if true else []
            free = [
                (_counts(true[g], area), iou, g) for g, iou in enumerate(ious) if iou >= threshold and g not in taken
            ]
            counts, _, g = max(free, default=(area[0] <= one["area"] <= area[1], 0, None))
            if free and not true[g]["iscrowd"]:
                taken.add(g)
            if counts:
                yield one["score"], rank, bool(free)


def _counts(annotation, area):
    return not annotation["ignore"] and area[0] <= annotation["area"] <= area[1]
