"""When mAP is near zero: trying the usual mistakes in the inputs, to find the one that explains it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.boxes import FORMATS, box_convert
from torchmetrics_lite.detection.protocols import Evaluation, Rules
from torchmetrics_lite.detection.scales import fitted_scales
from torchmetrics_lite.detection.scene import Objects, Scene

__all__ = ["NEAR_ZERO", "Source", "likely_mistake"]

NEAR_ZERO = 0.1
_TRIAL_IMAGES = 200  # each mistake is tried on about so many, and only the best on all
_LAYOUTS = {"xyxy": "corners (xyxy)", "xywh": "a corner and a size (xywh)", "cxcywh": "a centre and a size (cxcywh)"}
_FOUND, _TRUE = ("found",), ("true",)
_WHOSE = {_FOUND: "the detections' boxes", _TRUE: "the true boxes", _FOUND + _TRUE: "the boxes of both sides"}


@dataclass(frozen=True)
class Source:
    """What is known of the inputs, beyond the scene."""

    box_format: str
    image_sizes: Sequence[tuple[int, int] | None] | None = None  # height and width, in order of arrival
    class_ids: Sequence[int] | None = None  # of all classes, also those with no true object


class Mistake(NamedTuple):
    cause: str
    mended: Callable[[Scene], Scene | None]  # None if it cannot be this
    exact: bool = True  # False if the mended scene was fitted to the truth


class _Trial(NamedTuple):
    by_class: Tensor  # AP
    hits: int  # at the lowest threshold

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
    for mistake in _mistakes(sample, source):
        if (mended := mistake.mended(sample)) is not None and _explains(before, after := _tried(mended, rules)):
            merit = after.figure * (1 if mistake.exact else 0.7)  # a fit is the last resort
            best, best_merit = (mistake, merit) if merit > best_merit else (best, best_merit)
    if best is None or (mended := best.mended(scene)) is None:
        return None
    figure = _tried(mended, rules).figure
    return f"{best.cause}. With that mended it would be {f'{figure:.3f}' if best.exact else f'about {figure:.2f}'}."


def _tried(scene: Scene, rules: Rules) -> _Trial:
    evaluation = Evaluation(scene, rules)
    by_class = evaluation.average_precision()[..., 0].mean(0)
    return _Trial(by_class[evaluation.positives[0] > 0], int(evaluation.curves.lengths[0, 0].sum()))


def _explains(before: _Trial, after: _Trial) -> bool:
    """Whether the gain is large, is no luck of a few detections, and is not that of one class."""
    large = after.figure >= max(3 * before.figure, before.figure + 0.05)
    beyond_luck = after.hits - before.hits >= max(5, 3 * math.sqrt(before.hits))
    gainers = int((after.by_class > before.by_class + 0.02).sum())
    return large and beyond_luck and gainers >= min(2, len(before.by_class))


def _mistakes(scene: Scene, source: Source) -> Iterator[Mistake]:
    for step, word in ((-1, "high"), (1, "low")):
        yield Mistake(f"the detections' labels are too {word} by one", partial(_shifted, step))
    ids = scene.classes[scene.true.label].unique() if source.class_ids is None else sorted(source.class_ids)
    for first in (0, 1) if int(ids[-1]) - int(ids[0]) >= len(ids) else ():
        cause = f"the detections' labels count the classes from {first}, where the true ids have gaps"
        yield Mistake(cause, partial(_looked_up, torch.as_tensor(ids, device=scene.classes.device), first))
    if scene.of_boxes:
        yield from _box_mistakes(scene, source)


def _box_mistakes(scene: Scene, source: Source) -> Iterator[Mistake]:
    stated = source.box_format
    small = tuple(side for side in _FOUND + _TRUE if _are_fractions(getattr(scene, side)))
    if len(small) == 1:  # then nothing else can help, unless this is mended with it
        known = source.image_sizes is not None and all(size is not None for size in source.image_sizes)
        for actual in FORMATS:
            cause = f"{_WHOSE[small]} run from 0 to 1 while the others are in pixels"
            cause += f", and they are {_LAYOUTS[actual]}, not {stated}" * (actual != stated)
            yield Mistake(cause, partial(_in_pixels, small, stated, actual, source if known else None), known)
        return
    for sides, whose in _WHOSE.items():
        for actual in FORMATS:
            if actual != stated:
                cause = f"{whose} are {_LAYOUTS[actual]}, but are read as {stated}"
                yield Mistake(cause, partial(_reread, sides, stated, actual))
    yield Mistake(
        "the detections' boxes have y before x", partial(_changed, _FOUND, lambda boxes: boxes[:, [1, 0, 3, 2]])
    )
    cause = "the detections' boxes are at another scale than the true ones, as if they were of a resized image"
    yield Mistake(cause, partial(_rescaled, _FOUND), exact=False)


def _are_fractions(objects: Objects) -> bool:
    return bool((objects.geometry.abs().amax(1) <= 2).double().mean() > 0.95)


def _shifted(step: int, scene: Scene) -> Scene:
    return scene.relabelled(scene.classes[scene.found.label] + step)


def _looked_up(ids: Tensor, first: int, scene: Scene) -> Scene | None:
    places = scene.classes[scene.found.label] - first
    return scene.relabelled(ids[places]) if places.min() >= 0 and places.max() < len(ids) else None


def _changed(sides: tuple[str, ...], change: Callable[[Tensor], Tensor], scene: Scene) -> Scene:
    for side in sides:
        corners = change((objects := getattr(scene, side)).geometry)
        area = (corners[:, 2:] - corners[:, :2]).clamp_min(0).prod(1)
        scene = replace(scene, **{side: replace(objects, geometry=corners, area=area)})  # type: ignore[arg-type]
    return scene


def _reread(sides: tuple[str, ...], stated: str, actual: str, scene: Scene) -> Scene:
    return _changed(sides, lambda boxes: box_convert(box_convert(boxes, "xyxy", stated), actual, "xyxy"), scene)


def _in_pixels(sides: tuple[str, ...], stated: str, actual: str, source: Source | None, scene: Scene) -> Scene | None:
    scene = _reread(sides, stated, actual, scene)
    if source is None:
        return _rescaled(sides, scene)
    scales = torch.from_numpy(np.array(source.image_sizes, np.float64)).flip(1).to(scene.images.device)
    return _scaled(sides, scales[scene.images], scene)


def _rescaled(sides: tuple[str, ...], scene: Scene) -> Scene | None:
    if (scales := fitted_scales(scene)) is None:
        return None
    return _scaled(sides, scales if sides == _FOUND else 1 / scales, scene)


def _scaled(sides: tuple[str, ...], scales: Tensor, scene: Scene) -> Scene:
    """`scales` are [images, 2], of x and y."""
    (side,) = sides
    return _changed(sides, lambda boxes: boxes * scales[getattr(scene, side).image].repeat(1, 2), scene)
