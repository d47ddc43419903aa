"""The one place that chooses which implementation of a kernel runs."""

import os
import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.tensors.devices import on_host

F = TypeVar("F", bound=Callable[..., Any])

_VARIABLE = "TORCHMETRICS_LITE_BACKEND"
_SETTINGS = ("torch", "triton")  # Triton is not a default until it has passed and won on a real GPU
# To find the variable unset, `os.environ` would raise and catch an exception in every call of a metric.
_ENVIRONMENT, _KEY = os.environ._data, os.environ.encodekey(_VARIABLE)  # type: ignore[attr-defined]


class _NotBuilt:
    """Stands for the extension where it could not be compiled. Each of its functions declines."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: NotImplemented


try:
    loops: Any = import_module("torchmetrics_lite.kernels._loops")
    _missing = ""
except ImportError as error:
    loops, _missing = _NotBuilt(), str(error)


def kernel(*, cpu: Callable[..., Any] | None = None, triton: bool = False) -> Callable[[F], F]:
    """Mark a function as the definition of a kernel, and name its twins. A twin declines by giving NotImplemented.

    The arguments go by position. The first is a tensor, and stands for the device of all.

    Args:
        cpu: a function of `loops`, or one that calls those.
        triton: whether `NAME_triton.py`, beside the definition's `NAME.py`, has a function of the same name.
    """

    def decorate(definition: F) -> F:
        @wraps(definition)
        def run(first: Tensor, *args: Any) -> Any:
            result = NotImplemented
            if cpu is not None and first.is_cpu and uses_loops():
                result = cpu(first, *args)
            elif triton and _uses_triton(first):
                result = getattr(import_module(f"{definition.__module__}_triton"), definition.__name__)(first, *args)
            return definition(first, *args) if result is NotImplemented else result

        return cast(F, run)

    return decorate


def uses_loops() -> bool:
    """Whether the CPU's loops may run now. They carry no derivative, and cannot be traced."""
    if is_dynamo_compiling() or forward_ad._current_level >= 0 or (_KEY in _ENVIRONMENT and _setting()):
        return False
    return not _missing or _warn_once()


def has_twins(tensor: Tensor) -> bool:
    """Whether the CPU's loops would take the tensor, for callers that lay their work out to suit those."""
    return on_host(tensor) and uses_loops()


def _uses_triton(first: Tensor) -> bool:
    if is_compiling() or type(first) is not Tensor or _setting() != "triton":
        return False
    return first.is_cuda or (first.is_cpu and os.environ.get("TRITON_INTERPRET") == "1")


def _setting() -> str:
    if (setting := os.environ.get(_VARIABLE, "")) and setting not in _SETTINGS:
        raise ValueError(f"{_VARIABLE} is {setting!r}; unset it or use one of {[*_SETTINGS]}.")
    return setting


@cache
def _warn_once() -> bool:
    warnings.warn(
        f"torchmetrics-lite's compiled loops are missing ({_missing}). Every result is the same, but the CPU takes "
        "many times as long. For the speed, install a C++17 compiler and then this package again, without pip's cache.",
        stacklevel=2,
    )
    return False
