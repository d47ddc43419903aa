"""Joining a batch, given as a dict for each image, into columns. Only shapes are read, so a device is never awaited."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.boxes import check_format
from torchmetrics_lite.devices import on_host, send, wide
from torchmetrics_lite.inputs import as_tensor

__all__ = ["IMAGE_COLUMNS", "OPTIONAL", "canonical_id", "join_batch"]

# A target's optional columns. Each is stored only for the images that have it.
OPTIONAL = {"area": torch.float64, "iscrowd": torch.bool, "difficult": torch.bool}
# What the table of images holds: the rows on each side, the id, and whether the id and each optional column came.
IMAGE_COLUMNS = ("preds", "target", "id", "has_id", *OPTIONAL)

_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d+(\.0*)?\s*", re.ASCII)


def join_batch(preds: Any, target: Any, box_format: str, scored: bool) -> dict[str, Tensor]:
    """New tensors on one device: the table of "images", and those columns of either side that have rows."""
    found, true = _Side("preds", preds, box_format), _Side("target", target, box_format)
    if len(preds) != len(target):
        raise ValueError(f"`preds` has {len(preds)} images and `target` {len(target)}. Give an empty one where none.")
    columns = {
        "boxes": found.join("boxes", torch.float64),
        "labels": found.join("labels", torch.int64),
        "scores": found.join("scores", torch.float64) if scored else None,
        "true_boxes": true.join("boxes", torch.float64),
        "true_labels": true.join("labels", torch.int64),
    }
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
    if (device := _accelerator([*joined.values(), *awaited])) is not None:
        joined = {name: send(column, device) for name, column in joined.items()}
    if awaited:
        slots = joined["images"][:, IMAGE_COLUMNS.index("id")]
        slots.copy_(torch.stack([v if isinstance(v, Tensor) else slot for v, slot in zip(ids, slots, strict=True)]))
    return joined


class _Side:
    """The predictions or the targets of a batch."""

    def __init__(self, name: str, images: Any, box_format: str) -> None:
        if not isinstance(images, Sequence) or isinstance(images, str):
            raise ValueError(f"`{name}` must be a list with a dict for each image, got {type(images).__name__}.")
        self.name, self.images = name, images
        self.counts: list[int] = []  # of the boxes in each image, known once those are joined
        for index, image in enumerate(images):
            if type(image) is not dict and not isinstance(image, Mapping):
                raise ValueError(f"`{name}[{index}]` must be a dict, got {type(image).__name__}.")
            if type(boxes := image.get("boxes")) is not Tensor:
                check_format(f'`{name}[{index}]["boxes"]`', boxes, box_format)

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
        if key != "boxes":
            return column if column.ndim == 1 and sizes == self.counts else None
        self.counts = [size // 4 for size in sizes]
        return column if column.shape[1:] == (4,) else None

    def _join_carefully(self, key: str, dtype: torch.dtype, present: list[bool] | None) -> Tensor | None:
        """The column from whatever each image has, or an error that names the image."""
        if key == "boxes":
            self.counts = []
        filled = []
        for index, image in enumerate(self.images):
            if present is not None and not present[index]:
                continue
            if image.get(key) is None:
                raise ValueError(f'{self._where(index)} has no "{key}"; its keys are {[*image]}.')
            tensor = as_tensor(image[key], f'{self.name}[{index}]["{key}"]')
            if key == "boxes":
                if tensor.numel() and tensor.shape[1:] != (4,):
                    raise ValueError(f'{self._where(index)}: "boxes" must be [boxes, 4], got {list(tensor.shape)}.')
                self.counts.append(tensor.numel() // 4)
            elif tensor.shape != (self.counts[index],) and (self.counts[index] or tensor.numel()):
                raise ValueError(
                    f'{self._where(index)} has {self.counts[index]} boxes, but its "{key}" has shape '
                    f"{list(tensor.shape)}. Give one value for each box."
                )
            if tensor.numel():  # an empty tensor is often of the default type and device, which must not matter
                if complaint := _unfit(tensor, dtype):
                    raise ValueError(f'{self._where(index)}: "{key}" {complaint}.')
                filled.append(tensor.to(wide(tensor.device) if dtype == torch.float64 else dtype))
        device = _accelerator(filled)
        return torch.cat([send(tensor, device) for tensor in filled] if device else filled) if filled else None

    def _where(self, index: int) -> str:
        image_id = self.images[index].get("image_id")
        if isinstance(image_id, Tensor):
            image_id = image_id.squeeze().tolist() if on_host(image_id) else None
        return f"image {index} of the batch, `{self.name}[{index}]`" + f" (image_id {image_id!r})" * (
            image_id is not None
        )


def _unfit(values: Tensor, dtype: torch.dtype) -> str | None:
    """Why floats must not be cast to labels or flags, if there is a reason."""
    if dtype == torch.float64 or not values.is_floating_point():
        return None
    if dtype == torch.int64:
        return f"is {values.dtype}, not integers; use .long()"
    return "holds NaN; give 0 or 1 for each box" if on_host(values) and values.isnan().any() else None


def _accelerator(tensors: list[Tensor]) -> torch.device | None:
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
