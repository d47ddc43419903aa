"""Joining a batch, given as a dict for each image, into columns. Only shapes are read, so a device is never awaited."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.ops.boxes import check_format
from torchmetrics_lite.tensors.devices import on_host, send, wide
from torchmetrics_lite.tensors.inputs import as_tensor

Columns = dict[str, Tensor]

# A target's optional columns. Each is stored only for the images that have it.
OPTIONAL = {"area": torch.float64, "iscrowd": torch.bool, "difficult": torch.bool}
# What the table of images holds: the rows on each side, the id, and whether the id and each optional column came.
IMAGE_COLUMNS = ("preds", "target", "id", "has_id", *OPTIONAL)

_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d+(\.0*)?\s*", re.ASCII)


def join_batch(
    preds: Any,
    target: Any,
    box_format: str,
    scored: bool,
    boxed: bool = True,
    more: Callable[["BatchSide", "BatchSide"], Columns] | None = None,
) -> Columns:
    """New tensors on one device: the table of "images", and those columns of either side that have rows.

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
    keys, nowhere = set().union(*target), [False] * len(target)
    present = [
        [image.get(key) is not None for image in target] if key in keys else nowhere for key in ("image_id", *OPTIONAL)
    ]
    for (key, dtype), has in zip(OPTIONAL.items(), present[1:], strict=True):
        columns[key] = true.join(key, dtype, has) if any(has) else None
    ids = [_image_id(index, target[index]["image_id"]) if has else 0 for index, has in enumerate(present[0])]
    awaited: list[Any] = [value for value in ids if type(value) is not int]
    known = [0 if isinstance(value, Tensor) else value for value in ids] if awaited else ids
    table = np.array([found.counts, true.counts, known, *present], dtype=np.int64).T.copy()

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
            raise ValueError(f'{self.where(index)} has no "{key}"; its keys are {[*self.images[index]]}.')
        return value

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
        column = self._join_uniform(key)
        if column is None or _unfit(column, dtype):
            column = self._join_carefully(key, dtype, present)
        if column is None:
            return None
        if column.requires_grad:
            column = column.detach()
        if column.dtype == dtype or (column.dtype, dtype) == (torch.float32, torch.float64):
            return column  # float32 is widened exactly when it is read, and takes half the room until then
        return column.to(wide(column.device) if dtype == torch.float64 else dtype)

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
        if key == "boxes":
            return column if column.shape[1:] == (4,) and sizes == [4 * count for count in self.counts] else None
        return column if column.ndim == 1 and sizes == self.counts else None

    def _join_carefully(self, key: str, dtype: torch.dtype, present: list[bool] | None) -> Tensor | None:
        """The column from whatever each image has, or an error that names the image."""
        if key == self.leading:
            self.counts = []
        filled, row = [], (4,) if key == "boxes" else ()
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
                filled.append(tensor.to(wide(tensor.device) if dtype == torch.float64 else dtype))
        device = accelerator_of(filled)
        return torch.cat([send(tensor, device) for tensor in filled] if device else filled) if filled else None

    def where(self, index: int) -> str:
        """An image, as a message names it."""
        image_id = self.images[index].get("image_id")
        if isinstance(image_id, Tensor):
            image_id = image_id.squeeze().tolist() if on_host(image_id) else None
        named = "" if image_id is None else f" (image_id {image_id!r})"
        return f"image {index} of the batch, `{self.name}[{index}]`{named}"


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


def _image_id(index: int, value: Any) -> int | Tensor:
    """An int64 for the id: a digest for text, and a tensor where reading it would be a wait."""
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_floating_point():
        return int(value) if on_host(value) else value.reshape(()).long()
    epsilon = None
    if isinstance(value, Tensor | np.ndarray | list) and len(values := as_tensor(value, "image_id").flatten()) == 1:
        value, epsilon = values.item(), torch.finfo(values.dtype).eps if values.is_floating_point() else None
    try:
        key = canonical_id(value, epsilon)
    except ValueError as error:
        raise ValueError(f'the "image_id" of `target[{index}]`, {value!r:.60}, {error}.') from None
    if isinstance(key, int) and -(2**63) <= key < 2**63:
        return key
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=8).digest(), "big", signed=True)


def canonical_id(value: Any, epsilon: float | None = None) -> int | str:
    """2299, 2299.0 and "2299" are one id. Other text is an id of its own. A ValueError says what else is wrong.

    `epsilon` is that of the type that a float was read from, if it was not its own.
    """
    if type(value) is int:
        return value
    if isinstance(value, str):
        return int(Decimal(value)) if _WHOLE_NUMBER.fullmatch(value) else value
    if isinstance(value, np.integer):
        return int(value)
    if not isinstance(value, float | np.floating) or not float(value).is_integer():
        raise ValueError("must be a whole number or text")
    if abs(float(value)) >= 2 / float(epsilon or np.finfo(type(value)).eps):  # its neighbour may have rounded to it
        raise ValueError("is too large for a float to hold exactly; write it as an integer")
    return int(value)
