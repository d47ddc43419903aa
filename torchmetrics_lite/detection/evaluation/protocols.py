"""Average precision and recall of a scene, by the rules of COCO, of LVIS or of PASCAL VOC."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.kernels.boxes.candidates import HIGHEST_IOU
from torchmetrics_lite.kernels.boxes.curves import at_recalls, hit_precisions, hits_among
from torchmetrics_lite.kernels.boxes.matching import match_pairs
from torchmetrics_lite.kernels.boxes.order import best_by_group, places_in_order, ranks_in_groups, regroup, runs
from torchmetrics_lite.kernels.boxes.tables import within

AREAS = {"all": (0, math.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
NO_LIMIT = 2**62
_MOST_SAMPLES = 2**19  # of the curves, at once


@dataclass(frozen=True)
class Rules:
    """All that the figures depend on, besides the scene."""

    protocol: str
    iou_thresholds: list[float]
    rec_thresholds: list[float]
    limit: int  # the most detections of one class in one image that count; for LVIS, of all classes
    areas: tuple[tuple[float, float], ...] = tuple(AREAS.values())  # VOC takes only the first

    @property
    def voc(self) -> bool:
        return self.protocol.startswith("voc")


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


def _ranks_in_images(scene: Scene) -> tuple[Tensor, int]:
    order, _ = best_by_group(scene.scores, scene.found.image, len(scene.images))
    return ranks_in_groups(order, scene.found.image)


class Evaluation:
    """A scene matched once, from which every figure is read. A class with no true box in a range gets NaN there."""

    def __init__(self, scene: Scene, rules: Rules) -> None:
        voc = rules.voc
        if voc and scene.of_boxes:
            scene = replace(scene, found=scene.found.inclusive(), true=scene.true.inclusive())
        if federation := scene.federation:  # LVIS has no crowds, and does not see an object with no area
            scene = replace(scene, crowd=torch.zeros_like(scene.crowd)).keeping(slice(None), scene.true.size > 0)
        self.scene, self.rules = scene, rules
        device, classes = scene.scores.device, len(scene.classes)
        ranges = rules.areas[: 1 if voc else None]
        neutral = scene.crowd | scene.difficult if voc else scene.crowd
        never_counted = neutral if scene.unlabelled is None else neutral | scene.unlabelled
        never_counted = never_counted | scene.difficult if federation else never_counted
        ignored = ~within(scene.true.size, None, ranges) | never_counted
        self.counting = ~ignored  # the true objects that count in each range
        self.to_find = self.counting[0]
        labels = scene.true.label.expand_as(ignored)
        self.positives = labels.new_zeros(len(ranges), classes).scatter_add_(1, labels, self.counting.long())

        groups, order = scene.sides[0].group, scene.turns
        # Of each detection, among those that share a limit.
        self.rank, self.deepest = _ranks_in_images(scene) if federation else ranks_in_groups(order, groups)
        self.order = order[self.rank.index_select(0, order) < rules.limit] if rules.limit < self.deepest else order
        self.excused = None  # the detections that count only if they match
        if federation:
            seen = scene.found.size > 0
            self.order = self.order[seen[self.order]]
            self.excused = ~(seen & federation.can_be_wrong(groups, scene.sides[1].group, scene.classes))
        thresholds, self.threshold_order = iou_floors(rules.iou_thresholds, device).sort(stable=True)
        self.crowd = torch.zeros_like(scene.crowd) if voc else scene.crowd
        pairs = scene.pairs(self.order, self.crowd, min(*rules.iou_thresholds, HIGHEST_IOU))
        rows, truth, wins = match_pairs(self.order, groups, pairs, neutral, ignored, thresholds, voc)

        self.positions, by_rank = places_in_order(scene.ranking, rows)
        self.rows, self.wins = rows.index_select(0, by_rank), wins.index_select(0, by_rank)
        self.truth = truth.index_select(0, by_rank)
        self.ignored = ignored.gather(1, self.truth.expand(len(ranges), -1))
        self.counted = within(scene.found.size, scene.ranking, ranges)
        if self.excused is not None:
            self.counted &= ~self.excused[scene.ranking]
        self.curves = self._curves(rules.limit)

    def average_precision(self) -> Tensor:
        """The area under each curve, [thresholds, classes, ranges]."""
        if self.rules.protocol != "voc":
            means = [sampled.mean(-1) for sampled in self._sample(self.curves, self.curves.precision)]
            return self.layout(torch.cat(means, 1))
        _, lengths, _, precision = self.curves
        if not len(precision):
            return self.layout(torch.zeros_like(lengths, dtype=torch.float64))
        area = torch.segment_reduce(precision, "sum", lengths=lengths.flatten(), initial=0).view_as(lengths)
        return self.layout(area / self.positives[:, None])

    def recall(self, limit: int) -> Tensor:
        """The recall [thresholds, classes, ranges], with at most `limit` detections of a class in an image."""
        starts, found, pairs, _ = self.curves
        if limit < min(self.rules.limit, self.deepest):
            found = hits_among(self.rank.index_select(0, self.rows) < limit, pairs, starts, found)
        return self.layout(found.double() / self.positives[:, None])

    def greatest_recall(self) -> Tensor:
        """The recall [classes] of a detector that finds as many objects in each image as the limit allows."""
        groups, counts = self.scene.sides[1].group[self.to_find].unique(return_counts=True)
        found, classes = torch.zeros_like(self.positives[0]), max(len(self.scene.classes), 1)
        return found.index_add_(0, groups % classes, counts.clamp_max(self.rules.limit)) / self.positives[0]

    def precision(self, limit: int) -> tuple[Tensor, Tensor]:
        """The precision at each recall and the score that reaches it, each [thresholds, recalls, classes, ranges]."""
        curves = self.curves if limit == self.rules.limit else self._curves(limit)
        scene = self.scene
        scores = torch.cat(
            [*self._sample(curves, scene.scores.index_select(0, self.rows).index_select(0, curves.pairs))], 1
        )
        filled = scene.class_starts.diff() > 0  # recall 0 is reached at the first detection, right or not
        firsts = scene.ranking[scene.class_starts[:-1][filled]]
        tops = scene.scores.new_zeros(len(filled)).masked_scatter_(filled, scene.scores[firsts])
        scores = torch.where(scores.new_tensor(self.rules.rec_thresholds) == 0, tops[:, None], scores)
        precision = torch.cat([*self._sample(curves, curves.precision)], 1)
        return self.layout(precision).movedim(-1, 1), self.layout(scores).movedim(-1, 1)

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
            counted = counted & early.index_select(0, self.scene.ranking)
            wins = wins & early.index_select(0, self.rows)[:, None, None]
        starts, pairs, precision = hit_precisions(counted, self.scene.class_starts, self.positions, wins, self.ignored)
        shape = *wins.shape[1:], len(self.scene.classes)
        return Curves(starts[:-1].view(shape), starts.diff().view(shape), pairs, precision)

    def _sample(self, curves: Curves, values: Tensor) -> Iterator[Tensor]:
        """`at_recalls`, for as many thresholds at a time as take little memory."""
        recalls = values.new_tensor(self.rules.rec_thresholds)
        step = max(_MOST_SAMPLES // max(self.positives.numel() * len(recalls), 1), 1)
        for starts, lengths in zip(curves.starts.split(step, 1), curves.lengths.split(step, 1), strict=True):
            yield at_recalls(values, starts, lengths, self.positives, recalls)

    def layout(self, values: Tensor) -> Tensor:
        """[ranges, rising thresholds, classes, ...] as [thresholds as given, classes, ranges, ...]."""
        undefined = (self.positives == 0).view(
            len(self.positives), 1, self.positives.shape[1], *[1] * (values.ndim - 3)
        )
        return values.masked_fill(undefined, math.nan)[:, self.threshold_order.argsort()].movedim(0, 2)
