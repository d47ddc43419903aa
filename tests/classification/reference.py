"""What scikit-learn says, for any task and options. Inputs are CPU tensors."""

import numpy as np
from scipy.special import expit
from sklearn import metrics as sk


def flat(task, preds, target, sample_weight):
    """One row for each position, with classes or labels last."""
    preds, target = preds.numpy(), target.numpy()
    weight = np.ones(len(target)) if sample_weight is None else sample_weight.numpy()
    if task == "multilabel":
        preds, target = (np.moveaxis(array, 1, -1).reshape(-1, array.shape[1]) for array in (preds, target))
    elif preds.ndim > target.ndim:
        preds, target = np.moveaxis(preds, 1, -1).reshape(-1, preds.shape[1]), target.ravel()
    else:
        preds, target = preds.ravel(), target.ravel()
    return preds, target, np.repeat(weight, len(target) // len(weight))


def decisions(task, preds, target, threshold, top_k, logits):
    if task != "multiclass":
        return ((expit(preds) if logits else preds) > threshold).astype(int)
    if preds.ndim == 1:
        return preds
    best = np.argsort(-preds, axis=1, kind="stable")[:, :top_k]
    return np.where((best == target[:, None]).any(1), target, best[:, 0])


def count_metric(name, preds, target, sample_weight=None, *, task, multidim_average="global", logits=None, **options):
    if logits is None:
        logits = bool(((preds < 0) | (preds > 1)).any())
    if multidim_average == "samplewise":
        samples = zip(preds.split(1), target.split(1), strict=True)
        return np.stack([count_metric(name, *sample, task=task, logits=logits, **options) for sample in samples])
    if name == "HammingDistance":
        return 1 - count_metric("Accuracy", preds, target, sample_weight, task=task, logits=logits, **options)
    shape = target.shape
    preds, true, weight = flat(task, preds, target, sample_weight)
    predicted = decisions(task, preds, true, options.get("threshold", 0.5), options.get("top_k", 1), logits)
    ignored, average = options.get("ignore_index"), options.get("average")
    if name == "ExactMatch":
        rows = len(true) if task == "multilabel" else shape[0]
        predicted, true, weight = (array.reshape(rows, -1) for array in (predicted, true, weight))
        right, weight = ((predicted == true) | (true == ignored)).all(1), weight[:, 0] * (true != ignored).any(1)
        return sk.accuracy_score(np.ones(rows), right, sample_weight=weight) if weight.any() else np.nan
    if name == "MatthewsCorrCoef" and task == "multilabel":
        return _value(name, "binary", predicted.ravel(), true.ravel(), weight.repeat(true.shape[1]), options)
    if task == "multilabel" and (ignored is not None or true.shape[1] == 1):
        # scikit-learn cannot skip single cells, but it can take the labels one at a time.
        assert average in (None, "micro")
        columns = [(predicted.ravel(), true.ravel(), weight.repeat(true.shape[1]))] if average else []
        columns = columns or [(predicted[:, i], true[:, i], weight) for i in range(true.shape[1])]
        values = [_value(name, "binary", *column, options) for column in columns]
        return values[0] if average else np.stack(values)
    return _value(name, task, predicted, true, weight, options)


def _value(name, task, predicted, true, weight, options):
    keep = (weight > 0) & (True if task == "multilabel" else true != options.get("ignore_index"))
    predicted, true, weight = predicted[keep], true[keep], weight[keep]
    classes = list(range(options.get("num_classes") or options.get("num_labels") or 2))
    average = "binary" if task == "binary" else options.get("average")
    labels = [1] if task == "binary" else classes
    if name == "MatthewsCorrCoef":
        return sk.matthews_corrcoef(true, predicted, sample_weight=weight)
    if name == "CohenKappa":
        weights = options.get("weights")
        return sk.cohen_kappa_score(true, predicted, labels=classes, weights=weights, sample_weight=weight)
    if name == "ConfusionMatrix":
        pairs = zip(true.T, predicted.T, strict=True) if task == "multilabel" else [(true, predicted)]
        common = {"labels": classes if task == "multiclass" else [0, 1], "normalize": options.get("normalize")}
        matrices = np.stack([sk.confusion_matrix(*pair, sample_weight=weight, **common) for pair in pairs])
        matrices = matrices.swapaxes(1, 2) if options.get("rows") == "predicted" else matrices
        return matrices if task == "multilabel" else matrices[0]
    if task == "multiclass" and name != "StatScores":
        if average in ("macro", "weighted"):
            labels = sorted(({*true} | {*predicted}) - {options.get("ignore_index")})
        elif average == "micro" and name == "JaccardIndex":
            labels = [label for label in labels if label != options.get("ignore_index")]
    common = {
        "labels": labels,
        "average": average,
        "sample_weight": weight,
        "zero_division": options.get("zero_division", 0),
    }
    direct = {
        "Precision": sk.precision_score,
        "Recall": sk.recall_score,
        "F1Score": sk.f1_score,
        "JaccardIndex": sk.jaccard_score,
    }
    if name in direct:
        return direct[name](true, predicted, **common)
    if name == "FBetaScore":
        return sk.fbeta_score(true, predicted, beta=options["beta"], **common)
    if name == "Accuracy" and task == "multiclass":
        return sk.recall_score(true, predicted, **common)

    table = (
        sk.multilabel_confusion_matrix(true, predicted, labels=labels, sample_weight=weight).reshape(-1, 4).round(11)
    )
    tn, fp, fn, tp = table.sum(0) if average in ("binary", "micro") else table.T
    if name == "StatScores":
        values = np.stack([tp, fp, tn, fn, tp + fn], -1)
    else:
        ratios = {"Specificity": (tn, tn + fp), "NegativePredictiveValue": (tn, tn + fn)}
        above, below = ratios.get(name, (tp + tn, tp + tn + fp + fn))
        values = np.where(below == 0, common["zero_division"], above / np.where(below == 0, 1, below))
    if average in ("macro", "weighted"):
        return np.average(values, axis=0, weights=tp + fn if average == "weighted" and (tp + fn).any() else None)
    return values
