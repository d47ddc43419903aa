"""When mAP is near zero: trying the usual mistakes in the inputs, to find the one that explains it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.diagnosis.scales import fitted_scales
from torchmetrics_lite.detection.evaluation.protocols import Evaluation, Rules
from torchmetrics_lite.detection.evaluation.scene import Objects, Scene
from torchmetrics_lite.detection.ops.boxes import FORMATS, box_convert
from torchmetrics_lite.kernels.boxes.order import places_in_runs

NEAR_ZERO = 0.1
_GAIN = 3  # the least factor by which mending a mistake raises the figure
_FIRST_RECALL = 0.01  # COCO also samples precision at a recall of 0, so AP can exceed the recall by this
_TRIAL_IMAGES = 200  # each mistake is tried on about so many, and only the best on all
_TRIAL_OBJECTS = 300  # a first look takes at most about so many true objects of each
_LAYOUTS = {"xyxy": "corners (xyxy)", "xywh": "a corner and a size (xywh)", "cxcywh": "a centre and a size (cxcywh)"}
_WHOSE = {"found": "the detections' boxes", "true": "the true boxes"}
_INPUT_SIDES = (320, 416, 512, 640, 1024, 1280)  # of the usual detectors
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


@dataclass(frozen=True)
class Source:
    """What is known of the inputs, beyond the scene."""

    box_format: str
    image_sizes: Sequence[tuple[int, int] | None] | None = None  # height and width, in order of arrival
    class_ids: Sequence[int] | None = None  # of all classes, also those with no true object

    def sizes(self, scene: Scene) -> np.ndarray | None:
        """The width and height [images, 2] of the scene's images, if all are known."""
        if self.image_sizes is None or None in self.image_sizes:
            return None
        return np.array(self.image_sizes, np.float64)[scene.images.cpu().numpy(), ::-1]


class Mistake(NamedTuple):
    cause: str
    mended: Callable[[Scene], Scene | None]  # None if it cannot be this
    exact: bool = True  # False if the mended scene is fitted to the truth
    least: float = NEAR_ZERO  # the figure that mending must reach
    flatters: bool = False  # whether it makes boxes larger, which makes any two overlap more


class _Trial(NamedTuple):
    by_class: Tensor  # AP
    hits: int  # at the lowest threshold
    ceiling: float  # the figure of a perfect detector, which the limit on detections may keep below 1

    @property
    def figure(self) -> float:
        return float(self.by_class.nanmean())


