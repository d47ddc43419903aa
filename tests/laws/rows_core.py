from functools import partial

import numpy as np
import torch

import torchmetrics_lite as tml
from tests.classification.reference import count_metric
from tests.laws.rows_counts import draw, nan_preds
from tests.laws.table import Row


def nan_value(value):
    value[0] = torch.nan
    return (value,), "`value`"


def aggregator(cls, reduce):
    def reference(value, sample_weight=None):
        return reduce(value.numpy(), np.ones(len(value)) if sample_weight is None else sample_weight.numpy())

    return Row(
        cls,
        {"nan_strategy": "error"},
        lambda: (torch.randn(20, dtype=torch.float64),),
        reference,
        spoil=nan_value,
        lenient={"nan_strategy": "warn"},
        other={"nan_strategy": "ignore"},
        call_launches=18,
        triton_launches=4,
    )


def classwise(**options):
    return tml.ClasswiseWrapper(tml.Recall("multiclass", num_classes=4, average=None, **options), list("abcd"), "r_")


def classwise_reference(*data, **weight):
    values = count_metric("Recall", *data, task="multiclass", num_classes=4, **weight)
    return {f"r_{label}": value for label, value in zip("abcd", values, strict=True)}


def worst_reference(losses, ids):
    chosen = sorted(zip((-losses).tolist(), ids.tolist(), strict=True))[:3]
    return {"losses": [-loss for loss, _ in chosen], "ids": [one for _, one in chosen]}


def nan_loss(losses, ids):
    losses[0] = torch.nan
    return (losses, ids), "`losses`"


ROWS = [
    Row(
        tml.Worst,
        {"k": 3},
        lambda: (torch.randint(6, (20,)).double(), torch.randperm(20) - 5),
        worst_reference,
        spoil=nan_loss,
        other={"k": 4},
        weighted=False,
        fixed_size=False,
        call_launches=60,
    ),
    aggregator(tml.MeanMetric, lambda value, weight: np.average(value, weights=weight)),
    aggregator(tml.SumMetric, np.dot),
    aggregator(tml.MinMetric, lambda value, weight: value[weight > 0].min()),
    aggregator(tml.MaxMetric, lambda value, weight: value[weight > 0].max()),
    Row(
        tml.CatMetric,
        {"nan_strategy": "error"},
        lambda: (torch.randn(20, 3, dtype=torch.float64),),
        lambda value: value.numpy(),
        spoil=nan_value,
        lenient={"nan_strategy": "warn"},
        other={"nan_strategy": "ignore"},
        weighted=False,
        fixed_size=False,
        ordered=True,
        call_waits=True,
    ),
    Row(classwise, {}, partial(draw, "multiclass"), classwise_reference, spoil=nan_preds, other={"top_k": 2}),
]
