"""The six kinds of error of TIDE (Bolya et al., 2020), and the AP that mending each alone would gain."""

from dataclasses import replace

import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.outcomes import Outcomes
from torchmetrics_lite.detection.evaluation.protocols import Evaluation
from torchmetrics_lite.kernels.boxes.candidates import Pairs, Side
from torchmetrics_lite.kernels.boxes.order import best_first

KINDS = ("class", "location", "both", "duplicate", "background", "missed")
IOU, BACKGROUND = 0.5, 0.1  # the IoU of a match, and that below which a detection lies on the background


class ErrorBreakdown:
    """Each wrong detection has one of the first five kinds. An object is missed if none finds it or aims at it."""

    def __init__(self, outcomes: Outcomes, background: float) -> None:
        self.outcomes, scene = outcomes, outcomes.scene
        (foreground,) = outcomes.rules.iou_thresholds
        wrong = (~outcomes.right).nonzero()[:, 0]  # they are image after image, which is the order of a pooled scene
        turn, truth, overlap = scene.pooled().pairs(wrong, torch.zeros_like(scene.crowd), background)
        rows, real = wrong[turn], outcomes.to_find[truth]
        alike = scene.found.label[rows] == scene.true.label[truth]
        (own, own_truth), (other, other_truth) = (
            _greatest(overlap[chosen], rows[chosen], truth[chosen], len(scene.scores))
            for chosen in (real & alike, real & ~alike)
        )

        # The first test that a detection meets gives its kind.
        tests = {
            "location": (own >= background) & (own <= foreground),
            "class": other >= foreground,
            "duplicate": own >= foreground,
            "background": other <= background,
            "both": torch.ones_like(outcomes.right),
        }
        left, self.of_kind = ~outcomes.right, {}
        for kind, met in tests.items():
            self.of_kind[kind], left = left & met, left & ~met
        self.aim = torch.where(self.of_kind["location"], own_truth, torch.where(self.of_kind["class"], other_truth, -1))

        # Of those that aim at an object not yet found, mending makes the best right. It drops all others.
        unfound = outcomes.unfound()
        self.leads = self._best_for_each_object(self.aim >= 0)
        self.leads[self.leads.clone()] = unfound[self.aim[self.leads]]
        self.of_kind["missed"] = unfound.index_fill(0, self.aim[self.leads], False)

    def counts(self) -> dict[str, Tensor]:
        return {kind: self.of_kind[kind].sum() for kind in KINDS}

    def gains(self) -> dict[str, float]:
        """For each kind, how much the mAP would rise if its errors alone were mended."""
        before = self._mended_precision(None)
        return {kind: max(self._mended_precision(kind) - before, 0.0) for kind in KINDS}

    def confusions(self) -> tuple[Tensor, Tensor]:
        """The distinct [true, detected] labels, and their counts, of objects whose best detection is a class error."""
        outcomes, scene = self.outcomes, self.outcomes.scene
        rows = self._best_for_each_object(self.of_kind["class"]).nonzero()[:, 0]
        own_score = torch.full_like(scene.true.area, -torch.inf)
        own_score[outcomes.partner[outcomes.right]] = scene.scores[outcomes.right]
        rows = rows[scene.scores[rows] > own_score[self.aim[rows]]]
        classes = max(len(scene.classes), 1)
        cells, counts = (scene.true.label[self.aim[rows]] * classes + scene.found.label[rows]).unique(
            return_counts=True
        )
        return torch.stack([cells // classes, cells % classes], 1), counts

    def _best_for_each_object(self, among: Tensor) -> Tensor:
        """Which of those detections score best of all of them that aim at the same object."""
        rows = among.nonzero()[:, 0]
        rows = rows[best_first(self.outcomes.scene.scores[rows])]
        aim, rank = self.aim[rows], torch.arange(len(rows), device=rows.device)
        first = torch.full_like(self.outcomes.scene.true.label, len(rows)).scatter_reduce_(0, aim, rank, "amin")
        return torch.zeros_like(among).index_fill_(0, rows[first[aim] == rank], True)

    def _mended_precision(self, kind: str | None) -> float:
        """The mAP of a scene in which each detection overlaps its partner alone."""
        outcomes, scene = self.outcomes, self.outcomes.scene
        partner, label, to_find = outcomes.partner.clone(), scene.found.label.clone(), outcomes.to_find
        kept = torch.ones_like(outcomes.right)
        if kind == "missed":
            to_find = to_find & ~self.of_kind[kind]
        elif kind is not None:
            made_right = self.of_kind[kind] & self.leads
            partner[made_right], label[made_right] = self.aim[made_right], scene.true.label[self.aim[made_right]]
            kept = made_right | ~self.of_kind[kind]
        found = replace(scene.found, geometry=partner, label=label)
        mended = replace(scene, found=found, unlabelled=~to_find, overlap=_partners).keeping(kept)
        precision = Evaluation(mended, replace(outcomes.rules, limit=len(kept))).average_precision()[0, :, 0]
        # A class whose objects were all missed has nothing left to find. It stays in the mean, with no precision.
        return float(precision.nan_to_num(0)[outcomes.positives() > 0].mean())


def _partners(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    """Each detection overlaps the true object that its geometry names, if any, and has that one's class."""
    partners = found.geometry[order]
    turn = (partners >= 0).nonzero()[:, 0]
    truth, by_truth = partners[turn].sort(stable=True)
    return Pairs(turn[by_truth], truth, torch.ones_like(truth, dtype=torch.float64))


def _greatest(overlap: Tensor, rows: Tensor, truth: Tensor, detections: int) -> tuple[Tensor, Tensor]:
    """For each detection, its greatest overlap and the first true object that has it; both -1 with none."""
    most = overlap.new_full((detections,), -1).scatter_reduce_(0, rows, overlap, "amax")
    top = overlap == most[rows]
    first = truth.new_full((detections,), -1).scatter_reduce_(0, rows[top], truth[top], "amin", include_self=False)
    return most, first
