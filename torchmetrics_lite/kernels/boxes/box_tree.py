"""The close pairs among the many boxes of one image, found without comparing each with each.

The detections are sorted so that neighbours lie near one another and are of like size, and each few become a node of a
tree. A node bounds the IoU of all its boxes with a true box, which therefore descends into few nodes.
"""

import math
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs, Side, as_pairs, box_pairs, iou_of_pairs, rivals
from torchmetrics_lite.kernels.boxes.order import spread, take
from torchmetrics_lite.kernels.boxes.overlap import intersection, tile_size
from torchmetrics_lite.kernels.dispatch import kernel, loops

_FEW_RIVALS = 128  # up to so many pairs for each box, it is quicker to compare them all
_CHILDREN = 4  # of a node
_SLACK = 0.999  # so that rounding never rules out a pair that is exactly on the threshold
_BITS = 10  # of each coordinate of a centre, in the sorting key


def _compare_all(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Any:
    """The loop of `box_pairs`, which declines where the tree is quicker."""
    most = _FEW_RIVALS * (order.numel() + crowd.numel()) if least > 0 else None
    return as_pairs(loops.box_pairs(order, found, true, crowd, least, most))


@kernel(cpu=_compare_all)
def close_boxes(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    """What `box_pairs` gives, in a time that grows with the boxes and their close pairs, and not with all pairs."""
    if least > 0 and min(len(order), len(crowd)) > _FEW_RIVALS:
        starts, counts = rivals(order, found, true)
        if int(counts.sum()) > _FEW_RIVALS * (len(order) + len(crowd)):
            return _search(order, found, true, crowd, least, starts, counts)
    return box_pairs(order, found, true, crowd, least)


def _search(
    order: Tensor, found: Side, true: Side, crowd: Tensor, least: float, starts: Tensor, counts: Tensor
) -> Pairs:
    """Each true box has `counts` rivals from the turn `starts` on. Sorting keeps a group within those places."""
    turns = _neighbours_together(Side(*(column.index_select(0, order) for column in found)))
    rows = order.index_select(0, turns)
    levels = _levels(found.geometry.index_select(0, rows), found.area.index_select(0, rows))
    own_areas = true.area.masked_fill(crowd, 0)  # a crowd's is no part of the union
    truth = counts.nonzero()[:, 0]
    parts, waiting = [], [(len(levels) - 1, truth, torch.zeros_like(truth))]  # pairs of a true box and a node
    while waiting:
        level, truth, node = waiting.pop()
        if len(truth) > tile_size(order) // 4:
            waiting += [(level, *half) for half in zip(truth.chunk(2), node.chunk(2), strict=True)]
        elif level:
            bounds = levels[level].index_select(0, node).T
            shared = intersection(bounds, true.geometry.index_select(0, truth).T).clamp_max_(bounds[5])
            union = torch.maximum(bounds[4], own_areas.index_select(0, truth))
            truth, node = take(~(shared < _SLACK * least * union), truth, node)
            start, leaves = starts.index_select(0, truth), _CHILDREN ** (level - 1)  # of each child
            low = torch.maximum(node * _CHILDREN, start // leaves)
            high = torch.minimum((node + 1) * _CHILDREN, (start + counts.index_select(0, truth) - 1) // leaves + 1)
            parent, children = spread(low, high - low)
            waiting.append((level - 1, truth.index_select(0, parent), children))
        else:
            iou = iou_of_pairs(found, true, crowd, rows.index_select(0, node), truth)
            parts.append(take(iou >= least, turns.index_select(0, node), truth, iou))
    turn, truth, iou = (torch.cat(column) for column in zip(*parts, strict=True))
    by_truth = (truth * len(order) + turn).argsort()
    return Pairs(turn[by_truth], truth[by_truth], iou[by_truth])


def _neighbours_together(boxes: Side) -> Tensor:
    """An order by group, then by the rough size, and then along Morton's curve through the ranks of the centres."""
    centres = boxes.geometry[:, :2] + boxes.geometry[:, 2:]
    cells = centres.argsort(0).argsort(0) * 2**_BITS // len(centres)
    bits = torch.arange(_BITS, device=cells.device)
    spaced = ((torch.arange(2**_BITS, device=cells.device)[:, None] >> bits & 1) << 2 * bits).sum(1)  # 0b11 to 0b101
    x, y = spaced[cells].T
    size = (boxes.area.log2().nan_to_num(0).clamp(-128, 128) / 4).floor().long()
    by_place = (size * 4**_BITS + 2 * y + x).argsort()
    return by_place[boxes.group[by_place].argsort(stable=True)]


def _levels(corners: Tensor, areas: Tensor) -> list[Tensor]:
    """From the leaves to the root, the nodes [n, 6]: the box around their boxes, and their least and greatest area."""
    levels = [torch.cat([corners, areas[:, None], areas[:, None]], 1)]
    signs = corners.new_tensor([-1, -1, 1, 1, -1, 1])
    while len(levels[-1]) > 1:
        padded = torch.nn.functional.pad(levels[-1] * signs, (0, 0, 0, -len(levels[-1]) % _CHILDREN), value=-math.inf)
        levels.append(padded.view(-1, _CHILDREN, 6).amax(1) * signs)
    return levels
