"""`evalImgs`: pycocotools' record of the matches for each class, area range and image."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch

from torchmetrics_lite.detection.cocoeval.params import Params, classes_of
from torchmetrics_lite.detection.evaluation.protocols import Evaluation
from torchmetrics_lite.kernels.boxes.tables import within

Record = dict[str, Any]
_ALL = slice(None)


class Matches:
    """The matches in one area range. Within an image and class, detections are best first and ignored objects last."""

    def __init__(
        self,
        found_ids: list[Any],
        scores: list[Any],
        outside: np.ndarray,
        true_ids: list[Any],
        true_ignored: np.ndarray,
        thresholds: int,
    ) -> None:
        """With no match yet. Then the detections that are ignored are those `outside` the range."""
        self.found_ids, self.scores, self.true_ids, self.true_ignored = found_ids, scores, true_ids, true_ignored
        self.found_matches = np.zeros((thresholds, len(found_ids)))
        self.true_matches = np.zeros((thresholds, len(true_ids)))
        self.found_ignored = outside[None].repeat(thresholds, 0)

    def add(self, found: np.ndarray, true: np.ndarray, wins: np.ndarray) -> None:
        """Pairs of a detection and a true object, and the thresholds at which they match, [pairs, thresholds]."""
        in_turn = found.argsort()  # a crowd keeps the last detection that matches it
        pair, threshold = wins[in_turn].nonzero()
        found, true = found[in_turn][pair], true[in_turn][pair]
        self.found_matches[threshold, found] = _as_floats(self.true_ids)[true]
        self.true_matches[threshold, true] = _as_floats(self.found_ids)[found]
        self.found_ignored[threshold, found] = self.true_ignored[true]

    def record(
        self, image: Any, category: Any, bounds: Any, limit: int, found: slice = _ALL, true: slice = _ALL
    ) -> Record:
        """Of one image and class, which has these detections and true objects."""
        true_ids = self.true_ids[true]
        return {
            "image_id": image,
            "category_id": category,
            "aRng": bounds,
            "maxDet": limit,
            "dtIds": self.found_ids[found],
            "gtIds": true_ids,
            "dtMatches": self.found_matches[:, found],
            "gtMatches": self.true_matches[:, true],
            "dtScores": self.scores[found],
            "gtIgnore": self.true_ignored[true] if true_ids else np.zeros(0),
            "dtIgnore": self.found_ignored[:, found],
        }


def are_matches(partners: np.ndarray) -> np.ndarray:
    """Where a record's "dtMatches" has a match. It has 0 for none, and so -0.0 for one with the id 0."""
    return (partners != 0) | np.signbit(partners)


def _as_floats(ids: list[Any]) -> np.ndarray:
    try:
        numbers = np.array(ids, np.float64)
    except ValueError:  # a record's matches cannot hold text
        return np.ones(len(ids))
    return np.where(numbers == 0, -0.0, numbers)


def records_of(
    evaluation: Evaluation, params: Params, found_ids: Sequence[Any], true_ids: Sequence[Any]
) -> list[Record | None]:
    """By class, then by area range and then by image. One is None if its image has nothing of its class."""
    scene, order, ranges, classes = evaluation.scene, evaluation.order, evaluation.rules.areas, classes_of(params)
    never_counted = scene.crowd if scene.unlabelled is None else scene.crowd | scene.unlabelled
    ignored = (~within(scene.true.size, None, ranges) | never_counted).long().numpy()
    outside = (~within(scene.found.size, order, ranges)).numpy()
    turn_of = torch.zeros_like(scene.found.label).index_copy_(0, order, torch.arange(len(order), device="cpu"))
    turns, wins = turn_of[evaluation.rows].numpy(), evaluation.wins[..., evaluation.threshold_order.argsort()].numpy()
    found_ids, scores = [found_ids[row] for row in order.tolist()], scene.scores[order].tolist()

    found_groups, true_groups = scene.sides[0].group[order].numpy(), scene.sides[1].group.numpy()
    groups = np.union1d(found_groups, true_groups)
    images, labels = (column.tolist() for column in np.divmod(groups, max(len(classes), 1)))
    cells = [*zip(images, labels, _spans(found_groups, groups), _spans(np.sort(true_groups), groups), strict=True)]
    records: list[Record | None] = [None] * (len(classes) * len(ranges) * len(params.imgIds))
    for area, bounds in enumerate(params.areaRng):
        rows = np.lexsort((ignored[area], true_groups))
        own_ids = [true_ids[row] for row in rows.tolist()]
        matches = Matches(found_ids, scores, outside[area], own_ids, ignored[area, rows], wins.shape[2])
        matches.add(turns, rows.argsort()[evaluation.truth.numpy()], wins[:, area])
        for image, label, found, true in cells:
            record = matches.record(params.imgIds[image], classes[label], bounds, params.maxDets[-1], found, true)
            records[(label * len(ranges) + area) * len(params.imgIds) + image] = record
    return records


def ious_of(evaluation: Evaluation, params: Params) -> dict[tuple[Any, Any], Any]:
    """The overlaps [detections, true objects] under the ids of each image and class, or [] if a side has none."""
    keys = product(params.imgIds, classes_of(params))
    return {
        key: one.numpy() if one.ndim == 2 else [] for key, one in zip(keys, evaluation.ious().values(), strict=True)
    }


def _spans(rising: np.ndarray, groups: np.ndarray) -> list[slice]:
    return [*map(slice, rising.searchsorted(groups).tolist(), rising.searchsorted(groups, "right").tolist())]
