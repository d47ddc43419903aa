"""What scikit-learn and SciPy say of real numbers, or else the definition in NumPy. Inputs are CPU tensors."""

import numpy as np
from scipy import stats
from scipy.spatial import distance
from sklearn import metrics as sk


def regression_metric(name, preds, target, sample_weight=None, **options):
    weight = np.ones(len(target)) if sample_weight is None else sample_weight.double().numpy()
    preds, target = (side.double().numpy().reshape(len(side), -1)[weight > 0] for side in (preds, target))
    weight = weight[weight > 0]
    if name == "KLDivergence":
        values = stats.entropy(*(np.exp(side) if options.get("log_prob") else side for side in (preds, target)), axis=1)
        return {"mean": np.average(values, weights=weight), "sum": values @ weight}.get(
            options.get("reduction", "mean"), values
        )
    if name == "ExplainedVariance":
        return np.squeeze(sk.explained_variance_score(target, preds, sample_weight=weight, **options))
    if name == "RelativeSquaredError":
        shares = 1 - sk.r2_score(target, preds, sample_weight=weight, multioutput="raw_values")
        return np.mean(shares if options.get("squared", True) else shares**0.5)
    if options.get("num_outputs", 1) > 1:
        return np.array([_value(name, *pair, weight, options) for pair in zip(preds.T, target.T, strict=True)])
    return _value(name, preds.ravel(), target.ravel(), weight.repeat(preds.shape[1]), options)


def _value(name, preds, target, weight, options):
    def mean(values):
        return np.average(values, weights=weight)

    def ranks(values):
        return (values[:, None] > values) @ weight + (values[:, None] == values) @ weight / 2

    def correlation(first, second):
        return 1 - distance.correlation(first, second, weight)

    def concordance():
        (ours, both), (_, theirs) = np.cov(preds, target, aweights=weight, ddof=0)
        return 2 * both / (ours + theirs + mean(preds - target) ** 2 * (1 - min(1, weight.mean()) / weight.sum()))

    size, plain = np.abs(preds - target), (weight == 1).all()
    scales = {
        "mean": mean(target),
        "range": np.ptp(target),
        "std": mean((target - mean(target)) ** 2) ** 0.5,
        "l2": (weight @ target**2) ** 0.5,
    }
    return {
        "MeanAbsolutePercentageError": lambda: sk.mean_absolute_percentage_error(target, preds, sample_weight=weight),
        "SymmetricMeanAbsolutePercentageError": lambda: mean(2 * size / (np.abs(preds) + np.abs(target))),
        "WeightedMeanAbsolutePercentageError": lambda: mean(size) / mean(np.abs(target)),
        "MeanSquaredLogError": lambda: sk.mean_squared_log_error(target, preds, sample_weight=weight),
        "LogCoshError": lambda: mean(np.logaddexp(size, -size) - np.log(2)),
        "MinkowskiDistance": lambda: distance.minkowski(preds, target, options["p"], weight),
        "NormalizedRootMeanSquaredError": lambda: mean(size**2) ** 0.5 / scales[options.get("normalization", "mean")],
        "PearsonCorrCoef": lambda: stats.pearsonr(preds, target)[0] if plain else correlation(preds, target),
        "ConcordanceCorrCoef": concordance,
        "SpearmanCorrCoef": lambda: (
            stats.spearmanr(preds, target)[0] if plain else correlation(ranks(preds), ranks(target))
        ),
    }[name]()
