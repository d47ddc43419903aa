"""Dice and IoU of each sample's pixels, in NumPy. Inputs are CPU tensors."""

import numpy as np


def masks(preds, target, num_classes, input_format, ignore_index):
    """Both sides and the elements that count, each `[N, classes, pixels]`."""
    both = preds.ndim == target.ndim and input_format != "index"
    channels = both or preds.ndim > target.ndim, both or target.ndim > preds.ndim
    classes = num_classes or (preds if channels[0] else target).shape[1]
    each = np.arange(classes)[:, None]
    given, true = (
        x.numpy().reshape(len(x), classes if has else 1, -1) for x, has in zip((preds, target), channels, strict=True)
    )
    counted = np.broadcast_to(true != ignore_index, (len(true), classes, true.shape[2]))
    if channels[1] and ignore_index in range(classes):
        counted = np.broadcast_to(true[:, [ignore_index]] == 0, true.shape)
    if classes == 1:
        return given > (0 if given.min() < 0 else 0.5), true == 1, counted
    if channels[0] and preds.is_floating_point():
        given = given.argmax(1)[:, None] == each
    return given == (1 if channels[0] else each), true == (1 if channels[1] else each), counted


def region_metric(name, preds, target, sample_weight=None, *, num_classes=None, include_background=True, **options):
    ignored, average = options.get("ignore_index"), options.get("average", "macro")
    given, true, counted = masks(preds, target, num_classes, options.get("input_format"), ignored)
    classes, weight = true.shape[1], np.ones(len(true)) if sample_weight is None else sample_weight.numpy()
    counted = counted & ((np.arange(classes) != ignored) | (classes == 1))[:, None]
    pixel_weight = np.broadcast_to(weight[:, None, None], true.shape) * counted
    if not include_background and classes > 1:
        given, true, pixel_weight = given[:, 1:], true[:, 1:], pixel_weight[:, 1:]
    if options.get("aggregation_level") == "global":
        given, true, pixel_weight = (np.concatenate(x, -1)[None] for x in (given, true, pixel_weight))
        weight = np.ones(1)

    def score(predicted, wanted, weights):
        if not weights[predicted | wanted].any():
            return np.nan
        both, either = weights[predicted & wanted].sum(), weights[predicted | wanted].sum()
        return 2 * both / (both + either) if name == "DiceScore" else both / either

    def mean(values, weights, axis=None):
        weights = weights * ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.nansum(values * weights, axis) / weights.sum(axis)

    samples = [*zip(given, true, pixel_weight, strict=True)]
    values = np.array([[score(*one) for one in zip(*sample, strict=True)] for sample in samples])
    if name == "MeanIoU":
        per_class = options.get("per_class")
        return np.nan_to_num(mean(values, weight[:, None], 0), nan=-1) if per_class else mean(values, weight[:, None])
    if average is None:
        return mean(values, weight[:, None], 0).squeeze()
    if average == "micro":
        return mean(np.array([score(*sample) for sample in samples]), weight)
    by_sample = mean(values, 1, 1)
    if average == "weighted":
        by_sample = np.nan_to_num(mean(values, (true * pixel_weight).sum(-1), 1)) + 0 * by_sample
    return mean(by_sample, weight)
