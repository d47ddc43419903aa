"""Finding the scale at which each image's detections lie on its true boxes."""

import numpy as np

from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.kernels.boxes.order import best_first, regroup

_BEST, _MOST_PAIRS = 10, 64  # the detections, and their pairs with true boxes, that are looked at in one image
_CLOSE = 0.5  # the IoU of a pair that a scale brings together
_OFF = 0.15  # the least change of area, as a logarithm, that is a wrong scale
_ONE_RULE = 0.06  # how far the fits may stray from a rule that they all follow


def fitted_scales(scene: Scene, sizes: np.ndarray | None, certain: bool) -> np.ndarray | None:
    """[images, 2]: factors for the detections' x and y; None unless nearly all images are too large, or too small.

    Each pair of one class proposes the scale that lays it together, and the one that suits most others wins. Any one
    box can be made to fit better. So unless a mistake is `certain`, the images must follow one rule, or the scale
    from one object must bring others together too. A rule may go by the images' widths and heights, their `sizes`.
    """
    ranked = regroup(best_first(scene.scores), scene.found.image, len(scene.images))
    found, true = scene.found[ranked], scene.true[~scene.crowd]
    sides = [[column.cpu().numpy() for column in (side.geometry, side.label)] for side in (found, true)]
    starts = [side.image.cpu().numpy().searchsorted(np.arange(len(scene.images) + 1)) for side in (found, true)]
    (boxes, labels), (true_boxes, true_labels) = sides
    scales, tried, confirmed = np.full((len(scene.images), 2), np.nan), 0, 0
    for image in np.flatnonzero(np.diff(starts[0]) * np.diff(starts[1])):
        (first, end), (first_true, end_true) = (side[image : image + 2] for side in starts)
        rows, truth = np.nonzero(labels[first : min(end, first + _BEST), None] == true_labels[first_true:end_true])
        if len(rows):
            tried += 1
            rows, truth = rows[:_MOST_PAIRS], truth[:_MOST_PAIRS]
            scales[image], agreeing = _fitted(boxes[first + rows], true_boxes[first_true + truth])
            confirmed += min(len({*rows[agreeing]}), len({*truth[agreeing]})) > 1
    known = np.isfinite(scales).all(1)
    growth = np.log(scales[known]).sum(1)
    if not known.any() or max((growth > _OFF).sum(), (growth < -_OFF).sum()) < 0.75 * tried:
        return None
    # An image is resized by one factor, to a fixed shape, or to a fixed longer or shorter side.
    bases = [] if sizes is None else [sizes, sizes.max(1, keepdims=True), sizes.min(1, keepdims=True)]
    rules = [base * np.median((scales / base)[known], 0) for base in [np.ones_like(scales), *bases]]
    misfits = [np.quantile(abs(np.log(scales / rule)[known]).max(1), 0.75) for rule in rules]
    rule = rules[np.argmin(misfits)]
    if min(misfits) < _ONE_RULE and len(np.unique(boxes, axis=0)) >= tried / 2:  # one box for all is no detector
        return rule
    return np.where(known[:, None], scales, rule) if certain or confirmed >= max(tried / 4, 3) else None


def _fitted(boxes: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale of pairs [pairs, 4], or NaN, by least squares over those that agree; and which those are."""
    ours, theirs = boxes.reshape(-1, 2, 2), true.reshape(-1, 2, 2)  # [pairs, corner, axis]
    with np.errstate(all="ignore"):
        products, squares = (ours * theirs).sum(1), (ours * ours).sum(1)
        scaled = ours * (products / squares)[:, None, None]  # [proposals, pairs, corner, axis]
        shared = np.minimum(scaled[:, :, 1], theirs[:, 1]) - np.maximum(scaled[:, :, 0], theirs[:, 0])
        shared = shared.clip(min=0).prod(-1)
        iou = shared / (np.diff(scaled, axis=2).prod((2, 3)) + np.diff(theirs, axis=1).prod((1, 2)) - shared)
        support = np.where(iou >= _CLOSE, iou, 0)
        agreeing = support[support.sum(1).argmax()] > 0
        scale = products[agreeing].sum(0) / squares[agreeing].sum(0)
    return np.where(scale > 0, scale, np.nan), agreeing
