"""Intersection over union, on boxes laid out as five columns: x1, y1, x2, y2 and area."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.memory import empty_result

# Three tensors of the shape of a result, to work in. Fresh ones for each tile may come as fresh pages each time.
Work = Sequence[Tensor | None]


def tile_size(tensor: Tensor) -> int:
    """How many pairs of boxes to compare at once: what a CPU's cache holds, or what keeps an accelerator busy."""
    return 2**18 if tensor.is_cpu else 2**24


def as_columns(boxes: Tensor) -> Tensor:
    """Corners [..., 4] as [5, ...]. An empty box gets the least positive area, so that no union is zero."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    area = ((x2 - x1) * (y2 - y1)).clamp_min(torch.finfo(boxes.dtype).tiny)
    return torch.stack([x1, y1, x2, y2, area])


def intersection(a: Tensor, b: Tensor, work: Work = (None, None, None)) -> Tensor:
    """The area shared by the columns `a` and `b`, which broadcast. It works in place, and so has no gradient."""
    width = torch.minimum(a[2], b[2], out=work[0]).sub_(torch.maximum(a[0], b[0], out=work[2])).clamp_min_(0)
    height = torch.minimum(a[3], b[3], out=work[1]).sub_(torch.maximum(a[1], b[1], out=work[2])).clamp_min_(0)
    return width.mul_(height)


def overlap(a: Tensor, b: Tensor, work: Work = (None, None, None), out: Tensor | None = None) -> Tensor:
    """The IoU of the columns `a` and `b`. Every back end rounds in this order, so that all agree at a threshold."""
    shared = intersection(a, b, work)
    return torch.div(shared, torch.add(a[4], b[4], out=work[2]).sub_(shared), out=shared if out is None else out)


@kernel(cpu=loops.pairwise_iou)
def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU [batch, n, m] of the corners [batch, n, 4] and [batch, m, 4], a tile at a time."""
    (batch, n, _), m = first.shape, second.shape[1]
    a, b = as_columns(first)[..., None], as_columns(second)[:, :, None]
    result = empty_result(first, batch, n, m)
    rows = max(tile_size(first) // max(m, 1), 1)
    images = max(rows // max(n, 1), 1)
    space = first.new_empty(3, min(images, batch), min(rows, n), m)
    for image in range(0, batch, images):
        some = slice(image, image + images)
        for row in range(0, n, rows):
            tile = result[some, row : row + rows]
            work = space[:, : tile.shape[0], : tile.shape[1]].unbind()
            overlap(a[:, some, row : row + rows], b[:, some], work, out=tile)
    return result
