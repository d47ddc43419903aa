"""COCO's object keypoint similarity."""

import torch
from torch import Tensor


def similarity(found: Tensor, true: Tensor, boxes: Tensor, area: Tensor, sigmas: Tensor) -> Tensor:
    """Of pairs of points `found` [pairs, k, 2] and `true` [pairs, k, 3], whose last column is above 0 if labelled.

    It is the mean over the labelled points of exp(-distance² / (8 sigma² area)). With none, it is the mean over all, of
    their distances from the true object's box [pairs, 4] (xywh), grown by its own size on each side. The rounding is
    pycocotools'.
    """
    labelled = true[..., 2] > 0
    blank = ~labelled.any(1, keepdim=True)
    corner, size = boxes[:, None, :2], boxes[:, None, 2:]
    outside = (corner - size - found).clamp_min(0) + (found - (corner + size * 2)).clamp_min(0)
    squares = torch.where(blank[..., None], outside, found - true[..., :2]).square().sum(2)
    closeness = (squares / (sigmas * 2).square() / (area[:, None] + 2.0**-52) / -2).exp()
    counted = labelled | blank
    return (closeness.masked_fill(~counted, 0).sum(1) / counted.sum(1)).nan_to_num(0)
