from functools import partial

import numpy as np
import torch
from scipy.spatial import distance
from sklearn import metrics as sk

import torchmetrics_lite as tml
from tests.laws.rows_counts import nan_preds
from tests.laws.table import Row
from torchmetrics_lite import functional


def draw(*shape):
    target = 3 + torch.randn(30, *shape, dtype=torch.float64)
    return target + torch.randn_like(target) / 2, target


def infinite_target(preds, target):
    target[0] = -torch.inf
    return (preds, target), "`target`"


def error(cls, function, score, shape=(), spoil=nan_preds, **options):
    multioutput = options.get("multioutput", "raw_values" if "num_outputs" in options else "uniform_average")

    def reference(preds, target, sample_weight=None):
        value = score(target, preds, sample_weight=sample_weight, multioutput=multioutput)
        samples = len(target) if sample_weight is None else int(sample_weight.count_nonzero())
        return 1 - (1 - value) * (samples - 1) / (samples - 1 - options.get("adjusted", 0))

    other = None if cls is tml.R2Score else {"num_outputs": 7}
    flags = {"other": other, "note": f"{shape}", "call_launches": 71 if cls is tml.R2Score else 18}
    return Row(cls, options, partial(draw, *shape), reference, function, spoil, **flags)


def by_row(cls, function, measure, reduction):
    def reference(preds, target, sample_weight=None):
        values = np.array([measure(*pair) for pair in zip(preds.numpy(), target.numpy(), strict=True)])
        weight = np.ones(len(values)) if sample_weight is None else sample_weight.numpy()
        return {"none": values, "sum": values @ weight, "mean": values @ weight / weight.sum()}[reduction]

    reduced = reduction != "none"
    flags = {"weighted": reduced, "fixed_size": reduced, "ordered": not reduced, "call_launches": 70}
    return Row(cls, {"reduction": reduction}, partial(draw, 5), reference, function, nan_preds, **flags)


ROWS = [
    error(tml.MeanSquaredError, functional.mean_squared_error, sk.mean_squared_error),
    error(
        tml.MeanSquaredError,
        functional.mean_squared_error,
        sk.root_mean_squared_error,
        (3,),
        squared=False,
        num_outputs=3,
    ),
    error(
        tml.RootMeanSquaredError, functional.root_mean_squared_error, sk.root_mean_squared_error, (), infinite_target
    ),
    error(tml.MeanAbsoluteError, functional.mean_absolute_error, sk.mean_absolute_error, (3,)),
    error(tml.R2Score, functional.r2_score, sk.r2_score),
    error(tml.R2Score, functional.r2_score, sk.r2_score, (3,), infinite_target, multioutput="raw_values", adjusted=2),
    error(tml.R2Score, functional.r2_score, sk.r2_score, (2,), multioutput="variance_weighted"),
    by_row(tml.CosineSimilarity, functional.cosine_similarity, lambda a, b: 1 - distance.cosine(a, b), "sum"),
    by_row(tml.CosineSimilarity, functional.cosine_similarity, lambda a, b: 1 - distance.cosine(a, b), "none"),
    by_row(tml.CosineDistance, functional.cosine_distance, distance.cosine, "mean"),
    by_row(tml.ManhattanDistance, functional.manhattan_distance, distance.cityblock, "mean"),
    by_row(tml.EuclideanDistance, functional.euclidean_distance, distance.euclidean, "mean"),
]