def likely_mistake(scene: Scene, rules: Rules, source: Source) -> str | None:
    """A sentence that names the mistake, with the mAP that mending it gives; None if none explains the figure."""
    rules = replace(rules, areas=rules.areas[:1])
    stride = max(len(scene.images) // _TRIAL_IMAGES, 1)
    sample = scene.keeping(scene.found.image % stride == 0, scene.true.image % stride == 0)
    if not len(sample.scores) or not len(sample.crowd):
        return None
    before, best, best_merit = _tried(sample, rules), None, 0.0
    if before.ceiling < max(NEAR_ZERO, _GAIN * before.figure) or not _beyond_luck(before.hits, len(sample.scores)):
        return None
    for mistake in _mistakes(sample, source):
        mended = mistake.mended(sample)
        if mended is None or not _beyond_luck(before.hits, _most_hits(mended, rules)):
            continue
        after = _tried(mended, rules)
        merit = after.figure * (1 if mistake.exact and not mistake.flatters else 0.5)
        if after.figure >= mistake.least and _explains(before, after) and merit > best_merit:
            best, best_merit = mistake, merit
    if best is None or (mended := best.mended(scene)) is None:
        return None
    figure = _tried(mended, rules).figure
    return f"{best.cause}. With that mended it would be {f'{figure:.3f}' if best.exact else f'about {figure:.2f}'}."


def _tried(scene: Scene, rules: Rules) -> _Trial:
    evaluation = Evaluation(scene, rules)
    by_class = evaluation.average_precision()[..., 0].mean(0)
    defined, hits = evaluation.positives[0] > 0, int(evaluation.curves.lengths[0, 0].sum())
    return _Trial(by_class[defined], hits, float(evaluation.greatest_recall()[defined].mean()) + _FIRST_RECALL)


def _most_hits(scene: Scene, rules: Rules) -> int:
    """About how many true objects are overlapped enough. That rules most mistakes out, with no matching."""
    stride = math.ceil(len(scene.crowd) / len(scene.true.image.unique_consecutive()) / _TRIAL_OBJECTS)
    scene = scene.keeping(slice(None), slice(None, None, stride))
    order = scene.by_group
    if len(order) > rules.limit:
        order = scene.turns[places_in_runs(scene.sides[0].group[scene.turns]) < rules.limit]
    return stride * len(scene.pairs(order, scene.crowd, min(rules.iou_thresholds)).truth.unique_consecutive())


def _beyond_luck(before: int, after: int) -> bool:
    return after - before >= max(5, 3 * math.sqrt(before))


def _explains(before: _Trial, after: _Trial) -> bool:
    """Whether the gain is large, is no luck of a few detections, and is not that of one class."""
    large = after.figure >= _GAIN * before.figure
    gainers = int((after.by_class > before.by_class + 0.02).sum())
    return large and _beyond_luck(before.hits, after.hits) and gainers >= min(2, len(before.by_class))


def _mistakes(scene: Scene, source: Source) -> Iterator[Mistake]:
    for step, word in ((-1, "high"), (1, "low")):
        yield Mistake(f"the detections' labels are too {word} by one", partial(_shifted, step))
    listed = sorted(source.class_ids or scene.classes[scene.true.label].unique().tolist())
    for ids in [listed, _COCO_IDS] if set(listed) < set(_COCO_IDS) else [listed]:
        for first in (0, 1) if ids[-1] - ids[0] >= len(ids) else ():
            cause = f"the detections' labels count the classes from {first}, where the true ids have gaps"
            yield Mistake(cause, partial(_looked_up, ids, first))
    if listed[-1] <= len(_COCO_IDS) and listed[0] >= 0:
        for first in (0, 1):
            cause = f"the detections' labels are COCO's ids, where the true ones count its classes from {first}"
            yield Mistake(cause, partial(_counted, first))
    if scene.of_boxes:
        yield from _box_mistakes(scene, source)


def _box_mistakes(scene: Scene, source: Source) -> Iterator[Mistake]:
    sizes = source.sizes(scene)
    # Boxes may have been misread before they came, and then mostly as COCO's files have them.
    misreadings = [
        (taken, actual) for taken in dict.fromkeys([source.box_format, "xywh"]) for actual in FORMATS if actual != taken
    ]
    fractions = [side for side in _WHOSE if _are_fractions(getattr(scene, side))]
    if len(fractions) == 1:  # then nothing else can help, unless this is mended with it
        (side,) = fractions
        for taken, actual in [("xyxy", "xyxy"), *misreadings]:
            cause = f"{_WHOSE[side]} run from 0 to 1 while the others are in pixels"
            cause += f", and they are {_LAYOUTS[actual]}, not {taken}" * (actual != taken)
            yield Mistake(cause, partial(_in_pixels, side, taken, actual, sizes), sizes is not None)
        return
    for side, whose in _WHOSE.items():
        for taken, actual in misreadings:
            cause = f"{whose} are {_LAYOUTS[actual]}, but were read as {taken}"
            yield Mistake(cause, partial(_reread, side, taken, actual), flatters=taken == "xyxy")
    yield Mistake(
        f"{_WHOSE['found']} have y before x", partial(_changed, "found", lambda boxes: boxes[:, [1, 0, 3, 2]])
    )
    cause = f"{_WHOSE['found']} are at another scale than the true ones, as if they were of a resized image"
    yield Mistake(cause, partial(_rescaled, "found", sizes, False), least=2 * NEAR_ZERO, exact=False)
    if sizes is None:
        return
    for side_length in _INPUT_SIDES:
        cause = f"{_WHOSE['found']} are those of the image in a padded square of {side_length} pixels (a letterbox)"
        yield Mistake(cause, partial(_out_of_letterbox, side_length, sizes))


def _are_fractions(objects: Objects) -> bool:
    return bool((objects.geometry.abs().amax(1) <= 2).double().mean() > 0.95)


def _shifted(step: int, scene: Scene) -> Scene:
    return scene.relabelled(scene.classes[scene.found.label] + step)


def _looked_up(ids: list[int], first: int, scene: Scene) -> Scene | None:
    places = scene.classes[scene.found.label] - first
    return scene.relabelled(places.new_tensor(ids)[places]) if places.min() >= 0 and places.max() < len(ids) else None


def _counted(first: int, scene: Scene) -> Scene | None:
    if not set(ids := scene.classes[scene.found.label].tolist()) <= set(_COCO_IDS):
        return None
    return scene.relabelled(scene.classes.new_tensor(np.searchsorted(_COCO_IDS, ids) + first))


def _changed(side: str, change: Callable[[Tensor], Tensor], scene: Scene) -> Scene:
    corners = change((objects := getattr(scene, side)).geometry)
    objects = replace(objects, geometry=corners, area=(corners[:, 2:] - corners[:, :2]).clamp_min(0).prod(1))
    return replace(scene, **{side: objects})


def _reread(side: str, taken: str, actual: str, scene: Scene) -> Scene:
    return _changed(side, lambda boxes: box_convert(box_convert(boxes, "xyxy", taken), actual, "xyxy"), scene)


def _in_pixels(side: str, taken: str, actual: str, sizes: np.ndarray | None, scene: Scene) -> Scene | None:
    scene = _reread(side, taken, actual, scene)
    return _rescaled(side, None, True, scene) if sizes is None else _scaled(side, sizes, scene)


def _rescaled(side: str, sizes: np.ndarray | None, certain: bool, scene: Scene) -> Scene | None:
    scales = fitted_scales(scene, sizes, certain)
    return None if scales is None else _scaled(side, scales if side == "found" else 1 / scales, scene)


def _out_of_letterbox(side_length: int, sizes: np.ndarray, scene: Scene) -> Scene:
    longer = sizes.max(1, keepdims=True)
    padding = torch.from_numpy(np.tile(side_length * (1 - sizes / longer) / 2, 2)).to(scene.scores.device)
    unpadded = _changed("found", lambda boxes: boxes - padding[scene.found.image], scene)
    return _scaled("found", np.tile(longer / side_length, 2), unpadded)


def _scaled(side: str, scales: np.ndarray, scene: Scene) -> Scene:
    """`scales` are [images, 2], of x and y."""
    factors = torch.from_numpy(np.tile(scales, 2)).to(scene.scores.device)
    return _changed(side, lambda boxes: boxes * factors[getattr(scene, side).image], scene)
