"""Average precision and recall of a scene, by the rules of COCO or of PASCAL VOC."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.kernels.boxes.candidates import HIGHEST_IOU
from torchmetrics_lite.kernels.boxes.curves import hit_precisions
from torchmetrics_lite.kernels.boxes.matching import match_pairs
from torchmetrics_lite.kernels.boxes.order import places_in_runs, regroup, runs

AREAS = {"all": (0, math.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
NO_LIMIT = 2**62


@dataclass(frozen=True)
class Rules:
    """All that the figures depend on, besides the scene."""

    protocol: str
    iou_thresholds: list[float]
    rec_thresholds: list[float]
    limit: int  # the most detections of one class in one image that count
    areas: tuple[tuple[float, float], ...] = tuple(AREAS.values())  # VOC takes only the first


class Curves(NamedTuple):
    """The precision-recall curves of [area ranges, thresholds, classes], as their true positives, end to end."""

    starts: Tensor
    lengths: Tensor
    pairs: Tensor
    precision: Tensor


def areas_for(iou_type: str) -> dict[str, tuple[float, float]]:
    """The area ranges by name. Keypoints have no "small" one, since COCO labels none on small objects."""
    return {name: bounds for name, bounds in AREAS.items() if (name, iou_type) != ("small", "keypoints")}


def iou_floors(thresholds: list[float], device: torch.device) -> Tensor:
    """The least IoU that reaches each threshold."""
    return torch.tensor(thresholds, dtype=torch.float64, device=device).clamp_max_(HIGHEST_IOU)


class Evaluation:
    """A scene matched once, from which every figure is read. A class with no true box in a range gets NaN there."""

    def __init__(self, scene: Scene, rules: Rules) -> None:
        voc = rules.protocol != "coco"
        if voc and scene.of_boxes:
            scene = replace(scene, found=scene.found.inclusive(), true=scene.true.inclusive())
        self.scene, self.rules = scene, rules
        device, classes = scene.scores.device, len(scene.classes)
        ranges = rules.areas[: 1 if voc else None]
        neutral = scene.crowd | scene.difficult if voc else scene.crowd
        never_counted = neutral if scene.unlabelled is None else neutral | scene.unlabelled
        ignored = ~_within(scene.true.size, ranges) | never_counted
        self.to_find = ~ignored[0]  # the true objects that count in the first range
        self.positives = torch.stack([scene.true.label[~row].bincount(minlength=classes) for row in ignored])

        groups, order = scene.sides[0].group, scene.turns
        turn = places_in_runs(groups.index_select(0, order))
        self.rank = torch.empty_like(turn).scatter_(0, order, turn)  # of each detection, in its image and class
        self.deepest = int(turn.max()) + 1 if len(turn) else 0
        self.order = order[turn < rules.limit] if rules.limit < self.deepest else order
        thresholds, self.threshold_order = iou_floors(rules.iou_thresholds, device).sort(stable=True)
        self.crowd = torch.zeros_like(scene.crowd) if voc else scene.crowd
        pairs = scene.pairs(self.order, self.crowd, min(*rules.iou_thresholds, HIGHEST_IOU))
        rows, truth, wins = match_pairs(self.order, groups, pairs, neutral, ignored, thresholds, voc)

        everyone = torch.arange(len(order), device=device)
        positions = torch.empty_like(everyone).scatter_(0, scene.ranking, everyone).index_select(0, rows)
        self.positions, by_rank = positions.sort(stable=True)
        self.rows, self.wins = rows.index_select(0, by_rank), wins.index_select(0, by_rank)
        self.truth = truth.index_select(0, by_rank)
        self.ignored = ignored[:, self.truth]
        self.counted = _within(scene.found.size.index_select(0, scene.ranking), ranges)
        self.class_starts = torch.cat([order.new_zeros(1), scene.found.label.bincount(minlength=classes).cumsum(0)])
        self.curves = self._curves(rules.limit)

    def average_precision(self) -> Tensor:
        """The area under each curve, [thresholds, classes, ranges]."""
        if self.rules.protocol != "voc":
            means = [sampled.mean(-1) for sampled in self._sample(self.curves, self.curves.precision)]
            return self._layout(torch.stack(means, 1))
        _, lengths, _, precision = self.curves
        if not len(precision):
            return self._layout(torch.zeros_like(lengths, dtype=torch.float64))
        area = torch.segment_reduce(precision, "sum", lengths=lengths.flatten(), initial=0).view_as(lengths)
        return self._layout(area / self.positives[:, None])

    def recall(self, limit: int) -> Tensor:
        """The recall [thresholds, classes, ranges], with at most `limit` detections of a class in an image."""
        starts, found, pairs, _ = self.curves
        if limit < min(self.rules.limit, self.deepest):
            early = (self.rank.index_select(0, self.rows) < limit).index_select(0, pairs)
            running = torch.cat([early.new_zeros(1), early]).cumsum(0, dtype=torch.int32)
            found = running[starts + found] - running[starts]
        return self._layout(found.double() / self.positives[:, None])

    def greatest_recall(self) -> Tensor:
        """The recall [classes] of a detector that finds as many objects in each image as the limit allows."""
        groups, counts = self.scene.sides[1].group[self.to_find].unique(return_counts=True)
        found, classes = torch.zeros_like(self.positives[0]), max(len(self.scene.classes), 1)
        return found.index_add_(0, groups % classes, counts.clamp_max(self.rules.limit)) / self.positives[0]

    def precision(self, limit: int) -> tuple[Tensor, Tensor]:
        """The precision at each recall and the score that reaches it, each [thresholds, recalls, classes, ranges]."""
        curves = self.curves if limit == self.rules.limit else self._curves(limit)
        scene = self.scene
        scores = torch.stack([*self._sample(curves, scene.scores[self.rows][curves.pairs])], 1)
        tops = torch.cat([scene.scores[scene.ranking], scene.scores.new_zeros(1)])[self.class_starts[:-1]]
        tops.masked_fill_(self.class_starts.diff() == 0, 0)  # recall 0 is reached at the first detection, right or not
        scores = torch.where(scores.new_tensor(self.rules.rec_thresholds) == 0, tops[:, None], scores)
        precision = torch.stack([*self._sample(curves, curves.precision)], 1)
        return self._layout(precision).movedim(-1, 1), self._layout(scores).movedim(-1, 1)

    def ious(self) -> dict[tuple[int, int], Tensor]:
        """The IoU [detections, best first; true boxes] of each (place of the image, class id); empty without pairs."""
        scene, (_, true) = self.scene, self.scene.sides
        turn, truth, iou = scene.pairs(self.order, self.crowd, 0.0)
        by_turn = regroup(torch.arange(len(turn), device=turn.device), turn, len(self.order))
        groups = true.group[truth[by_turn]]
        _, starts, sizes = runs(groups)
        widths = torch.bincount(true.group)[groups[starts]].tolist()
        images, classes = scene.images.tolist(), scene.classes.tolist()
        result = dict.fromkeys(((image, label) for image in sorted(images) for label in classes), iou.new_empty(0))
        for group, width, block in zip(
            groups[starts].tolist(), widths, iou[by_turn].split(sizes.tolist()), strict=False
        ):
            result[images[group // len(classes)], classes[group % len(classes)]] = block.view(-1, width)
        return result

    def _curves(self, limit: int) -> Curves:
        counted, wins = self.counted, self.wins
        if limit < self.deepest:
            early = self.rank < limit  # later detections never change what earlier ones match
            counted, wins = counted & early[self.scene.ranking], wins & early[self.rows, None, None]
        starts, pairs, precision = hit_precisions(counted, self.class_starts, self.positions, wins, self.ignored)
        shape = *wins.shape[1:], len(self.scene.classes)
        return Curves(starts[:-1].view(shape), starts.diff().view(shape), pairs, precision)

    def _sample(self, curves: Curves, values: Tensor) -> Iterator[Tensor]:
        """For each threshold, [ranges, classes, recalls]: the value of the true positive at each recall, or 0."""
        recalls = values.new_tensor(self.rules.rec_thresholds)
        totals, total_of = self.positives.clamp_min(1).unique(return_inverse=True)
        total = totals.double()[:, None]
        needed = (recalls * total).ceil_()  # then the least k whose rounded k / total reaches the recall, exactly
        needed -= ((needed - 1) / total >= recalls).double()
        needed += (needed / total < recalls).double()
        place, padded = (needed.long() - 1).clamp_min_(0)[total_of], torch.cat([values, values.new_zeros(1)])
        for starts, lengths in zip(curves.starts.unbind(1), curves.lengths.unbind(1), strict=True):
            index = (starts[..., None] + place).masked_fill_(place >= lengths[..., None], len(values))
            yield padded.index_select(0, index.flatten()).view_as(index)

    def _layout(self, values: Tensor) -> Tensor:
        """[ranges, rising thresholds, classes, ...] as [thresholds as given, classes, ranges, ...]."""
        undefined = (self.positives == 0).view(
            len(self.positives), 1, self.positives.shape[1], *[1] * (values.ndim - 3)
        )
        return values.masked_fill(undefined, math.nan)[:, self.threshold_order.argsort()].movedim(0, 2)


def _within(area: Tensor, ranges: tuple[tuple[float, float], ...]) -> Tensor:
    """Which boxes are in each range, [ranges, boxes]. As in pycocotools, an area on a border is in both ranges."""
    result = area.new_ones(len(ranges), len(area), dtype=torch.bool)
    for row, (low, high) in zip(result, ranges, strict=True):
        if low > 0:
            row &= area >= low
        if high < math.inf:
            row &= area <= high
    return result
