"""Finding the labels that are padding, and leaving them out with no copy of all the logits."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from torchmetrics_lite.integrations.heads import Aligned, Needs

Padding = int | Literal["auto"] | None

_USUAL = -100
_HOST_TILE, _DEVICE_TILE = 2**20, 2**24  # outputs that are copied at once


def padded(batch: Aligned, needs: Needs, padding: Padding) -> tuple[Tensor | None, str | None]:
    """Which labels are padding, if any is; and a warning, where only custom says so."""
    preds, target, places = batch
    if padding is None:
        return None, None
    marked = (target if target.is_floating_point() else target.long()) == (_USUAL if padding == "auto" else padding)
    if not marked.any():
        return None, None
    real = needs.task == "regression" or (
        needs.task is None and preds.shape == target.shape and target.is_floating_point()
    )
    if padding != "auto" or not real:
        return marked, None

    # -100 is no class, but it may be a true value.
    rows = target.ndim > places
    if target.ndim == 1 or (rows and target.shape[1:] == (1,)):
        return None, None  # nobody pads a sample's only label
    outputs = rows and needs.vectors
    if outputs and places == 1:
        sure = torch.zeros_like(marked)
    elif rows and places > 1 and target.shape[-1] > 1:
        sure = marked.all(-1, keepdim=True).expand_as(marked)
    else:
        sure = marked & (preds == _USUAL)  # the Trainer pads both, to join its batches
    if marked.equal(sure):
        return marked, None
    # By custom it is a true value among a sample's outputs, and padding elsewhere. The labels of its kind must allow
    # that reading: it is in doubt if they are all far above it, or if some come near it.
    others = target[~marked & marked.any(0)] if outputs else target[~marked]
    if len(others) and (others.min() > _USUAL / 10 if outputs else others.min() < _USUAL / 2):
        raise ValueError(
            "ComputeMetrics: some labels of a regression are -100, which may be padding or true values. Pass "
            "padding=-100 to leave them out, or padding=None to count them."
        )
    taken, other = ("true values", "padding") if outputs else ("padding", "true values")
    return sure if outputs else marked, (
        f"some labels of a regression are -100, and are taken for {taken}. They could be {other}: pass padding=-100 "
        "to leave them out, or padding=None to count them."
    )


def updates(batch: Aligned, padding: Tensor | None, needs: Needs) -> Iterator[tuple[Tensor, Tensor, dict[str, Any]]]:
    """The arguments of `update`: rows of the places that count, a tile at a time."""
    preds, target, places = batch
    if needs.samplewise:  # the samples must stay apart, so padding gets the weight 0
        given = [preds, target] if padding is None else [preds, target, ~padding]
        preds, target, *weight = (tensor if tensor.ndim == places else tensor.movedim(-1, 1) for tensor in given)
        yield preds, target, {"sample_weight": weight[0]} if weight else {}
    elif padding is None and (places == 1 or (preds.ndim == places and not needs.vectors)):
        yield preds, target, {}
    else:
        # On the host, so that no tile makes it wait.
        counted = (
            torch.ones((), dtype=torch.bool, device="cpu").expand(target.shape) if padding is None else ~padding.cpu()
        )
        for tile, depth in _tiles((preds, target, counted), places):
            *_, counted = tile
            wanted = counted if counted.ndim == depth else counted.any(-1)
            if wanted.any():
                whole = bool(wanted.all())
                preds, target, counted = (t.flatten(0, depth - 1) if whole else t[wanted] for t in tile)
                yield preds, target, {} if counted.all() else {"sample_weight": counted}


def _tiles(tensors: Sequence[Tensor], places: int) -> Iterator[tuple[Sequence[Tensor], int]]:
    """Matching views, each with how many of its dimensions are places."""
    size = _HOST_TILE if tensors[0].is_cpu else _DEVICE_TILE
    each = max(tensors[0].shape[1:].numel(), 1)
    if each > size and places > 1:
        for sample in zip(*tensors, strict=True):
            yield from _tiles(sample, places - 1)
    else:
        for tile in zip(*(tensor.split(max(size // each, 1)) for tensor in tensors), strict=True):
            yield tile, places
