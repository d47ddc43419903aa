"""Joining a batch, given as a dict for each image, into columns. Only shapes are read, so a device is never awaited."""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.inputs.image_ids import key_of, packed_names, read_id
from torchmetrics_lite.detection.ops.boxes import check_format
from torchmetrics_lite.kernels.dispatch import loops
from torchmetrics_lite.tensors.devices import on_host, send, wide
from torchmetrics_lite.tensors.inputs import as_tensor

Columns = dict[str, Tensor]


class OptionalColumn(NamedTuple):
    """A column that is stored only for the images that have it."""

    side: str
    key: str  # in an image's dict
    dtype: torch.dtype
    row: tuple[int, ...] = ()
    derived: bool = False  # whether a reader derives it from the boxes, so that it is void once those are filtered


OPTIONAL = {
    "area": OptionalColumn("target", "area", torch.float64),
    "iscrowd": OptionalColumn("target", "iscrowd", torch.bool),
    "difficult": OptionalColumn("target", "difficult", torch.bool),
    "found_area": OptionalColumn("preds", "area", torch.float64, derived=True),
    "xywh": OptionalColumn("preds", "xywh", torch.float64, (4,), derived=True),
    "true_xywh": OptionalColumn("target", "xywh", torch.float64, (4,), derived=True),
}
# What the table of images holds: the rows on each side, the id's key, and whether the id and each optional column came.
IMAGE_COLUMNS = ("preds", "target", "id", "has_id", *OPTIONAL)

_ROWS = {"boxes": (4,), "xywh": (4,)}
_IOU_TYPES = {"masks": "segm", "keypoints": "keypoints"}


class Kind(IntEnum):
    """What a column holds, which tells kernels/boxes/batches.cpp its type and its good values."""

    CORNERS, SIZED_BOXES, WRITTEN, LABEL, SCORE, AREA, FLAG = range(7)


def join_good_batch(preds: Any, target: Any, box_format: str, scored: bool, num_classes: int | None) -> Any:
    """`join_batch` by a loop, for plain tensors on the CPU with no bad value. For any others, NotImplemented."""
    return loops.join_images(preds, target, _wanted(box_format, scored), num_classes)


@cache
def _wanted(box_format: str, scored: bool) -> tuple[tuple[str, bool, str, Kind, bool], ...]:
    """For each column: its name, whether it is the target's, its key, its kind, and whether it is optional."""
    boxes = Kind.CORNERS if box_format == "xyxy" else Kind.SIZED_BOXES
    kinds = {"area": Kind.AREA, "xywh": Kind.WRITTEN, "iscrowd": Kind.FLAG, "difficult": Kind.FLAG}
    return (
        ("boxes", False, "boxes", boxes, False),
        ("labels", False, "labels", Kind.LABEL, False),
        *[("scores", False, "scores", Kind.SCORE, False)] * scored,
        ("true_boxes", True, "boxes", boxes, False),
        ("true_labels", True, "labels", Kind.LABEL, False),
        *((name, column.side == "target", column.key, kinds[column.key], True) for name, column in OPTIONAL.items()),
    )


