"""The close pairs of boxes, in one pass over those of each group."""

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.candidates import Pairs, Side, rivals
from torchmetrics_lite.kernels.jit import jit
from torchmetrics_lite.kernels.threads import in_threads

_GRAIN = 2**12  # the fewest true boxes that are worth a thread


def box_pairs(order: Tensor, found: Side, true: Side, crowd: Tensor, least: float) -> Pairs:
    columns = (order, found.geometry, found.area, true.geometry, true.area, crowd, *rivals(order, found, true))
    arrays = [column.contiguous().numpy() for column in columns]

    def pairs_of(part: slice) -> list[np.ndarray]:
        room = len(order) + 1  # nearly always enough, and pages that are not written cost nothing
        while True:
            pairs = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.float64)
            if (count := _fill(*arrays, float(least), part.start, part.stop, *pairs)) <= room:
                return [column[:count] for column in pairs]
            room = count

    parts = in_threads(pairs_of, len(crowd), _GRAIN)
    return Pairs(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))


@jit
def _fill(
    order: np.ndarray,
    boxes: np.ndarray,
    areas: np.ndarray,
    true_boxes: np.ndarray,
    true_areas: np.ndarray,
    crowd: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
    least: float,
    first_box: int,
    end_box: int,
    turns: np.ndarray,
    truth: np.ndarray,
    overlaps: np.ndarray,
) -> int:
    """Write as many pairs as there is room for, and return the number of all."""
    count = 0
    for box in range(first_box, end_box):
        for turn in range(starts[box], starts[box] + counts[box]):
            row = order[turn]
            width = min(boxes[row, 2], true_boxes[box, 2]) - max(boxes[row, 0], true_boxes[box, 0])
            height = min(boxes[row, 3], true_boxes[box, 3]) - max(boxes[row, 1], true_boxes[box, 1])
            shared = max(width, 0.0) * max(height, 0.0)
            iou = np.divide(shared, areas[row] if crowd[box] else areas[row] + true_areas[box] - shared)
            iou = iou if 0 < iou < np.inf else 0.0
            if count < len(turns):  # with no branch on the IoU: a pair that is not close is overwritten by the next
                turns[count], truth[count], overlaps[count] = turn, box, iou
            count += iou >= least
    return count
