"""Every image seen so far, as flat tables ready for matching."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.federation import Federation
from torchmetrics_lite.kernels.boxes.box_tree import close_boxes
from torchmetrics_lite.kernels.boxes.candidates import Pairs, Side
from torchmetrics_lite.kernels.boxes.order import best_by_group, regroup
from torchmetrics_lite.kernels.boxes.tables import number_classes

Labels = Mapping[int, str] | Sequence[str] | None  # the name of each class id

_FRACTION_SPAN = 2  # fractions run from -0.5 to 1.5, since a box may reach beyond its image


@dataclass(frozen=True)
class Objects:
    """One row for each box, mask or set of keypoints, image after image."""

    geometry: Tensor  # as in `Side`: float64 corners [n, 4], or slots [n] in a table of overlaps
    area: Tensor  # for a box, width times height as they were given: taken from the corners, it may round another way
    size: Tensor  # what area ranges go by: for a target its "area", which COCO takes from the mask
    label: Tensor  # an index into `Scene.classes`
    image: Tensor  # an index into `Scene.images`

    def __getitem__(self, rows: Tensor | slice) -> "Objects":
        return Objects(*(column[rows] for column in vars(self).values()))

    def inclusive(self) -> "Objects":
        """Boxes with their last row and column of pixels counted in."""
        corners = torch.cat([self.geometry[:, :2], self.geometry[:, 2:] + 1], dim=1)
        return replace(self, geometry=corners, area=(corners[:, 2:] - corners[:, :2]).prod(1))


@dataclass(frozen=True)
class Scene:
    """Detections and true objects. Images are in the order that breaks ties between scores, each of them once."""

    found: Objects
    scores: Tensor
    true: Objects
    crowd: Tensor
    difficult: Tensor
    classes: Tensor  # the class ids on either side, rising
    images: Tensor  # the place of each image in the order of arrival
    # Takes an order of detections, `sides`, the crowds and the least overlap. It is all that tells the kinds apart.
    overlap: Callable[[Tensor, Side, Side, Tensor, float], Pairs] = close_boxes
    unlabelled: Tensor | None = None  # the true objects with no keypoint to find, which count neither way
    federation: Federation | None = None  # for LVIS's protocol

    @property
    def of_boxes(self) -> bool:
        return self.overlap is close_boxes

    @cached_property
    def in_fractions(self) -> bool:
        """Whether the true boxes are fractions of the image. Whole numbers alone are taken to be pixels."""
        if not self.of_boxes or not len(self.crowd) or not _near_unit_square(self.true.geometry):
            return False
        sides = (self.true.geometry, self.found.geometry)
        return any(not corners.allclose(corners.round()) and _near_unit_square(corners) for corners in sides)

    @cached_property
    def has_sizes(self) -> bool:
        """Whether the objects' sizes are in pixels. Boxes in fractions have those only from an "area" on both sides."""
        return not self.in_fractions or all((side.size > _FRACTION_SPAN**2).any() for side in (self.found, self.true))

    def pairs(self, order: Tensor, crowd: Tensor, least: float) -> Pairs:
        """Each pair of one image and class that overlaps by `least` or more. `order` is `turns`, or a part of that."""
        return self.overlap(order, *self.sides, crowd, least)

    def keeping(self, found: Tensor | slice, true: Tensor | slice = slice(None)) -> "Scene":
        """The scene with only these detections and true objects."""
        return replace(
            self,
            found=self.found[found],
            scores=self.scores[found],
            true=self.true[true],
            crowd=self.crowd[true],
            difficult=self.difficult[true],
            unlabelled=None if self.unlabelled is None else self.unlabelled[true],
        )

    def relabelled(self, ids: Tensor) -> "Scene":
        """The scene with these class ids [detections] in place of the detections' own."""
        classes, found, true = number_classes(ids, self.classes[self.true.label])
        return replace(
            self, found=replace(self.found, label=found), true=replace(self.true, label=true), classes=classes
        )

    def pooled(self) -> "Scene":
        """The scene with all classes as one."""
        found, true = (replace(side, label=torch.zeros_like(side.label)) for side in (self.found, self.true))
        return replace(self, found=found, true=true, classes=torch.zeros_like(self.classes[:1]))

    @cached_property
    def _ranked(self) -> tuple[Tensor, Tensor]:
        return best_by_group(self.scores, self.found.label, len(self.classes))

    @property
    def ranking(self) -> Tensor:
        """The detections by class, and then best first."""
        return self._ranked[0]

    @property
    def class_starts(self) -> Tensor:
        """Where each class starts in `ranking`, and where the last one ends."""
        return self._ranked[1]

    @cached_property
    def turns(self) -> Tensor:
        """The detections by image, then by class, and then best first: the order in which they choose."""
        return regroup(self.ranking, self.found.image, len(self.images))

    @property
    def by_group(self) -> Tensor:
        """As `turns`, for detections with no scores."""
        return self.sides[0].group.argsort(stable=True)

    @cached_property
    def sides(self) -> tuple[Side, Side]:
        """Detections and true objects as the kernels take them, with a group for each image and class."""
        found, true = (
            Side(objects.geometry, objects.area, objects.label.add(objects.image, alpha=len(self.classes)))
            for objects in (self.found, self.true)
        )
        return found, true


def _near_unit_square(corners: Tensor) -> bool:
    return bool((corners - 0.5).abs().max() <= _FRACTION_SPAN / 2)


def class_names(classes: Tensor, labels: Labels) -> list[str]:
    """The name of each class id, from a mapping, a list indexed by id, or else a list of just these classes' names.

    An id that a mapping lacks is its own name.
    """
    ids = classes.tolist()
    if labels is None or isinstance(labels, Mapping):
        return [str((labels or {}).get(label, label)) for label in ids]
    if all(0 <= label < len(labels) for label in ids):
        return [str(labels[label]) for label in ids]
    if len(labels) != len(ids):
        raise ValueError(
            f"`labels` has {len(labels)} names, which cannot be those of {len(ids)} classes with ids from {ids[0]} to "
            f"{ids[-1]}. Give a dict from class id to name."
        )
    return [*map(str, labels)]
