"""What is kept of a batch's masks: the pixels of each, and of each pair in an image."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.detection.inputs.batches import BatchSide, Columns, accelerator_of
from torchmetrics_lite.detection.inputs.run_lengths import RunLengthMasks, count_run_lengths, no_masks
from torchmetrics_lite.kernels.masks.dense import count_pixels
from torchmetrics_lite.kernels.masks.strings import MAX_PIXELS
from torchmetrics_lite.tensors.devices import send, wide

Masks = Tensor | RunLengthMasks | None  # of one image, which may have none

_OVERSHOOT = 0.5  # a resized probability may leave its range a little


def mask_columns(found: BatchSide, true: BatchSide) -> Columns:
    """The "overlaps" of each image's [detections, true masks], and the pixels of each mask, or NaN for a bad one."""
    ours, theirs = ([_masks(side, index) for index in range(len(side.counts))] for side in (found, true))
    for index, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one is not None and other is not None and one.shape[1:] != other.shape[1:]:
            raise ValueError(
                f"{true.where(index)} has masks of {list(other.shape[1:])} pixels, but its detections have "
                f"{list(one.shape[1:])}. Resize the predicted masks to the image."
            )
    given = [masks for masks in ours + theirs if masks is not None]
    if not given:
        return {}
    if tensors := [masks for masks in given if not isinstance(masks, RunLengthMasks)]:
        device = accelerator_of(tensors) or torch.device("cpu")
        counts = [_dense_counts(*pair, device) for pair in zip(ours, theirs, strict=True) if pair != (None, None)]
        shared, areas, true_areas = (torch.cat(column) for column in zip(*counts, strict=True))
    else:
        shared, areas, true_areas = _run_length_counts(ours, theirs)
    areas, true_areas = (column.to(wide(column.device)) for column in (areas, true_areas))
    return {"overlaps": shared, "extents": areas, "true_extents": true_areas}


def _masks(side: BatchSide, index: int) -> Masks:
    masks = side.given(index, "masks")
    if not isinstance(masks, RunLengthMasks):
        masks = _converted(side, index, masks)
    shape, count = masks.shape, side.counts[index]
    elements = math.prod(shape)
    if not count and not elements:
        return None
    if len(shape) != 3 or shape[0] != count or not elements:
        raise side.misfit(index, "masks", shape, "Give [objects, height, width], with a mask for each object.")
    if shape[1] * shape[2] > MAX_PIXELS:
        raise side.misfit(index, "masks", shape, f"A mask may have at most {MAX_PIXELS} pixels.")
    return masks


def _converted(side: BatchSide, index: int, given: Any) -> Tensor | RunLengthMasks:
    if isinstance(given, Sequence) and len(given) and isinstance(given[0], Mapping):
        try:
            return RunLengthMasks.of(given)
        except ValueError as error:
            raise ValueError(f'{side.where(index)}, "masks": {error}') from None
    masks = side.tensor(index, "masks").detach()
    return masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks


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
    """The areas, with NaN for a mask of floats that are no probabilities."""
    if not masks.is_floating_point() or not len(masks):
        return areas
    good = (masks.amin(1) >= -_OVERSHOOT) & (masks.amax(1) <= 1 + _OVERSHOOT)
    return torch.where(good, areas.to(wide(areas.device)), math.nan)


def _run_length_counts(found: list[Masks], true: list[Masks]) -> list[Tensor]:
    sides = [[masks if isinstance(masks, RunLengthMasks) else no_masks() for masks in side] for side in (found, true)]
    return [*map(torch.from_numpy, count_run_lengths(*sides))]
