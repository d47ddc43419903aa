"""What is kept of a batch's keypoints: the similarity of each pair in an image, and each object's area."""

import math

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.inputs.batches import BatchSide, Columns, accelerator_of
from torchmetrics_lite.detection.ops.boxes import box_convert
from torchmetrics_lite.kernels.boxes.box_tree import close_boxes
from torchmetrics_lite.kernels.boxes.candidates import Side
from torchmetrics_lite.kernels.boxes.overlap import tile_size
from torchmetrics_lite.tensors.devices import on_host, send, wide, widen

# Of COCO's 17 keypoints: the nose, and then the two eyes, ears, shoulders, elbows, wrists, hips, knees and ankles.
PERSON_SIGMAS = tuple((np.repeat([0.26, 0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], [1] + [2] * 8) / 10).tolist())

_FEW_PAIRS = 64  # for each detection; with more, it pays to find those that lie near
_UNDERFLOW = 750  # exp of minus this is 0 in float64


def keypoint_columns(found: BatchSide, true: BatchSide, sigmas: tuple[float, ...], box_format: str) -> Columns:
    """The "overlaps" of each image's [detections, true objects], and each object's area, or NaN for a bad one."""
    for index, image in enumerate(true.images):
        if true.counts[index] and image.get("area") is None and image.get("boxes") is None:
            raise ValueError(f'{true.where(index)} has neither "area" nor "boxes", one of which gives the scale.')
    columns = [_points(found, len(sigmas), 2), _points(true, len(sigmas), 3), _boxes(true)]
    device = accelerator_of(columns) or torch.device("cpu")
    points, true_points, boxes = (widen(send(column, device)) for column in columns)
    boxes, labelled = box_convert(boxes, box_format, "xywh"), true_points[..., 2] > 0
    area = send(true.or_else("area", boxes[:, 2] * boxes[:, 3]), device)
    unlabelled = send(true.or_else("num_keypoints", labelled.sum(1)), device) == 0

    spreads = send(torch.tensor(sigmas, dtype=torch.float64, device="cpu"), device)
    widths = np.repeat(true.counts, found.counts).astype(np.int64)  # of each detection's row
    firsts = np.repeat(np.cumsum(true.counts) - true.counts, found.counts).astype(np.int64)
    shifts = firsts - (widths.cumsum() - widths)  # from a place in its row to the true object

    def similarities(pairs: Tensor) -> Tensor:
        tiles = pairs.split(tile_size(points) // 4 // len(sigmas) + 1, 1)
        return torch.cat(
            [similarity(points[it], true_points[its], boxes[its], area[its], spreads) for it, its in tiles]
        )

    if on_host(points) and widths.sum() > _FEW_PAIRS * len(widths):
        pairs = _pairs_in_reach(found.counts, true.counts, points, true_points, boxes, area * max(sigmas) ** 2)
        overlaps = points.new_zeros(widths.sum())
        overlaps[pairs[1] - torch.from_numpy(shifts)[pairs[0]]] = similarities(pairs)
    else:  # only the counts decide which pairs there are, so the host lists them
        rows = np.repeat(np.arange(len(widths)), widths)
        overlaps = similarities(send(torch.from_numpy(np.stack([rows, np.arange(len(rows)) + shifts[rows]])), device))

    extents = (points.amax(1) - points.amin(1)).prod(1)
    known = true_points[..., :2].isfinite().all(2).logical_or(~labelled) & true_points[..., 2].isfinite()
    good = known.all(1) & area.isfinite() & ~(boxes[:, 2:] < 0).any(1)
    return {
        "overlaps": overlaps,
        "extents": torch.where(extents.isfinite(), extents, math.nan),
        "true_extents": torch.where(good, area, math.nan),
        "unlabelled": unlabelled,
    }


def _pairs_in_reach(
    counts: list[int], true_counts: list[int], found: Tensor, true: Tensor, boxes: Tensor, variances: Tensor
) -> Tensor:
    """The pairs [2, pairs] of one image that lie near enough for their `similarity` not to be exactly 0."""
    hidden, corner, size = ~(true[..., 2:] > 0), boxes[:, :2], boxes[:, 2:]
    low = torch.where(hidden.all(1), corner - size, true[..., :2].masked_fill(hidden, math.inf).amin(1))
    high = torch.where(hidden.all(1), corner + 2 * size, true[..., :2].masked_fill(hidden, -math.inf).amax(1))
    reach = (8 * _UNDERFLOW * variances).sqrt()[:, None]
    regions = torch.cat([found.amin(1) - 1, found.amax(1) + 1], 1), torch.cat([low - reach - 1, high + reach + 1], 1)
    ours, theirs = (
        Side(corners, torch.ones_like(corners[:, 0]), torch.repeat_interleave(torch.tensor(objects, device="cpu")))
        for corners, objects in zip(regions, (counts, true_counts), strict=True)
    )
    order, as_crowds = torch.arange(len(found), device="cpu"), torch.ones_like(theirs.group, dtype=torch.bool)
    return torch.stack(close_boxes(order, ours, theirs, as_crowds, 1)[:2])  # those that share a pixel


def similarity(found: Tensor, true: Tensor, boxes: Tensor, area: Tensor, sigmas: Tensor) -> Tensor:
    """COCO's object keypoint similarity of pairs of points `found` [pairs, k, 2] and `true` [pairs, k, 3].

    The last column of `true` is above 0 if labelled. The similarity is the mean over the labelled points of
    exp(-distance² / (8 sigma² area)). With none, it is the mean over all, of their distances from the true object's box
    [pairs, 4] (xywh), grown by its own size on each side. The rounding is pycocotools'.
    """
    labelled = true[..., 2] > 0
    blank = ~labelled.any(1, keepdim=True)
    corner, size = boxes[:, None, :2], boxes[:, None, 2:]
    outside = (corner - size - found).clamp_min(0) + (found - (corner + size * 2)).clamp_min(0)
    squares = torch.where(blank[..., None], outside, found - true[..., :2]).square().sum(2)
    closeness = (squares / (sigmas * 2).square() / (area[:, None] + 2.0**-52) / -2).exp()
    counted = labelled | blank
    return (closeness.masked_fill(~counted, 0).sum(1) / counted.sum(1)).nan_to_num(0)


def _points(side: BatchSide, count: int, width: int) -> Tensor:
    """[objects, count, width]. A detection's third column, its confidence, is not read and may be missing."""
    filled = []
    for index, objects in enumerate(side.counts):
        points = side.tensor(index, "keypoints").detach()
        if not objects and not points.numel():
            continue
        if points.shape not in ((objects, count, 3), (objects, count, width), (objects, 3 * count)):
            remedy = (
                f"Give [objects, {count}, 3]: x, y and visibility. Another skeleton needs its own `keypoint_sigmas`."
            )
            raise side.misfit(index, "keypoints", points.shape, remedy)
        filled.append(points.reshape(objects, count, -1)[..., :width])
    if not filled:
        return torch.empty(0, count, width, device="cpu")
    device = accelerator_of(filled) or torch.device("cpu")
    if len({points.dtype for points in filled}) > 1:
        filled = [points.to(wide(points.device)) for points in filled]
    return torch.cat([send(points, device) for points in filled])


def _boxes(true: BatchSide) -> Tensor:
    """[objects, 4]. Without a box they are NaN, so that no detection is similar to an object with no labelled point."""
    return true.or_else("boxes", torch.full((sum(true.counts), 4), math.nan, dtype=torch.float64, device="cpu"))