def join_batch(
    preds: Any,
    target: Any,
    box_format: str,
    scored: bool,
    boxed: bool = True,
    more: Callable[["BatchSide", "BatchSide"], Columns] | None = None,
) -> Columns:
    """New tensors on one device: the table of "images", their "names", and those columns of either side that have rows.

    `more` gives further columns from the two sides. Unless they are `boxed`, the labels show the number of objects.
    """
    found, true = BatchSide("preds", preds, box_format, boxed), BatchSide("target", target, box_format, boxed)
    if len(preds) != len(target):
        raise ValueError(f"`preds` has {len(preds)} images and `target` {len(target)}. Give an empty one where none.")
    columns = {
        "boxes": found.join("boxes", torch.float64) if boxed else None,
        "labels": found.join("labels", torch.int64),
        "scores": found.join("scores", torch.float64) if scored else None,
        "true_boxes": true.join("boxes", torch.float64) if boxed else None,
        "true_labels": true.join("labels", torch.int64),
    }
    if more is not None:
        columns |= {name: column for name, column in more(found, true).items() if column.numel()}
    sides = {side.name: (side, set().union(*side.images)) for side in (found, true)}
    present = []
    for name, optional in OPTIONAL.items():
        side, keys = sides[optional.side]
        present.append(side.having(optional) if optional.key in keys else [False] * len(target))
        columns[name] = side.join(optional.key, optional.dtype, present[-1]) if any(present[-1]) else None
    given = [image.get("image_id") for image in target]
    ids = [0 if value is None else read_id(index, value) for index, value in enumerate(given)]
    awaited: list[Any] = [value for value in ids if isinstance(value, Tensor)]
    known = [0 if isinstance(value, Tensor) else key_of(value) for value in ids]
    if names := [
        value for value, key in zip(ids, known, strict=True) if not isinstance(value, Tensor) and value != key
    ]:
        columns["names"] = packed_names(names)
    has_id = [value is not None for value in given]
    table = np.array([found.counts, true.counts, known, has_id, *present], dtype=np.int64).T.copy()

    joined = {name: column for name, column in columns.items() if column is not None}
    joined["images"] = torch.as_tensor(table, device="cpu")
    if (device := accelerator_of([*joined.values(), *awaited])) is not None:
        joined = {name: send(column, device) for name, column in joined.items()}
    if awaited:
        slots = joined["images"][:, IMAGE_COLUMNS.index("id")]
        slots.copy_(torch.stack([v if isinstance(v, Tensor) else slot for v, slot in zip(ids, slots, strict=True)]))
    return joined


