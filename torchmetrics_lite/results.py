"""Working on results, which are tensors in any nesting of dicts, lists and tuples."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.devices import has_derivative, widen

__all__ = ["divide", "flatten", "has_nan", "is_a_number", "map_tensors", "root", "tensors_in", "undefined"]


def divide(numerator: Tensor, denominator: Tensor, if_zero: float = math.nan) -> Tensor:
    """The wide quotient, and `if_zero` where the denominator is zero. The gradient is finite there too."""
    zero = denominator == 0
    if numerator.requires_grad or denominator.requires_grad:
        denominator = denominator.masked_fill(zero, 1)
    return (widen(numerator) / denominator).masked_fill_(zero, if_zero)


def root(squares: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0 instead of infinity."""
    if not has_derivative(squares):
        return squares.sqrt()
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def map_tensors(change: Callable[[Tensor], Tensor], result: Any) -> Any:
    if isinstance(result, Tensor):
        return change(result)
    if isinstance(result, dict):
        return {key: map_tensors(change, value) for key, value in result.items()}
    if isinstance(result, (list, tuple)):  # torch.compile cannot read a union here in 2.6
        return getattr(result, "_make", type(result))([map_tensors(change, value) for value in result])
    return result


def tensors_in(result: Any) -> list[Tensor]:
    found: list[Any] = []
    map_tensors(lambda tensor: found.append(tensor) or tensor, result)  # type: ignore[func-returns-value]
    return found


def is_a_number(result: Any) -> bool:
    """For a result on the CPU, the quickest way to know that it is one number and not NaN."""
    return type(result) is Tensor and not result.ndim and not math.isnan(result.item())


def has_nan(result: Any) -> bool:
    if isinstance(result, Tensor):
        return not is_a_number(result) and bool(result.isnan().any())
    return any(map(has_nan, tensors_in(result)))


def undefined(result: Any) -> Any:
    """The result with NaN for its floats. Counts stay as they are."""
    return map_tensors(lambda t: torch.full_like(t, math.nan) if t.is_floating_point() else t, result)


def flatten(result: Any, name: str = "", *, separator: str = "_") -> dict[str, float]:
    """Any result as `{name: float}`, for TensorBoard, W&B or MLflow. Keys and indices are joined by `separator`.

    >>> flatten({"acc": torch.tensor(0.5), "f1": torch.tensor([1.0, 0.25])})
    {'acc': 0.5, 'f1_0': 1.0, 'f1_1': 0.25}
    """
    if hasattr(result, "tolist"):
        result = result.tolist()
    elif hasattr(result, "_asdict"):
        result = result._asdict()
    if not isinstance(result, Mapping | list | tuple):
        return {name or "value": float(result)}
    flat: dict[str, float] = {}
    for key, value in result.items() if isinstance(result, Mapping) else enumerate(result):
        more = flatten(value, f"{name}{separator}{key}" if name else str(key), separator=separator)
        if clash := flat.keys() & more.keys():
            raise ValueError(f"two values would be named {min(clash)!r}. Rename one, or choose another `separator`.")
        flat.update(more)
    return flat
