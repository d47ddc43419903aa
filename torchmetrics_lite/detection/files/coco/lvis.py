"""What LVIS's files have beyond COCO's: two lists of classes in each image, and the frequency of each class."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.evaluation.federation import FREQUENCIES, LIST_KEYS
from torchmetrics_lite.detection.files.data_set import Id
from torchmetrics_lite.detection.files.fields import ID
from torchmetrics_lite.detection.files.json_text import shown
from torchmetrics_lite.detection.inputs.image_ids import canonical_id


def is_lvis(data: dict[str, Any]) -> bool:
    images = data.get("images")
    return isinstance(images, list) and any(
        isinstance(one, dict) and not one.keys().isdisjoint(LIST_KEYS) for one in images
    )


def frequencies(file: str, categories: Iterable[Any], ids: Iterable[Id]) -> np.ndarray:
    """For each of the class `ids`, the place of its frequency among `FREQUENCIES`, or -1."""
    listed, codes = _by_id(categories), []
    for key in ids:
        letter = listed.get(canonical_id(key), {}).get("frequency")
        if letter not in (None, *FREQUENCIES):
            raise ValueError(
                f'{file}: the "frequency" of the category {shown(key)} must be "r", "c" or "f", but is {shown(letter)}'
            )
        codes.append(-1 if letter is None else [*FREQUENCIES].index(letter))
    return np.array(codes, np.int64)


def listed_labels(
    file: str, images: Iterable[Any], ids: Collection[Id], label_of: Mapping[Id, int]
) -> dict[str, tuple[Tensor, ...]]:
    """Under each list's key, the labels in it for each of the image `ids`. A list that is missing is empty."""
    listed, columns = _by_id(images), {}
    for key in LIST_KEYS:
        lists = []
        for image_id in ids:
            written = listed[image_id].get(key)
            try:
                if isinstance(written, str | dict):
                    raise TypeError
                classes = [*map(canonical_id, () if written is None else written)]
            except (TypeError, ValueError):
                cause = f"must be a list of category ids, but is {shown(written)}"
                raise ValueError(f'{file}: the "{key}" of the image {shown(image_id)} {cause}') from None
            lists.append([label_of[one] for one in classes if one in label_of])
        labels = torch.from_numpy(np.fromiter(chain.from_iterable(lists), np.int64))
        columns[key] = labels.split_with_sizes([*map(len, lists)])
    return columns


def _by_id(entries: Iterable[Any]) -> dict[Id, dict[str, Any]]:
    """Those with no good id have been refused or left out already."""
    found = {}
    for entry in entries:
        with suppress(TypeError, KeyError, ValueError):
            found[canonical_id(ID.read(entry["id"]))] = entry
    return found
