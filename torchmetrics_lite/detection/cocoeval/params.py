"""What `COCOeval` evaluates."""

import copy
from collections.abc import Set
from typing import Any

import numpy as np

from torchmetrics_lite.detection.evaluation.protocols import Rules, areas_for
from torchmetrics_lite.detection.inputs.keypoints import PERSON_SIGMAS
from torchmetrics_lite.tensors.inputs import integer, number, one_of

KINDS = ("segm", "bbox", "keypoints")
_LARGEST = 1e10  # pycocotools' upper end of an open range of areas


class Params:
    """What `COCOeval` evaluates, with pycocotools' names and defaults for the `iouType`."""

    def __init__(self, iouType: str = "segm") -> None:
        self.iouType, self.useSegm = one_of("iouType", iouType, KINDS), None
        if iouType == "keypoints":
            self.setKpParams()
        else:
            self.setDetParams()

    def setDetParams(self) -> None:
        """Set the defaults for boxes and masks."""
        self._set_defaults("bbox", [1, 10, 100])

    def setKpParams(self) -> None:
        """Set the defaults for keypoints."""
        self._set_defaults("keypoints", [20])
        self.kpt_oks_sigmas = np.array(PERSON_SIGMAS)

    def _set_defaults(self, kind: str, limits: list[int]) -> None:
        self.imgIds: list[Any] = []
        self.catIds: list[Any] = []
        self.iouThrs, self.recThrs = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
        areas = areas_for(kind)
        self.areaRng, self.areaRngLbl = [[low, min(high, _LARGEST)] for low, high in areas.values()], list(areas)
        self.maxDets, self.useCats = limits, 1


def normalise(params: Params) -> None:
    """Sort the ids and the limits, as pycocotools' `evaluate` does."""
    if params.useSegm is not None:
        params.iouType = "segm" if params.useSegm == 1 else "bbox"
    params.imgIds, params.maxDets = _distinct(params.imgIds), sorted(params.maxDets)
    if params.useCats:
        params.catIds = _distinct(params.catIds)


def _distinct(ids: Any) -> list[Any]:
    return list(np.unique([*ids] if isinstance(ids, Set) else ids))


def copied(params: Params) -> Params:
    """A deep copy that spends no time on each image's id."""
    return copy.deepcopy(params, {id(params.imgIds): copy.copy(params.imgIds)})


def classes_of(params: Params) -> list[Any]:
    """The classes that have figures. If all are pooled, they are the one class -1."""
    return list(params.catIds) if params.useCats else [-1]


def sigmas_of(params: Params) -> Any:
    return getattr(params, "kpt_oks_sigmas", None) if params.iouType == "keypoints" else None


def fractions_of(params: Params, name: str) -> list[float]:
    return [number(f"params.{name}", value, 0, 1) for value in np.ravel(getattr(params, name)).tolist()]


def limits_of(params: Params) -> list[int]:
    return [integer("params.maxDets", limit, 1) for limit in params.maxDets]


def rules_of(params: Params) -> Rules:
    ious, recalls, limits = fractions_of(params, "iouThrs"), fractions_of(params, "recThrs"), limits_of(params)
    if not (ious and recalls and limits and len(params.areaRng)):
        raise ValueError("`params` needs some iouThrs, recThrs, maxDets and areaRng.")
    return Rules("coco", ious, recalls, limits[-1], tuple((float(low), float(high)) for low, high in params.areaRng))
