"""What became of each detection at one IoU threshold, and what a score threshold makes of that."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.protocols import Evaluation, Rules
from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.kernels.boxes.order import best_first, runs
from torchmetrics_lite.tensors.arithmetic import divide


class Cuts(NamedTuple):
    """F1 at each distinct score, falling."""

    thresholds: Tensor
    f1: Tensor

    def best(self) -> tuple[Tensor, Tensor]:
        """The greatest F1 and the highest threshold that gives it; 0 and NaN with no detection."""
        if not len(self.f1):
            return self.f1.new_zeros(()), self.f1.new_full((), torch.nan)
        return self.f1.max(), self.thresholds[self.f1.argmax()]


def cuts_of(scores: Tensor, right: Tensor, positives: Tensor) -> Cuts:
    """The cuts of scored detections, of which some are `right`, against so many `positives`.

    Dropping the worst detections never changes what the better ones match, so one matching serves every cut.
    """
    order = best_first(scores)
    _, starts, lengths = runs(scores[order])
    kept = starts + lengths
    hits = right[order].cumsum(0)[kept - 1]
    return Cuts(scores[order[starts]], divide(2 * hits, kept + positives))


@dataclass(frozen=True)
class Outcomes:
    """What became of the detections that count: those within the limit that match nothing that is ignored."""

    scene: Scene  # with those alone
    rules: Rules
    partner: Tensor  # the true object that each detection matches, or -1
    to_find: Tensor  # which true objects count
    rows: Tensor  # where its detections are in the scene that was given
    true_rows: Tensor  # and where its true objects are

    @property
    def right(self) -> Tensor:
        return self.partner >= 0

    def unfound(self) -> Tensor:
        """Which true objects count, and are matched by no detection."""
        return self.to_find.index_fill(0, self.partner[self.right], False)

    def cuts(self) -> Cuts:
        """The cuts of all classes pooled."""
        return cuts_of(self.scene.scores, self.right, self.to_find.sum())

    def positives(self) -> Tensor:
        """How many true objects of each class count."""
        return self.scene.true.label[self.to_find].bincount(minlength=len(self.scene.classes))

    def cuts_by_class(self) -> list[Cuts]:
        scene, right = self.scene, self.right
        members = scene.ranking.split(scene.found.label.bincount(minlength=len(scene.classes)).tolist())
        return [
            cuts_of(scene.scores[rows], right[rows], total)
            for rows, total in zip(members, self.positives(), strict=False)
        ]


def outcomes_of(scene: Scene, rules: Rules, iou_threshold: float) -> Outcomes:
    """Match a scene at one threshold, over all areas."""
    rules = replace(rules, iou_thresholds=[iou_threshold], areas=rules.areas[:1])
    evaluation = Evaluation(scene, rules)
    partner = torch.full_like(scene.found.label, -1).index_copy_(0, evaluation.rows, evaluation.truth)
    counted = (evaluation.rank < rules.limit).index_fill_(0, evaluation.rows[evaluation.ignored[0]], False)
    if evaluation.excused is not None:
        counted &= (partner >= 0) | ~evaluation.excused
    rows = counted.nonzero()[:, 0]
    seen = scene.true.size > 0 if scene.federation else torch.ones_like(scene.crowd)  # as `Evaluation` keeps them
    return Outcomes(
        evaluation.scene.keeping(rows), rules, partner[rows], evaluation.to_find, rows, seen.nonzero()[:, 0]
    )


def passing(scores: Tensor, threshold: float) -> Tensor:
    """The scores that reach the threshold. float32's 0.7 is a little under 0.7, but is meant to reach it."""
    narrow = np.float32(min(max(threshold, -1e38), 1e38))
    return scores >= (min(threshold, float(narrow)) if float(str(narrow)) == threshold else threshold)
