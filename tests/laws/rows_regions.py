from functools import partial

import numpy as np
import torch
from scipy.special import log_softmax
from torch.nn.functional import one_hot

import torchmetrics_lite as tml
from tests.laws.rows_counts import bad_target, nan_preds
from tests.laws.table import Row
from tests.segmentation.reference import region_metric
from torchmetrics_lite.segmentation import DiceScore, MeanIoU


def draw(kind, classes=4, ignore_index=None):
    """Maps of 8 x 8. The last class is in few of them."""
    target, scores = torch.randint(max(classes - 1, 2), (14, 8, 8)), 2 * torch.randn(14, classes, 8, 8).double()
    if classes > 1:
        target[::3, :2], scores[::2, -1] = classes - 1, -9
    masks = one_hot(target, classes).movedim(-1, 1) if classes > 1 else target[:, None].clone()
    if ignore_index is not None:
        target[2:][torch.rand(12, 8, 8) < 0.2] = ignore_index
    return {
        "labels": (scores.argmax(1), target),
        "logits": (scores, target),
        "masks": ((scores > 1).long(), masks),
        "logits and masks": (scores, masks),
    }[kind]


def region(cls, kind, spoil=nan_preds, launches=60, **options):
    return Row(
        cls,
        options,
        partial(draw, kind, options.get("num_classes", 4), options.get("ignore_index")),
        partial(region_metric, cls.__name__, **options),
        spoil=spoil,
        other={"ignore_index": 99},
        logits=options.get("num_classes") == 1,
        note=kind,
        call_launches=launches,
        triton_launches=50 if launches > 70 else 13,  # float masks of several classes are first taken apart by torch
    )


def tokens():
    target = torch.randint(7, (20, 4))
    target[2:][torch.rand(18, 4) < 0.2] = -100
    return 3 * torch.randn(20, 4, 7, dtype=torch.float64), target


def perplexity(logits, target, sample_weight=None):
    weight = (target != -100) * (1 if sample_weight is None else sample_weight[:, None])
    chosen = np.take_along_axis(log_softmax(logits.numpy(), -1), target.clamp(min=0).numpy()[..., None], -1)
    return np.exp(-np.average(chosen[..., 0], weights=weight.numpy()))


ROWS = [
    region(DiceScore, "labels", bad_target, num_classes=4, input_format="index", include_background=False),
    region(DiceScore, "logits and masks", launches=95, num_classes=4, average="weighted", aggregation_level="global"),
    region(DiceScore, "logits and masks", launches=70, num_classes=1, average=None),
    region(MeanIoU, "logits", num_classes=4, input_format="mixed", ignore_index=255),
    region(MeanIoU, "masks", bad_target, per_class=True),
    Row(
        tml.Perplexity,
        {"ignore_index": -100},
        tokens,
        perplexity,
        tml.functional.perplexity,
        nan_preds,
        other={"ignore_index": 0},
        triton_launches=6,
    ),
]
