"""`COCOeval`, for code that was written for pycocotools."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.tally import totals_of
from torchmetrics_lite.detection.diagnosis.truth import gaps_in_truth
from torchmetrics_lite.detection.evaluation.protocols import Evaluation, Rules, areas_for
from torchmetrics_lite.detection.evaluation.scene import Objects, Scene
from torchmetrics_lite.detection.evaluation.summary import Line, standard_lines
from torchmetrics_lite.detection.files import read_coco
from torchmetrics_lite.detection.files.coco.ids import NAME_KEYS
from torchmetrics_lite.detection.files.coco.lists import NAMES, is_coco_object
from torchmetrics_lite.detection.inputs.image_ids import canonical_id
from torchmetrics_lite.detection.inputs.keypoints import PERSON_SIGMAS
from torchmetrics_lite.detection.statistic import faults_of, scene_of
from torchmetrics_lite.detection.stored_overlaps import statistic_for
from torchmetrics_lite.tensors.inputs import integer, number, one_of

_KINDS = ("segm", "bbox", "keypoints")
_LARGEST = 1e10  # pycocotools' upper end of an open range of areas
_INNER_STEPS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")  # of pycocotools' `evaluate`, and not of ours


class Params:
    """What `COCOeval` evaluates, with pycocotools' names and defaults for the `iouType`."""

    def __init__(self, iouType: str = "segm") -> None:
        self.iouType = one_of("iouType", iouType, _KINDS)
        self.imgIds: list[Any] = []
        self.catIds: list[Any] = []
        self.iouThrs, self.recThrs = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
        self.maxDets = [20] if iouType == "keypoints" else [1, 10, 100]
        areas = areas_for(iouType)
        self.areaRng, self.areaRngLbl = [[low, min(high, _LARGEST)] for low, high in areas.values()], list(areas)
        self.useCats, self.useSegm = 1, None
        if iouType == "keypoints":
            self.kpt_oks_sigmas = np.array(PERSON_SIGMAS)


class COCOeval:
    """pycocotools' evaluator: set `params`, call `evaluate`, `accumulate` and `summarize`, and read `stats` or `eval`.

    Args:
        cocoGt: the ground truth, as a `COCO` object of pycocotools or its like. It is not changed.
        cocoDt: the detections, as `cocoGt.loadRes` gives them; or the list or the path that it takes.
        iouType: "segm", "bbox" or "keypoints".
        skip_invalid: True leaves bad records out with one warning, instead of raising.

    >>> evaluator = COCOeval(iouType="keypoints")
    >>> evaluator.params.maxDets, evaluator.params.areaRngLbl
    ([20], ['all', 'medium', 'large'])
    """

    def __init__(
        self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm", *, skip_invalid: bool = False
    ) -> None:
        self.skip_invalid = skip_invalid
        self.cocoGt, self.cocoDt, self.params = cocoGt, cocoDt, Params(iouType or "segm")
        self.eval: dict[str, Any] = {}
        self.stats: Any = []
        self._evaluated: tuple[Params, Evaluation] | None = None
        if cocoGt is not None:
            if not hasattr(cocoGt, "getImgIds"):
                raise ValueError(
                    f"`cocoGt` must be a COCO object, got {type(cocoGt).__name__}. For paths or parsed JSON, use "
                    "`load_coco` and `MeanAveragePrecision`."
                )
            self.params.imgIds, self.params.catIds = sorted(cocoGt.getImgIds()), sorted(cocoGt.getCatIds())

    def evaluate(self) -> None:
        """Match the detections. As in pycocotools, this sorts the ids and the limits in `params`."""
        params = self.params
        if overridden := [name for name in _INNER_STEPS if hasattr(self, name)]:
            raise NotImplementedError(
                f"{type(self).__name__} has its own {', '.join(overridden)}, which this COCOeval would never call. "
                "Derive it from pycocotools' COCOeval instead."
            )
        if self.cocoGt is None or self.cocoDt is None:
            raise ValueError("set `cocoGt` and `cocoDt` before evaluate().")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
        params.imgIds, params.maxDets = np.unique(params.imgIds).tolist(), sorted(params.maxDets)
        if params.useCats:
            params.catIds = np.unique(params.catIds).tolist()
        rules = _rules(params)
        evaluation = Evaluation(self._scene(params), rules)
        self._evaluated = copy.deepcopy(params), evaluation
        for text in gaps_in_truth(evaluation).values() if len(evaluation.to_find) else ():
            warn(f"{type(self).__name__}: {text}")

    def accumulate(self, p: Params | None = None) -> None:
        """Fill in `eval`: "precision" and "scores" [thresholds, recalls, classes, areas, limits], and "recall".

        The latter has no recalls. Where there is no true object, a value is -1. `p` takes the place of `params`.
        """
        if self._evaluated is None:
            raise RuntimeError("Call evaluate() before accumulate().")
        wanted = self.params if p is None else p
        params, evaluation = self._evaluated
        if not all(np.array_equal(value, getattr(wanted, name)) for name, value in vars(params).items()):
            self.params = wanted
            self.evaluate()
            params, evaluation = self._evaluated
        precision, scores = zip(*map(evaluation.precision, params.maxDets), strict=True)
        arrays = {"precision": precision, "recall": [*map(evaluation.recall, params.maxDets)], "scores": scores}
        self.eval = {name: torch.stack([*parts], -1).nan_to_num(-1).numpy() for name, parts in arrays.items()}
        self.eval |= {"params": params, "counts": list(self.eval["precision"].shape), "date": f"{datetime.now():%F %T}"}

    def summarize(self) -> None:
        """Print the twelve figures, or the ten of keypoints, and keep them as `stats`."""
        if not self.eval:
            raise RuntimeError("Call accumulate() before summarize().")
        params = self.eval["params"]
        keypoints, limits = params.iouType == "keypoints", params.maxDets
        if keypoints:
            lines = standard_lines(True, [20 if 20 in limits else limits[-1]])
        else:  # there are always twelve, and the first is for 100 detections, wherever pycocotools has that figure
            lines = standard_lines(False, [*limits, limits[-1], limits[-1]][:3])
            lines[0] = lines[0]._replace(limit=100) if 100 in limits else lines[0]
        self.stats = np.array([self._figure(line) for line in lines])
        for line, value in zip(lines, self.stats, strict=True):
            print(line.shown(value, params.iouThrs))

    @property
    def evalImgs(self) -> Any:
        """Not offered: there is no record for each image, class and area."""
        raise AttributeError(
            "this COCOeval keeps no `evalImgs`. To evaluate batch by batch or over several processes, use "
            "MeanAveragePrecision, whose `worst_images` also tells of single images."
        )

    def _figure(self, line: Line) -> float:
        params = self.eval["params"]
        values = self.eval["recall" if line.recall else "precision"][..., params.maxDets.index(line.limit)]
        values = values[..., [label == line.area for label in params.areaRngLbl]]
        if line.iou is not None:
            values = values[np.isclose(params.iouThrs, line.iou, rtol=0, atol=1e-7)]
        return float(values[values > -1].mean()) if (values > -1).any() else -1.0

    def _scene(self, params: Params) -> Scene:
        """Of the images and the classes that are asked for."""
        kind = one_of("iouType", params.iouType, _KINDS)
        truth = {**self.cocoGt.dataset, "annotations": _annotations(self.cocoGt, params)}
        listed = {canonical_id(category["id"]): category for category in truth.get("categories") or []}
        truth["categories"] = [*({canonical_id(key): {"id": key} for key in params.catIds} | listed).values()]
        results = self.cocoDt
        if is_coco_object(results) and not _named_otherwise(results.dataset, truth):
            results = SimpleNamespace(dataset={"annotations": _annotations(results, params)})
        data = read_coco(truth, results, box_format="xywh", iou_type=kind, skip_invalid=self.skip_invalid)
        image_place = {canonical_id(image): place for place, image in enumerate(data.image_ids)}
        chosen = [image_place[key] for key in map(canonical_id, params.imgIds) if key in image_place]
        preds = [data.preds[place] for place in chosen]
        target = [{**data.target[place], "image_id": None} for place in chosen]  # so `imgIds` decides the ties
        sigmas = getattr(params, "kpt_oks_sigmas", None) if kind == "keypoints" else None
        totals = totals_of(statistic_for(kind, "xywh", sigmas, True), preds, target)
        if faults := faults_of(totals, "the batch"):
            raise ValueError(" ".join(faults))
        scene = scene_of(totals, kind)

        place_of = {canonical_id(key): place for place, key in enumerate(params.catIds)}
        ids = [canonical_id(data.class_ids[label]) for label in scene.classes.tolist()]
        places = torch.tensor([place_of.get(key, -1) for key in ids], dtype=torch.int64, device="cpu")
        found, true = (replace(side, label=places[side.label]) for side in (scene.found, scene.true))
        scene = replace(scene, found=found, true=true, classes=torch.arange(len(params.catIds), device="cpu"))
        if params.useCats:
            return scene if (places >= 0).all() else scene.keeping(found.label >= 0, true.label >= 0)
        pooled = scene.keeping(*(_class_after_class(side, len(params.catIds)) for side in (found, true))).pooled()
        return replace(pooled, classes=places.new_zeros(1))


