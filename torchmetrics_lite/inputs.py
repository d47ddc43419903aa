"""Turning what users pass into tensors, and checking options."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.devices import send

__all__ = ["as_tensor", "as_tensors", "integer", "number", "on_one_device", "one_of", "spread_weight"]

T = TypeVar("T")


def as_tensor(value: Any, name: str) -> Tensor:
    """A real, dense tensor from a tensor, an array, a nested list or a number. It may share the value's memory."""
    if not isinstance(value, Tensor):
        if torch.compiler.is_compiling():
            return torch.as_tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        try:
            array = np.asarray(value)
            # torch refuses read-only, reversed and byte-swapped arrays.
            value = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"`{name}` must be a tensor or an array of numbers, got {value!r:.60}.") from error
    if value.dtype.is_complex or value.layout is not torch.strided:
        raise ValueError(f"`{name}` must be real and dense, got {value.dtype} in layout {value.layout}.")
    return value


def as_tensors(preds: Any, target: Any) -> tuple[Tensor, Tensor]:
    return on_one_device(as_tensor(preds, "preds"), as_tensor(target, "target"))


def on_one_device(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both on the accelerator, if either is on one."""
    if first.is_cpu:
        return (first, second) if second.is_cpu else (send(first, second.device), second)
    return first, send(second, first.device)


def spread_weight(sample_weight: Any, like: Tensor) -> Tensor:
    """Weights in the shape of `like`, from one weight per element or per index of its leading dimensions."""
    weight = as_tensor(sample_weight, "sample_weight").detach()
    if weight.shape != like.shape[: weight.ndim]:
        raise ValueError(
            f"`sample_weight` has shape {tuple(weight.shape)}; give one weight for each sample, "
            f"{tuple(like.shape[:1])}, or for each element, {tuple(like.shape)}."
        )
    weight = send(weight, like.device)
    return weight.reshape(weight.shape + (1,) * (like.ndim - weight.ndim)).expand(like.shape)


def one_of(name: str, value: T, allowed: Collection[Any]) -> T:
    if value not in tuple(allowed):
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
    return value


def integer(name: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or (least is not None and int(value) < least):
        raise ValueError(
            f"`{name}` must be an integer{'' if least is None else f' of {least} or more'}, got {value!r}."
        )
    return int(value)


def number(name: str, value: Any, low: float, high: float, *, above: bool = False) -> float:
    """A float from `low` to `high`; `above` leaves `low` itself out."""
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, Real) or not low <= float(value) <= high or (above and float(value) == low):
        raise ValueError(f"`{name}` must be a number in {'(' if above else '['}{low:g}, {high:g}], got {value!r}.")
    return float(value)
