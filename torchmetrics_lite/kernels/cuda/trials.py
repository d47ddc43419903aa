"""The trial of a twin on CUDA at its first use: awkward input, and the comparison with the definition."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.parts import FAULTS, Cells, Screened

_TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-5}  # the twins sum in another order


def variant_of(value: Any) -> Any:
    """What decides the code that Triton compiles for an argument. Sizes and other numbers do not."""
    if isinstance(value, tuple):
        return tuple(map(variant_of, value))
    if isinstance(value, Tensor):
        return value.dtype
    return value if isinstance(value, bool | str) else type(value)


def awkward(like: Tensor | None, shape: Sequence[int], usual: Sequence[float], rare: Sequence[float] = ()) -> Any:
    """A tensor with the type and device of `like`: a fixed draw from the `usual` values, and twice each `rare` one.

    Integers leave out what is not finite. None stays None.
    """
    if like is None:
        return None
    if not like.is_floating_point():
        usual, rare = ([int(value) for value in values if math.isfinite(value)] for values in (usual, rare))
    values = torch.tensor(
        [*usual, *rare], dtype=torch.float64 if like.is_floating_point() else torch.int64, device="cpu"
    )
    generator = torch.Generator().manual_seed(len(usual) + 100 * len(rare))
    picks = torch.randint(len(usual), (math.prod(shape),), generator=generator, device="cpu")
    places = torch.randperm(len(picks), generator=generator, device="cpu")[: 2 * len(rare)]
    picks[places] = len(usual) + torch.arange(len(places), device="cpu") // 2
    return send(values[picks].to(like.dtype).view(tuple(shape)), like.device)


def few_like(columns: int, widest: int) -> int:
    """So many columns, or else just over the `widest` tile and as many modulo 16, by which Triton compiles anew."""
    return min(columns, widest + 1 + (columns - 1) % 16)


def layouts_like(like: Tensor, drawn: Tensor, dim: int = 1) -> list[Tensor]:
    """The scores `[N, columns]`, and a copy whose columns lie apart if they do in that `dim` of `like`."""
    return [drawn] if drawn.ndim < 2 or like.stride(dim) == 1 else [drawn, drawn.mT.contiguous().mT]


def awkward_labels(like: Tensor, shape: Sequence[int], classes: int, ignore_index: int | None, faulty: bool) -> Any:
    """Labels of the first and the last classes, with ignored ones among them."""
    usual = sorted({*range(min(classes, 3)), *range(max(classes - 2, 0), classes)})
    ignored = () if ignore_index is None else (ignore_index,)
    return awkward(like, shape, usual, ignored + (-1, classes, 0.5, math.nan) * faulty)


def awkward_weights(like: Tensor | None, shape: Sequence[int], faulty: bool) -> Any:
    """Weights, with padding among them."""
    return awkward(like, shape, (0, 0.25, 1, 1, 1.5, 2, 3), (-1, math.nan, math.inf) * faulty)


@contextmanager
def waits_allowed() -> Iterator[None]:
    """A program that has forbidden waits must not see the trial fail for its own."""
    mode = torch.cuda.get_sync_debug_mode() if torch.cuda.is_initialized() else 0
    try:
        if mode:
            torch.cuda.set_sync_debug_mode(0)
        yield
    finally:
        if mode:
            torch.cuda.set_sync_debug_mode(mode)


def assert_alike(ours: Any, expected: Any) -> None:
    """Raise unless a twin has given what the definition has: a tensor, parts, or a sequence of those."""
    if isinstance(expected, dict):
        for name in (ours.keys() | expected.keys()) - {FAULTS}:
            assert_alike(ours.get(name), expected.get(name))
        _assert_faults_alike(ours.get(FAULTS), expected.get(FAULTS))
    elif isinstance(expected, tuple | list):
        for pair in zip(ours, expected, strict=True):
            assert_alike(*pair)
    elif expected is None:  # a part that adds nothing
        if ours is not None:
            assert_alike(ours, torch.zeros_like(ours))
    else:
        expected = expected.dense(ours.shape) if isinstance(expected, Cells) else expected
        tolerance = _TOLERANCE.get(expected.dtype, 0)
        torch.testing.assert_close(ours.cpu(), expected.cpu(), rtol=tolerance, atol=tolerance, equal_nan=True)


def _assert_faults_alike(ours: Screened | None, expected: Any) -> None:
    if ours is None:
        if expected is not None and not expected.none():
            raise AssertionError("the twin has missed a fault")
    elif expected is None:
        assert_alike(ours.none(), torch.ones_like(ours.none()))
        assert_alike(ours.counts[0], None)
    else:
        assert_alike((ours.none(), ours.counts), (expected.none(), expected.table(ours.names)))
