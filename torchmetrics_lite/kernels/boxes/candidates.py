"""The pairs of a detection and a true object that overlap enough to be matched. Matching sees nothing else of them."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.order import runs, spread, take
from torchmetrics_lite.kernels.boxes.overlap import intersection, tile_size
from torchmetrics_lite.kernels.dispatch import kernel, loops

# The highest threshold in effect. As in pycocotools, it allows for the rounding in the IoU of equal boxes.
HIGHEST_IOU = 1 - 1e-10


class Side(NamedTuple):
    """The detections, or the true objects. Only those of one group are compared."""

    geometry: Tensor  # corners [n, 4]; or slots [n] in a table of overlaps, where a pair is at the sum of its two
    area: Tensor
    group: Tensor


class Pairs(NamedTuple):
    """Pairs of a detection and a true object. They are ordered by true object, and then by turn."""

    turn: Tensor  # the detection's place in an order
    truth: Tensor
    overlap: Tensor


def as_pairs(columns: Any) -> Any:
    """What a loop gives, as `Pairs` unless it has declined."""
    return columns if columns is NotImplemented else Pairs(*columns)


def close_pairs(
    order: Tensor, found: Side, true: Side, overlap_of: Callable[[Tensor, Tensor], Tensor], least: float
) -> Pairs:
    """Each pair of one group whose `overlap_of(detections, true objects)` is `least` or more.

    `order` lists the detections that take part, by rising group. Memory is that of the result and of one tile.
    """
    starts, counts = rivals(order, found, true)
    tiles = runs((counts.cumsum(0) - counts) // (tile_size(order) // 4))[1].tolist() or [0]
    parts = []
    for low, high in pairwise([*tiles, len(counts)]):
        truth, turn = spread(starts[low:high], counts[low:high])
        truth += low
        overlap = overlap_of(order.index_select(0, turn), truth)
        parts.append(take(overlap >= least, turn, truth, overlap))
    return Pairs(*(torch.cat(column) for column in zip(*parts, strict=True)))


def rivals(order: Tensor, found: Side, true: Side) -> tuple[Tensor, Tensor]:
    """For each true object, the first turn of its group, and how many there are."""
    groups = found.group.index_select(0, order)
    starts = torch.searchsorted(groups, true.group)
    return starts, torch.searchsorted(groups, true.group, right=True) - starts


def box_pairs(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    """`close_pairs` by the IoU of boxes. A `crowd` overlaps a detection by the share of it that is covered."""
    return close_pairs(order, found, true, partial(iou_of_pairs, found, true, crowd), least)


def iou_of_pairs(found: Side, true: Side, crowd: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
    """The IoU of each of the detections `rows` with its counterpart in `truth`."""
    shared = intersection(found.geometry.index_select(0, rows).T, true.geometry.index_select(0, truth).T)
    return _over_union(shared, rows, truth, found, true, crowd)


@kernel(cpu=lambda *args: as_pairs(loops.table_pairs(*args)))
def mask_pairs(pixels: Tensor, order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    """As `box_pairs`, from a table of the `pixels` that masks share."""

    def iou(rows: Tensor, truth: Tensor) -> Tensor:
        return _over_union(_looked_up(pixels, rows, truth, found, true), rows, truth, found, true, crowd)

    return close_pairs(order, found, true, iou, least)


def _stored_pairs(overlaps: Tensor, order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Any:
    return as_pairs(loops.table_pairs(overlaps, order, found, true, None, least))


@kernel(cpu=_stored_pairs)
def stored_pairs(overlaps: Tensor, order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    """`close_pairs` from a table of the `overlaps` themselves, which are the same for a `crowd`."""
    return close_pairs(order, found, true, lambda rows, truth: _looked_up(overlaps, rows, truth, found, true), least)


def _looked_up(table: Tensor, rows: Tensor, truth: Tensor, found: Side, true: Side) -> Tensor:
    return table.index_select(0, found.geometry.index_select(0, rows) + true.geometry.index_select(0, truth)).double()


def _over_union(shared: Tensor, rows: Tensor, truth: Tensor, found: Side, true: Side, crowd: Tensor) -> Tensor:
    area = found.area.index_select(0, rows)
    union = torch.where(crowd.index_select(0, truth), area, (area + true.area.index_select(0, truth)) - shared)
    return shared.div_(union).nan_to_num_(0, 0, 0).abs_()
