"""Every image seen so far, as flat tables ready for matching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torchmetrics_lite.kernels.boxes.order import best_first, regroup

__all__ = ["Boxes", "Scene", "class_names"]


@dataclass(frozen=True)
class Boxes:
    """One row for each box, image after image."""

    corners: Tensor  # [n, 4] float64
    area: Tensor  # width times height as they were given: taken back from the corners, it may round another way
    label: Tensor  # an index into `Scene.classes`
    image: Tensor  # an index into `Scene.images`

    def inclusive(self) -> "Boxes":
        """The boxes with their last row and column of pixels counted in."""
        corners = torch.cat([self.corners[:, :2], self.corners[:, 2:] + 1], dim=1)
        return replace(self, corners=corners, area=(corners[:, 2:] - corners[:, :2]).prod(1))


@dataclass(frozen=True)
class Scene:
    """Detections and true boxes. Images are in the order that breaks ties between scores, each of them once."""

    found: Boxes
    scores: Tensor
    true: Boxes
    true_size: Tensor  # what area ranges go by: the `area` of the target, which COCO takes from the mask
    crowd: Tensor
    difficult: Tensor
    classes: Tensor  # the class ids on either side, rising
    images: Tensor  # the place of each image in the order of arrival

    def pooled(self) -> "Scene":
        """The scene with all classes as one."""
        found, true = (replace(boxes, label=torch.zeros_like(boxes.label)) for boxes in (self.found, self.true))
        return replace(self, found=found, true=true, classes=torch.zeros_like(self.classes[:1]))

    @cached_property
    def ranking(self) -> Tensor:
        """The detections by class, and then best first."""
        return regroup(best_first(self.scores), self.found.label, len(self.classes))

    @cached_property
    def turns(self) -> Tensor:
        """The detections by image, then by class, and then best first: the order in which they choose."""
        return regroup(self.ranking, self.found.image, len(self.images))

    @property
    def by_group(self) -> Tensor:
        """As `turns`, for detections with no scores."""
        return self.sides[0][2].argsort(stable=True)

    @cached_property
    def sides(self) -> tuple[tuple[Tensor, Tensor, Tensor], ...]:
        """Detections and true boxes as the matching kernel takes them, with a group for each image and class."""
        return tuple(
            (boxes.corners, boxes.area, boxes.label.add(boxes.image, alpha=len(self.classes)))
            for boxes in (self.found, self.true)
        )


def class_names(classes: Tensor, labels: Mapping[int, str] | Sequence[str] | None) -> list[str]:
    """The name of each class id, from a mapping or a list indexed by id. An id without one is its own name."""
    names = labels if isinstance(labels, Mapping) else dict(enumerate([] if labels is None else labels))
    return [str(names.get(label, label)) for label in classes.tolist()]
