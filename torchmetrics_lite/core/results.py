"""Working on results, which are tensors in any nesting of dicts, lists and tuples."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import wide
from torchmetrics_lite.tensors.inputs import one_of

_result_dtype: torch.dtype | None = None  # None leaves results as they come


def set_result_dtype(dtype: torch.dtype) -> None:
    """Give the floating results of all metrics and functions this `dtype`. The default is float64.

    State and arithmetic stay wide, so a result is rounded only once. A metric's own `set_dtype` comes first.

    >>> from torchmetrics_lite.functional import mean_absolute_error
    >>> set_result_dtype(torch.float32)
    >>> mean_absolute_error([1, 2], [2, 4])
    tensor(1.5000)
    >>> set_result_dtype(torch.float64)
    """
    global _result_dtype
    _result_dtype = None if floating(dtype) == torch.float64 else dtype


def floating(dtype: torch.dtype) -> torch.dtype:
    """The type, if results may have it."""
    return one_of("dtype", dtype, (torch.float64, torch.float32, torch.bfloat16, torch.float16))


def is_chosen(own: torch.dtype | None) -> bool:
    """Whether a metric's `own` type, or `set_result_dtype`, has chosen a type for results."""
    return own is not None or _result_dtype is not None


def chosen_dtype(own: torch.dtype | None, device: torch.device) -> torch.dtype:
    """The type of floating results on a device: a metric's `own`, or else that of `set_result_dtype`."""
    dtype = own or _result_dtype
    return wide(device) if dtype in (None, torch.float64) else dtype


def as_chosen(result: Any, own: torch.dtype | None = None) -> Any:
    """The result with its floats in a metric's `own` type, or else in that of `set_result_dtype`."""
    if own is None and _result_dtype is None:
        return result
    return map_tensors(lambda t: t.to(chosen_dtype(own, t.device)) if t.is_floating_point() else t, result)


def map_tensors(change: Callable[[Tensor], Tensor], result: Any) -> Any:
    """The result with each of its tensors changed."""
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
    """Any `result` as `{key: float}`, for TensorBoard, W&B or MLflow. A key is `name`, keys and indices, joined by
    `separator`.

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
