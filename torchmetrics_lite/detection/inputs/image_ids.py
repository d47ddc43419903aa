"""The ids of images: which are the same, how they are stored, and the order in which their images count."""

import hashlib
import json
import re
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import on_host
from torchmetrics_lite.tensors.inputs import as_tensor

Id = int | str

_WHOLE_NUMBER = re.compile(r"\s*[+-]?\d+(\.0*)?\s*", re.ASCII)


def canonical_id(value: Any, epsilon: float | None = None) -> Id:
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


def read_id(index: int, value: Any) -> Id | Tensor:
    """The id of the target `index`. Text stays as it is written, and a tensor stays one where reading it is a wait."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Tensor) and value.numel() == 1 and not value.is_floating_point():
        return int(value) if on_host(value) else value.reshape(()).long()
    epsilon = None
    if isinstance(value, Tensor | np.ndarray | list) and len(values := as_tensor(value, "image_id").flatten()) == 1:
        value, epsilon = values.item(), torch.finfo(values.dtype).eps if values.is_floating_point() else None
    try:
        return canonical_id(value, epsilon)
    except ValueError as error:
        raise ValueError(f'the "image_id" of `target[{index}]`, {value!r:.60}, {error}.') from None


def key_of(image_id: Id) -> int:
    """The int64 that the table of images has for an id: the number itself, or else a digest."""
    key = canonical_id(image_id)
    if isinstance(key, int) and -(2**63) <= key < 2**63:
        return key
    return int.from_bytes(hashlib.blake2b(ascii(key).encode(), digest_size=8).digest(), "big", signed=True)


def packed_names(ids: Sequence[Id]) -> Tensor:
    """Bytes with a line of JSON for each id. Such tables can be joined in any order."""
    return torch.frombuffer(bytearray("".join(f"{json.dumps(one)}\n" for one in ids), "ascii"), dtype=torch.uint8)


def names_by_key(packed: Tensor) -> dict[int, Id]:
    """The ids in `packed_names`, each under its key."""
    ids = json.loads(b"[%b]" % b",".join(packed.cpu().numpy().tobytes().splitlines()))
    return {key_of(one): one for one in ids}


def distinct_images(
    ids: Sequence[Id | None], objects_of: Callable[[int], Hashable], scores_of: Callable[[int], Hashable]
) -> list[int]:
    """The place of each image once: by rising number, then by text, and then without an id in order of arrival.

    An image is a repeat if an earlier one has its id and its true objects. Where one id is seen with different objects,
    the ids do not tell the images apart, so a repeat must also have the same scores of detections.
    """
    named = {place: canonical_id(one) for place, one in enumerate(ids) if one is not None}
    order = sorted(named, key=lambda place: (isinstance(named[place], str), named[place]))
    if (distinct_ids := len({*named.values()})) < len(order):
        marks: dict[int, Hashable] = {place: (named[place], objects_of(place)) for place in order}
        if len({*marks.values()}) > distinct_ids:
            marks = {place: (mark, scores_of(place)) for place, mark in marks.items()}
        first: dict[Hashable, int] = {}
        order = [place for place in order if first.setdefault(marks[place], place) == place]
    return order + [place for place, one in enumerate(ids) if one is None]