def _named_otherwise(results: dict[str, Any], truth: dict[str, Any]) -> bool:
    """Whether names may show that the results' ids mean other things, so that `params` cannot choose among them yet."""
    for section, key in NAME_KEYS.items():
        names = {entry["id"]: entry.get(key) for entry in truth.get(section) or ()}
        if any(entry.get(key) not in (None, names.get(entry["id"])) for entry in results.get(section) or ()):
            return True
    return any(key in record for record in results.get("annotations", [])[:1] for key in NAMES.values())


def _annotations(coco: Any, params: Params) -> list[Any]:
    """The records that pycocotools would look at. It goes by the index, which people change in order to filter."""
    images, classes = ({*map(canonical_id, ids)} for ids in (params.imgIds, params.catIds))
    if isinstance(index := getattr(coco, "imgToAnns", None), Mapping):
        records = [record for image, own in index.items() if canonical_id(image) in images for record in own]
    else:
        records = [one for one in coco.dataset.get("annotations", ()) if canonical_id(one["image_id"]) in images]
    return [record for record in records if canonical_id(record["category_id"]) in classes]


def _class_after_class(objects: Objects, classes: int) -> Tensor:
    """The rows of the classes asked for, in the order in which pycocotools pools an image's. It decides ties."""
    order = (objects.image * classes + objects.label).argsort(stable=True)
    return order[objects.label[order] >= 0]


def _rules(params: Params) -> Rules:
    ious, recalls = (
        [number(f"params.{name}", value, 0, 1) for value in np.ravel(getattr(params, name)).tolist()]
        for name in ("iouThrs", "recThrs")
    )
    limits = [integer("params.maxDets", limit, 1) for limit in params.maxDets]
    if not (ious and recalls and limits and len(params.areaRng)) or len(params.areaRng) != len(params.areaRngLbl):
        raise ValueError("`params` needs some iouThrs, recThrs, maxDets and areaRng, and an areaRngLbl for each range.")
    return Rules("coco", ious, recalls, limits[-1], tuple((float(low), float(high)) for low, high in params.areaRng))
