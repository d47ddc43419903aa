"""scikit-learn's curves and areas, for any task. Inputs are CPU tensors."""

import numpy as np
from scipy.special import expit, softmax
from sklearn import metrics as sk

from tests.classification.reference import flat


def curve_metric(name, preds, target, sample_weight=None, *, task, thresholds=None, average=None, **options):
    scores, true, weight = flat(task, preds, target, sample_weight)
    counted = (true != options.get("ignore_index")) & (weight > 0).reshape(-1, *[1] * (true.ndim - 1))
    if ((scores[counted] < 0) | (scores[counted] > 1)).any():
        scores = softmax(scores, 1) if task == "multiclass" else expit(scores)
    if name == "CalibrationError":
        return _calibration(scores[counted], true[counted], weight[counted], options)
    scores = scores.reshape(len(scores), -1)
    true = true[:, None] == np.arange(scores.shape[1]) if task == "multiclass" else true.reshape(scores.shape) == 1
    counted, weight = (np.broadcast_to(x.reshape(len(scores), -1), scores.shape) for x in (counted, weight))
    single = task == "binary" or average == "micro"
    masks = [counted] if single else [counted & (np.arange(scores.shape[1]) == i) for i in range(scores.shape[1])]
    if isinstance(thresholds, int):
        thresholds = np.arange(thresholds) / (thresholds - 1)
    columns = [(true[m], scores[m], weight[m], thresholds) for m in masks]
    if average == "macro" and name in ("ROC", "PrecisionRecallCurve", "EER"):
        return _macro(name, columns)
    if name == "EER" or "At" in name:
        least = next((value for key, value in options.items() if key.startswith("min_")), None)
        points = np.array([_point(name, *column, least) for column in columns])
        return points[0] if single else points.T
    values = [_value(name, *column, options.get("max_fpr")) for column in columns]
    if single:
        return values[0]
    if name in ("ROC", "PrecisionRecallCurve"):
        first, second, cuts = zip(*values, strict=True)
        return first, second, cuts if thresholds is None else cuts[0]
    values = np.array(values)
    if average is None:
        return values
    weights = np.array([weight[m & true].sum() if average == "weighted" else 1 for m in masks])[~np.isnan(values)]
    return np.average(values[~np.isnan(values)], weights=weights) if len(weights) else np.nan


def _calibration(scores, true, weight, options):
    confidence, right = (scores, true) if scores.ndim == 1 else (scores.max(1), scores.argmax(1) == true)
    edges = np.arange(options.get("n_bins", 15) + 1) / options.get("n_bins", 15)
    total, surplus = (np.histogram(confidence, edges, weights=w)[0] for w in (weight, weight * (confidence - right)))
    gaps, total = np.abs(surplus[total > 0] / total[total > 0]), total[total > 0]
    norms = {"l1": np.average(gaps, weights=total), "l2": np.average(gaps**2, weights=total) ** 0.5, "max": gaps.max()}
    return norms[options.get("norm", "l1")]


def _point(name, true, scores, weight, thresholds, least):
    """A search of all the curve's points."""
    on_roc = "Precision" not in name
    if not true.any() or (on_roc and true.all()):
        return np.nan if name == "EER" else (np.nan, np.nan)
    x, y, cuts = _value("ROC" if on_roc else "PrecisionRecallCurve", true, scores, weight, thresholds, None)
    if name == "EER":
        return _equal_error(x, y)
    first, second = (np.round(rate, 13) for rate in (1 - x if on_roc else x, y))
    sought, held = (first, second) if name.startswith(("Precision", "Specificity")) else (second, first)
    points = [(s, 0 if on_roc else r, c) for s, h, r, c in zip(sought, held, y, cuts, strict=False) if h >= least]
    best, _, cut = max([point for point in points if point[0] > 0 or on_roc], default=(0, 0, 1e6 if on_roc else np.nan))
    return best, cut


def _equal_error(fpr, tpr):
    closest = np.abs(fpr + tpr - 1).round(13).argmin()
    return (fpr[closest] + 1 - tpr[closest]) / 2


def _macro(name, columns):
    roc = name != "PrecisionRecallCurve"
    columns = [column for column in columns if column[0].any() and not (roc and column[0].all())]
    curves = [_value("ROC" if roc else name, *column, None) for column in columns]
    x, cuts = (np.sort(np.concatenate([curve[side] for curve in curves])) for side in (0 if roc else 1, 2))
    for corner in (0, 1):
        if not any(((first == corner) | (not roc))[second == corner].any() for first, second, _ in curves):
            x, cuts = np.sort(np.r_[x, corner]), np.sort(np.r_[cuts, 1 - corner])
    if roc:
        is_foot = np.diff(x, prepend=-1) > 0
        y = np.mean([[_height(*c[:2], *at) for at in zip(x, is_foot, strict=True)] for c in curves], 0)
        return np.interp(1, x + y, x) if name == "EER" else (x, y, cuts[::-1])
    shares = [np.average(true, weights=weight) for true, _, weight, _ in columns]
    reached = [[[share, *p[r >= at]][-1] for at in x] for (p, r, _), share in zip(curves, shares, strict=True)]
    return np.mean(reached, 0)[::-1], x[::-1], cuts


def _height(fpr, tpr, at, is_foot):
    fpr, tpr = np.r_[0, fpr, 1], np.r_[0, tpr, 1]
    step = tpr[fpr == at]
    return np.interp(at, fpr, tpr) if not len(step) else step.min() if is_foot else step.max()


def _value(name, true, scores, weight, thresholds, max_fpr):
    if name in ("AUROC", "AveragePrecision"):
        if not true.any() or (name == "AUROC" and true.all()):
            return np.nan
        if thresholds is not None:
            scores = (scores[:, None] >= np.array(thresholds)).sum(1)
        if name == "AUROC":
            return sk.roc_auc_score(true, scores, sample_weight=weight, max_fpr=max_fpr)
        return sk.average_precision_score(true, scores, sample_weight=weight)
    if thresholds is None and name == "ROC":
        fpr, tpr, cuts = sk.roc_curve(true, scores, sample_weight=weight, drop_intermediate=False)
        return fpr, tpr, np.r_[1, cuts[1:]]
    if thresholds is None:
        return sk.precision_recall_curve(true, scores, sample_weight=weight)
    cuts = np.sort(thresholds)
    tp, fp = ((scores >= cuts[:, None]) @ (weight * side) for side in (true, ~true))
    with np.errstate(invalid="ignore"):
        if name == "ROC":
            return (fp / weight[~true].sum())[::-1], (tp / weight[true].sum())[::-1], cuts[::-1]
        return np.r_[tp / (tp + fp), 1], np.r_[tp / weight[true].sum(), 0], cuts
