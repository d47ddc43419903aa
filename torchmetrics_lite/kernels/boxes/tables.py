"""From the stored columns to those that matching reads."""

import math

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops


@kernel(cpu=loops.corners_and_areas)
def corners_and_areas(boxes: Tensor, sized: bool, centred: bool) -> tuple[Tensor, Tensor]:
    """The float64 corners [n, 4] and areas [n] of `boxes` [n, 4].

    Each is two corners or, if it is `sized`, a point and the size. The point is a corner unless it is `centred`.
    """
    boxes = boxes.double()
    point, other = boxes.split(2, dim=1)
    width, height = (other if sized else other - point).unbind(1)
    if sized:
        boxes = torch.cat([point - other / 2, point + other / 2] if centred else [point, point + other], dim=1)
    return boxes, width * height


@kernel(cpu=loops.number_classes)
def number_classes(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct labels of both sides, and each side's labels as indices into them."""
    bounds = [int(bound) for labels in (found, true) if len(labels) for bound in labels.aminmax()]
    if bounds and min(bounds) >= 0 and (size := max(bounds) + 1) <= 2**16:  # counting is quicker than sorting
        present = found.bincount(minlength=size) + true.bincount(minlength=size) > 0
        index = present.cumsum(0) - 1
        return present.nonzero()[:, 0], index.index_select(0, found), index.index_select(0, true)
    classes, index = torch.cat([found, true]).unique(return_inverse=True)
    return classes, index[: len(found)], index[len(found) :]


@kernel(cpu=loops.within)
def within(area: Tensor, order: Tensor | None, ranges: tuple[tuple[float, float], ...]) -> Tensor:
    """Which boxes are in each range, [ranges, boxes], in an `order`. As in pycocotools, a border is in both ranges."""
    area = area if order is None else area.index_select(0, order)
    result = area.new_ones(len(ranges), len(area), dtype=torch.bool)
    for row, (low, high) in zip(result, ranges, strict=True):
        if low > 0:
            row &= area >= low
        if high < math.inf:
            row &= area <= high
    return result
