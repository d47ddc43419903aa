"""What mAP accumulates for LVIS, whose images are each annotated for only some of the classes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from torchmetrics_lite.core.fields import Field, Rows
from torchmetrics_lite.core.statistic import options_of
from torchmetrics_lite.detection.evaluation.federation import FREQUENCIES, LIST_KEYS, Federation
from torchmetrics_lite.detection.evaluation.scene import Scene
from torchmetrics_lite.detection.inputs.batches import BatchSide, Columns, accelerator_of
from torchmetrics_lite.detection.statistic import StoredBoxes
from torchmetrics_lite.detection.stored_overlaps import StoredOverlaps
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.parts import Parts

_BAD_FREQUENCY = 'a frequency must be "r", "c" or "f", or for those 0, 1 or 2'


class FederatedBoxes(StoredBoxes):
    """Also each image's two lists of classes, their lengths, and each true object's frequency, or -1 if unknown."""

    _twin: ClassVar[Any] = None

    def fields(self) -> dict[str, Field]:
        lists = {key: Rows((), torch.int64) for key in LIST_KEYS}
        return {**super().fields(), **lists, "lengths": Rows((2,), torch.int64), "frequency": Rows((), torch.float64)}

    def check_saved(self, saved: Parts) -> None:
        super().check_saved(saved)
        lengths = saved["lengths"]
        if len(lengths) != len(saved["images"]) or lengths.sum(0).tolist() != [len(saved[key]) for key in LIST_KEYS]:
            raise ValueError("the saved state is damaged: its lists of classes are not those of its images.")

    def _refuse_lists(self, target: Any) -> None:
        pass

    def _joined(self, preds: Any, target: Any) -> Columns:
        columns = super()._joined(preds, target)
        side = BatchSide("target", [_in_numbers(image) for image in target], self.box_format, boxed=False)
        own, lengths = {}, []
        for key in LIST_KEYS:
            if lacking := [index for index, image in enumerate(target) if image.get(key) is None]:
                raise ValueError(
                    f"{side.where(lacking[0])} has no \"{key}\", which LVIS's protocol needs. Give the image's list of "
                    "labels from LVIS's file, as `load_coco` does, even if it is empty."
                )
            side.leading = key
            own[key] = side.join(key, torch.int64)
            lengths.append(side.counts)
        own["lengths"] = torch.tensor([*zip(*lengths, strict=True)], dtype=torch.int64, device="cpu").view(-1, 2)
        side.leading = "labels"
        if (labels := side.join("labels", torch.int64)) is not None:
            own["frequency"] = side.or_else("frequency", torch.full_like(labels, -1, dtype=torch.float32))
        columns |= {name: column for name, column in own.items() if column is not None}
        device = accelerator_of([*columns.values()])
        return {name: send(column, device) for name, column in columns.items()} if device else columns

    def _checks(self, columns: Columns) -> Iterator[tuple[str, str, Tensor]]:
        yield from super()._checks(columns)
        if (frequency := columns.get("frequency")) is not None:
            yield "frequency", _BAD_FREQUENCY, _are_bad(frequency)

    def _plainly_good(self, columns: Columns) -> bool:
        return super()._plainly_good(columns) and not ("frequency" in columns and _are_bad(columns["frequency"]).any())

    @property
    def _sides(self) -> dict[str, tuple[str, ...]]:
        sides = super()._sides
        return {**sides, "target": (*sides["target"], "frequency")}

    def _with_overlap(self, scene: Scene, columns: Columns, iou_type: str) -> Scene:
        arrived = len(columns["images"])
        places = scene.images.new_full((arrived,), -1)  # a repeated image has none
        places[scene.images] = torch.arange(len(scene.images), device=places.device)
        absent, incomplete = (
            torch.stack([places.repeat_interleave(lengths.contiguous()), columns[key]])
            for key, lengths in zip(LIST_KEYS, columns["lengths"].unbind(1), strict=True)
        )
        federation = Federation(absent, incomplete, _of_classes(scene, columns["frequency"].long()))
        return replace(super()._with_overlap(scene, columns, iou_type), federation=federation)


class FederatedOverlaps(FederatedBoxes, StoredOverlaps):
    """The same, of masks."""


def federated(statistic: StoredBoxes) -> StoredBoxes:
    """The statistic that also keeps what LVIS's protocol needs."""
    return (FederatedOverlaps if isinstance(statistic, StoredOverlaps) else FederatedBoxes)(**options_of(statistic))


def _in_numbers(image: Mapping[str, Any]) -> dict[str, Any]:
    """A target with lists for sets, and numbers for the letters of frequencies. Any other letter is a bad number."""
    plain = {**image, **{key: [*image[key]] for key in LIST_KEYS if isinstance(image.get(key), set | frozenset)}}
    if not isinstance(given := image.get("frequency"), Tensor | None):
        codes = {letter: code for code, letter in enumerate(FREQUENCIES)}
        values = given if hasattr(given, "__iter__") else [given]
        plain["frequency"] = [codes.get(one, torch.nan) if isinstance(one, str) else one for one in values]
    return plain


def _are_bad(frequency: Tensor) -> Tensor:
    return frequency != frequency.round().clamp(-1, len(FREQUENCIES) - 1)


def _of_classes(scene: Scene, frequency: Tensor) -> Tensor:
    """The frequency [classes], from that of each true object."""
    of_classes = torch.full_like(scene.classes, -1).scatter_reduce_(0, scene.true.label, frequency, "amax")
    if len(odd := scene.true.label[(frequency >= 0) & (frequency != of_classes[scene.true.label])]):
        raise ValueError(f'the objects of the class {int(scene.classes[odd[0]])} differ in "frequency". Give them one.')
    return of_classes
