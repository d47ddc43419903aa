"""The pixels that masks share, where the masks are."""

from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel, loops
from torchmetrics_lite.tensors.devices import without_autocast


@kernel(cpu=loops.count_pixels)
def count_pixels(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of masks [n, pixels] and [m, pixels], set where they are not 0: the int32 pixels of each pair, and of each side.

    The intersections are a product of matrices. Factors of 0 and 1 are exact at any matmul precision, and a tile has
    too few pixels for float32 to round their sum.
    """
    width = max((2**20 if found.is_cpu else 2**24) // max(len(found) + len(true), 1), 1)
    totals: list[Tensor] = []
    with without_autocast(found.device):
        for tile in zip(found.split(width, 1), true.split(width, 1), strict=True):
            ours, theirs = (side.bool().float() for side in tile)
            counts = [count.int() for count in (ours @ theirs.T, ours.sum(1), theirs.sum(1))]
            totals = [total.add_(count) for total, count in zip(totals, counts, strict=True)] if totals else counts
    shared, areas, true_areas = totals
    return shared, areas, true_areas