class BatchSide:
    """The predictions or the targets of a batch."""

    def __init__(self, name: str, images: Any, box_format: str, boxed: bool) -> None:
        if not isinstance(images, Sequence) or isinstance(images, str):
            raise ValueError(f"`{name}` must be a list with a dict for each image, got {type(images).__name__}.")
        self.name, self.images, self.leading = name, images, "boxes" if boxed else "labels"
        self.counts: list[int] = []  # of the objects in each image, known once the leading column is joined
        for index, image in enumerate(images):
            if type(image) is not dict and not isinstance(image, Mapping):
                raise ValueError(f"`{name}[{index}]` must be a dict, got {type(image).__name__}.")
            if type(boxes := image.get("boxes")) is not Tensor:
                check_format(f'`{name}[{index}]["boxes"]`', boxes, box_format)

    def given(self, index: int, key: str) -> Any:
        if (value := self.images[index].get(key)) is None:
            keys = [*self.images[index]]
            others = [_IOU_TYPES[other] for other in keys if key == "boxes" and other in _IOU_TYPES]
            remedy = f' To compare those, give the metric iou_type="{others[0]}".' if others else ""
            raise ValueError(f'{self.where(index)} has no "{key}"; its keys are {keys}.{remedy}')
        return value

    def having(self, column: OptionalColumn) -> list[bool]:
        """Which images have an optional column."""
        values = [image.get(column.key) for image in self.images]
        if not column.derived:
            return [value is not None for value in values]
        shapes = [(count, *column.row) for count in self.counts]
        return [value is not None and np.shape(value) == shape for value, shape in zip(values, shapes, strict=True)]

    def tensor(self, index: int, key: str) -> Tensor:
        return as_tensor(self.given(index, key), f'{self.name}[{index}]["{key}"]')

    def misfit(self, index: int, key: str, shape: Sequence[int], remedy: str) -> ValueError:
        """The error for a value whose shape does not fit the image's number of objects."""
        return ValueError(
            f'{self.where(index)} has {self.counts[index]} {self.leading}, but its "{key}" has shape {list(shape)}. '
            f"{remedy}"
        )

    def or_else(self, key: str, default: Tensor) -> Tensor:
        """An optional column of numbers, with the `default` [objects] for each image that lacks it."""
        present = [image.get(key) is not None for image in self.images]
        if not any(present) or (given := self.join(key, torch.float64, present)) is None:
            return default
        device = accelerator_of([given, default]) or default.device
        given, default = (send(column, device).to(wide(device)) for column in (given, default))
        if len(given) == len(default):
            return given
        rows = torch.from_numpy(np.flatnonzero(np.repeat(present, self.counts)))
        return default.index_copy(0, send(rows, device), given)

    def join(self, key: str, dtype: torch.dtype, present: list[bool] | None = None) -> Tensor | None:
        """One column over all images, or over those where it is `present`; None if it has no rows."""
        column = self._join_uniform(key) if present is None or all(present) else None
        if column is None or _unfit(column, dtype):
            column = self._join_carefully(key, dtype, present)
        if column is None:
            return None
        if column.requires_grad:
            column = column.detach()
        if column.dtype == dtype or (column.dtype, dtype) == (torch.float32, torch.float64):
            return column  # float32 is widened exactly when it is read, and takes half the room until then
        return _as_stored(column, dtype)

    def _join_uniform(self, key: str) -> Tensor | None:
        """The column, if all images have tensors of the right shape and of one type and device, as they mostly do."""
        try:
            tensors = [image[key] for image in self.images]
            sizes = list(map(Tensor.numel, tensors))
            if len({tensor.dtype for tensor in tensors}) != 1 or not any(sizes):
                return None
            column = as_tensor(torch.cat(tensors), key)
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError):
            return None
        if key == self.leading:
            self.counts = [size // 4 for size in sizes] if key == "boxes" else sizes
        if key in _ROWS:
            return column if column.shape[1:] == (4,) and sizes == [4 * count for count in self.counts] else None
        return column if column.ndim == 1 and sizes == self.counts else None

    def _join_carefully(self, key: str, dtype: torch.dtype, present: list[bool] | None) -> Tensor | None:
        """The column from whatever each image has, or an error that names the image."""
        if key == self.leading:
            self.counts = []
        filled, row = [], _ROWS.get(key, ())
        for index in range(len(self.images)):
            if present is not None and not present[index]:
                continue
            tensor = self.tensor(index, key)
            if key == "boxes" and tensor.numel() and tensor.shape[1:] != row:
                raise ValueError(f'{self.where(index)}: "boxes" must be [boxes, 4], got {list(tensor.shape)}.')
            if key == self.leading:
                self.counts.append(tensor.numel() // math.prod(row))
            if tensor.shape != (self.counts[index], *row) and (self.counts[index] or tensor.numel()):
                remedy = f"Give one value for each {'box' if self.leading == 'boxes' else 'object'}."
                raise self.misfit(index, key, tensor.shape, remedy)
            if tensor.numel():  # an empty tensor is often of the default type and device, which must not matter
                if complaint := _unfit(tensor, dtype):
                    raise ValueError(f'{self.where(index)}: "{key}" {complaint}.')
                filled.append(_as_stored(tensor, dtype))
        device = accelerator_of(filled)
        return torch.cat([send(tensor, device) for tensor in filled] if device else filled) if filled else None

    def where(self, index: int) -> str:
        """An image, as a message names it."""
        image_id = self.images[index].get("image_id")
        if isinstance(image_id, Tensor):
            image_id = image_id.squeeze().tolist() if on_host(image_id) else None
        named = "" if image_id is None else f" (image_id {image_id!r})"
        return f"image {index} of the batch, `{self.name}[{index}]`{named}"


def _as_stored(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Flags stay floats where to look for a NaN would be a wait. `measure` then counts that as a fault."""
    if dtype == torch.bool and values.is_floating_point() and not on_host(values):
        return values.bool().float().masked_fill(values.isnan(), math.nan)
    return values.to(wide(values.device) if dtype == torch.float64 else dtype)


def _unfit(values: Tensor, dtype: torch.dtype) -> str | None:
    """Why floats must not be cast to labels or flags, if there is a reason."""
    if dtype == torch.float64 or not values.is_floating_point():
        return None
    if dtype == torch.int64:
        return f"is {values.dtype}, not integers; use .long()"
    return "holds NaN; give 0 or 1 for each box" if on_host(values) and values.isnan().any() else None


def accelerator_of(tensors: list[Tensor]) -> torch.device | None:
    """The device of the first tensor that is not on the CPU; None if all are."""
    return next((tensor.device for tensor in tensors if not tensor.is_cpu), None)
