"""The lines that pycocotools and lvis print."""

from collections.abc import Sequence
from typing import NamedTuple

from torchmetrics_lite.detection.evaluation.federation import FREQUENCIES

_INITIALS = {"small": "s", "medium": "m", "large": "l"}


class Line(NamedTuple):
    """Which figure one line shows."""

    recall: bool  # or else precision
    iou: float | None  # None for the mean over all thresholds
    area: str
    limit: int
    classes: str | None = None  # in LVIS's lines, "all" or the letter of a frequency

    def shown(self, value: float, thresholds: Sequence[float], limited: bool = True) -> str:
        low, high = (min(thresholds), max(thresholds)) if self.iou is None else (self.iou, self.iou)
        iou = f"{low:.2f}:{high:.2f}" if low < high else f"{low:.2f}"
        title = "Average Recall     (AR)" if self.recall else "Average Precision  (AP)"
        limit = self.limit if limited else "all"
        area, classes = self.area, ""
        if self.classes:
            area, classes = _INITIALS.get(area, area), f"catIds={self.classes:>3}"
        return f" {title} @[ IoU={iou:<9} | area={area:>6} | maxDets={limit:>3} {classes}] = {value:.3f}"


def standard_lines(keypoints: bool, limits: Sequence[int], sizes: Sequence[str] | None = None) -> list[Line]:
    """COCO's twelve, or for keypoints its ten, if there are as many rising `limits` and `sizes` as it has."""
    most, sizes = limits[-1], [*_INITIALS][keypoints:] if sizes is None else sizes
    lines = [Line(False, iou, "all", most) for iou in (None, 0.5, 0.75)]
    lines += [Line(False, None, size, most) for size in sizes]
    lines += [Line(True, None, "all", limit) for limit in limits]
    lines += [Line(True, iou, "all", most) for iou in (0.5, 0.75) if keypoints]
    return lines + [Line(True, None, size, most) for size in sizes]


def lvis_lines(limits: Sequence[int], sizes: Sequence[str]) -> list[Line]:
    """COCO's, with the precision for each frequency before the recalls."""
    lines = [line._replace(classes="all") for line in standard_lines(False, limits, sizes)]
    by_frequency = [lines[0]._replace(classes=letter) for letter in FREQUENCIES]
    return sorted([*lines, *by_frequency], key=lambda line: line.recall)
