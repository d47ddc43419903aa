"""What is kept of a batch's masks: the pixels of each, and of each pair in an image."""

import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.detection.inputs.batches import BatchSide, Columns, accelerator_of
from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks, shared_pixels
from torchmetrics_lite.kernels.masks.dense import count_pixels
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS
from torchmetrics_lite.tensors.devices import send, wide

Masks = Tensor | RunLengthMasks | None  # of one image, which may have none

_OVERSHOOT = 0.5  # a resized probability may leave its range a little


def mask_columns(found: BatchSide, true: BatchSide) -> Columns:
    """The "overlaps" of each image's [detections, true masks], and the pixels of each mask, or NaN for a bad one."""
    ours, theirs = ([_masks(side, index) for index in range(len(side.counts))] for side in (found, true))
    for index, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one is not None and other is not None and tuple(one.shape[1:]) != tuple(other.shape[1:]):
            raise ValueError(
                f"{true.where(index)} has masks of {list(other.shape[1:])} pixels, but its detections have "
                f"{list(one.shape[1:])}. Resize the predicted masks to the image."
            )
    given = [masks for masks in ours + theirs if masks is not None]
    if not given:
        return {}
    if tensors := [masks for masks in given if isinstance(masks, Tensor)]:
        device = accelerator_of(tensors) or torch.device("cpu")
        counts = [_dense_counts(*pair, device) for pair in zip(ours, theirs, strict=True) if pair != (None, None)]
        shared, areas, true_areas = (torch.cat(column) for column in zip(*counts, strict=True))
    else:
        shared, areas, true_areas = _run_length_counts(ours, theirs)
    areas, true_areas = (column.to(wide(column.device)) for column in (areas, true_areas))
    return {"overlaps": shared, "extents": areas, "true_extents": true_areas}


def _masks(side: BatchSide, index: int) -> Masks:
    masks = side.given(index, "masks")
    if isinstance(masks, Sequence) and len(masks) and isinstance(masks[0], Mapping):
        try:
            masks = RunLengthMasks.of(masks)
        except ValueError as error:
            raise ValueError(f'{side.where(index)}, "masks": {error}') from None
    elif not isinstance(masks, RunLengthMasks):
        masks = side.tensor(index, "masks").detach()
        masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    shape, count = masks.shape, side.counts[index]
    if not count and not math.prod(shape):
        return None
    if len(shape) != 3 or shape[0] != count or not math.prod(shape):
        raise side.misfit(index, "masks", shape, "Give [objects, height, width], with a mask for each object.")
    if math.prod(shape[1:]) > MAX_PIXELS:
        raise side.misfit(index, "masks", shape, f"A mask may have at most {MAX_PIXELS} pixels.")
    return masks


def _dense_counts(found: Masks, true: Masks, device: torch.device) -> list[Tensor]:
    ours, theirs = (
        None if masks is None else send(masks if isinstance(masks, Tensor) else masks.dense(), device).flatten(1)
        for masks in (found, true)
    )
    some = theirs if ours is None else ours
    assert some is not None
    sides = [some[:0] if masks is None else masks for masks in (ours, theirs)]
    shared, *areas = count_pixels(*(masks > 0.5 if masks.is_floating_point() else masks for masks in sides))
    return [shared.flatten(), *map(_checked, areas, sides)]


def _checked(areas: Tensor, masks: Tensor) -> Tensor:
    """The areas as floats, with NaN for a mask of floats that are no probabilities."""
    areas = areas.to(wide(areas.device))
    if not masks.is_floating_point() or not len(masks):
        return areas
    return torch.where((masks.amin(1) >= -_OVERSHOOT) & (masks.amax(1) <= 1 + _OVERSHOOT), areas, math.nan)


@cache
def _no_masks() -> RunLengthMasks:
    return RunLengthMasks.of([])


def _run_length_counts(found: list[Masks], true: list[Masks]) -> list[Tensor]:
    sides = [[masks if isinstance(masks, RunLengthMasks) else _no_masks() for masks in side] for side in (found, true)]
    areas = [np.concatenate([masks.areas for masks in side]) for side in sides]
    return [torch.from_numpy(column) for column in (shared_pixels(*sides), *areas)]
