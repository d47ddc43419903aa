"""The lines that pycocotools prints."""

from collections.abc import Sequence
from typing import NamedTuple


class Line(NamedTuple):
    """Which figure one line shows."""

    recall: bool  # or else precision
    iou: float | None  # None for the mean over all thresholds
    area: str
    limit: int

    def shown(self, value: float, thresholds: Sequence[float], limited: bool = True) -> str:
        low, high = (min(thresholds), max(thresholds)) if self.iou is None else (self.iou, self.iou)
        iou = f"{low:.2f}:{high:.2f}" if low < high else f"{low:.2f}"
        title = "Average Recall     (AR)" if self.recall else "Average Precision  (AP)"
        limit = self.limit if limited else "all"
        return f" {title} @[ IoU={iou:<9} | area={self.area:>6} | maxDets={limit:>3} ] = {value:.3f}"


def standard_lines(keypoints: bool, limits: Sequence[int]) -> list[Line]:
    """COCO's twelve, or for keypoints its ten, if there are as many rising `limits` as it has."""
    most, sizes = limits[-1], ["medium", "large"] if keypoints else ["small", "medium", "large"]
    lines = [Line(False, iou, "all", most) for iou in (None, 0.5, 0.75)]
    lines += [Line(False, None, size, most) for size in sizes]
    lines += [Line(True, None, "all", limit) for limit in limits]
    lines += [Line(True, iou, "all", most) for iou in (0.5, 0.75) if keypoints]
    return lines + [Line(True, None, size, most) for size in sizes]
