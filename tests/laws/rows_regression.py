from functools import partial

import numpy as np
import torch
from scipy.spatial import distance
from sklearn import metrics as sk

import torchmetrics_lite as tml
from tests.laws.rows_counts import nan_preds
from tests.laws.table import Row
from tests.regression.reference import regression_metric
from torchmetrics_lite import functional
from torchmetrics_lite.regression.errors import Errors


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
    flags["triton_launches"] = 21 if cls is tml.R2Score else 6
    return Row(cls, options, partial(draw, *shape), reference, function, spoil, **flags)


def by_row(cls, function, measure, reduction):
    def reference(preds, target, sample_weight=None):
        values = np.array([measure(*pair) for pair in zip(preds.numpy(), target.numpy(), strict=True)])
        weight = np.ones(len(values)) if sample_weight is None else sample_weight.numpy()
        return {"none": values, "sum": values @ weight, "mean": values @ weight / weight.sum()}[reduction]

    reduced = reduction != "none"
    flags = {"weighted": reduced, "fixed_size": reduced, "ordered": not reduced, "call_launches": 70}
    return Row(cls, {"reduction": reduction}, partial(draw, 5), reference, function, nan_preds, **flags)


def tied(*shape):
    return tuple(side.mul(4).round() / 4 for side in draw(*shape))


def distributions(logs):
    p, q = draw(5)
    p[3, 1] = -torch.inf if logs else 1e-3
    return tuple(side.log_softmax(1) if logs else side.abs() for side in (p, q))


def nan_p(p, q):
    p[0, 2] = torch.nan
    return (p, q), "`p`"


def other(name, function, data=draw, spoil=nan_preds, launches=40, **options):
    stored = name == "SpearmanCorrCoef"
    reference, function = partial(regression_metric, name, **options), getattr(functional, function)
    cls = getattr(tml, name)
    twinned = isinstance(cls(**options).statistic, Errors)
    budgets = {"call_launches": launches, "triton_launches": (24 if launches > 50 else 11) if twinned else None}
    return Row(cls, options, data, reference, function, spoil, fixed_size=not stored, **budgets)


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
    other("MeanAbsolutePercentageError", "mean_absolute_percentage_error", partial(draw, 2)),
    other("SymmetricMeanAbsolutePercentageError", "symmetric_mean_absolute_percentage_error"),
    other("WeightedMeanAbsolutePercentageError", "weighted_mean_absolute_percentage_error", spoil=infinite_target),
    other("MeanSquaredLogError", "mean_squared_log_error", spoil=infinite_target, launches=50),
    other("LogCoshError", "log_cosh_error", partial(draw, 3), num_outputs=3),
    other("MinkowskiDistance", "minkowski_distance", p=2.5),
    other("KLDivergence", "kl_divergence", partial(distributions, False), nan_p, 60),
    other("KLDivergence", "kl_divergence", partial(distributions, True), nan_p, 60, log_prob=True, reduction="sum"),
    other("PearsonCorrCoef", "pearson_corrcoef", launches=60),
    other("ConcordanceCorrCoef", "concordance_corrcoef", partial(draw, 3), launches=71, num_outputs=3),
    other("ExplainedVariance", "explained_variance", partial(draw, 2), launches=71, multioutput="variance_weighted"),
    other("RelativeSquaredError", "relative_squared_error", launches=60, squared=False),
    other("NormalizedRootMeanSquaredError", "normalized_root_mean_squared_error", launches=60, normalization="range"),
    other("SpearmanCorrCoef", "spearman_corrcoef", tied, launches=60),
]
