"""Cutting large tensors into views, so that the temporaries of one piece stay small."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# Elements in a tile. No kernel needs more than 120 bytes of temporaries for each.
TILE = 2**22
CACHED_TILE = 2**17  # elements whose temporaries fit a CPU's cache


def tiles(tensors: Sequence[Tensor | None], size: int = TILE, whole: int | None = None) -> Iterator[Sequence[Any]]:
    """Matching views of all `tensors`, in the order of their elements, with about `size` or fewer of the first's.

    The first tensor's dimension `whole` is never cut, and the others may lack it. Otherwise all have one shape.
    """
    lead = tensors[0]
    assert lead is not None
    dim = next((d for d in range(lead.ndim) if d != whole and lead.shape[d] > 1), None)
    if lead.numel() <= size or dim is None:
        yield tensors
        return
    step = max(size // (lead.numel() // lead.shape[dim]), 1)
    shift = int(whole is not None and dim > whole)
    pieces = [None if t is None else t.split(step, dim - shift * (t.ndim < lead.ndim)) for t in tensors]
    for index in range(-(-lead.shape[dim] // step)):
        yield from tiles([None if piece is None else piece[index] for piece in pieces], size, whole)


def lean_in_backward(job: Callable[..., Any], tensors: Sequence[Tensor | None]) -> Callable[..., Any]:
    """A job for each tile of the tensors, run again by the backward pass, which would else keep all its temporaries."""
    if any(t is not None and t.requires_grad for t in tensors) and not torch._C._are_functorch_transforms_active():
        return partial(checkpoint, job, use_reentrant=False, preserve_rng_state=False)
    return job
