"""Dice and IoU of each sample, from its counts."""

import torch
from torch import Tensor

from torchmetrics_lite.kernels.dispatch import kernel
from torchmetrics_lite.tensors.devices import wide
from torchmetrics_lite.tensors.parts import Parts


@kernel(triton=True)
def sum_regions(tables: Tensor, weight: Tensor | None, skipped: tuple[int, ...], one_image: bool) -> Parts:
    """The sums of `region_scores` over the samples."""
    return {name: score.sum(-1) for name, score in region_scores(tables, weight, skipped, one_image).items()}


def region_scores(tables: Tensor, weight: Tensor | None, skipped: tuple[int, ...], one_image: bool) -> Parts:
    """What each sample, of that `weight`, adds to "pooled", "dice", "iou" and "samples". The samples are last.

    `tables` is `[N, reading, 3, classes]` of hits, misses by true class and misses by predicted class. At most two
    classes are `skipped`. To IoU, the samples may be `one_image`.
    """
    tables = tables.movedim(0, -1).to(wide(tables.device), copy=True)
    for label in skipped:
        tables[:, :, label] *= 0
    hits, true, both = tables.swapaxes(0, 1)
    true += hits
    both += true + hits
    present, dice, totals = torch.sign(both), _share(2 * hits, both), tables.sum(2)
    means = (dice.sum(1), present.sum(1)), (2 * totals[:, 0], totals[:, 2]), ((dice * true).sum(1), totals[:, 1])
    scores = {"dice": [dice, present], "samples": [*(_share(*mean) for mean in means), torch.sign(totals[:, 2])]}
    if one_image:
        hits, both = (side.sum(-1)[..., None] for side in (hits, both))
    scores["iou"] = [_share(hits, both - hits), torch.sign(both) if one_image else present]
    stacked = {name: torch.stack(rows, 1) for name, rows in scores.items()}
    if weight is not None:
        for name, score in stacked.items():
            score *= weight.amax() if one_image and name == "iou" else weight
    return {"pooled": tables, **stacked}


def _share(part: Tensor, whole: Tensor) -> Tensor:
    return (part / whole).nan_to_num_(0)
