"""The one place that chooses which implementation of a kernel runs."""

import os
import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite._optional import require
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import on_host

F = TypeVar("F", bound=Callable[..., Any])

_VARIABLE = "TORCHMETRICS_LITE_BACKEND"
# To find the variable unset, `os.environ` would raise and catch an exception in every call of a metric.
_ENVIRONMENT, _KEY = os.environ._data, os.environ.encodekey(_VARIABLE)  # type: ignore[attr-defined]
# For each setting, the back ends to try in turn. Triton is not a default until it has passed and won on a real GPU.
_ORDER = {"": ("numba", "numpy"), "torch": (), "numpy": ("numpy",), "numba": ("numba", "numpy"), "triton": ("triton",)}


class _NotBuilt:
    """Stands for the extension where it could not be compiled. Nothing calls its functions."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: NotImplemented


try:
    loops: Any = import_module("torchmetrics_lite.kernels._loops")
    _missing = ""
except ImportError as error:
    loops, _missing = _NotBuilt(), str(error)


def uses_loops() -> bool:
    """Whether the CPU's loops may run now. They carry no derivative, and cannot be traced."""
    if is_dynamo_compiling() or forward_ad._current_level >= 0:
        return False
    if _KEY in _ENVIRONMENT and not _backends():
        return False
    return not _missing or _warn_once()


@cache
def _warn_once() -> bool:
    warnings.warn(
        f"torchmetrics-lite's compiled loops are missing ({_missing}). Every result is the same, but the CPU takes "
        "many times as long. For the speed, install a C++17 compiler and then this package again, without pip's cache.",
        stacklevel=2,
    )
    return False


def _backends() -> tuple[str, ...]:
    if (setting := os.environ.get(_VARIABLE, "")) not in _ORDER:
        raise ValueError(f"{_VARIABLE} is {setting!r}; unset it or use one of {[*filter(None, _ORDER)]}.")
    return _ORDER[setting]


_shares = 0.0  # the time that numba would have saved this process so far, as a share of the time that it takes to load


def kernel(
    *backends: str,
    cpu: Callable[..., Any] | None = None,
    numba_from: int = 0,
    numba_if: Callable[..., bool] | None = None,
) -> Callable[[F], F]:
    """Mark a function in tensor operations as the definition of a kernel that `backends` also implement.

    The back end "numpy" of `pairs.py` is the function of the same name in `pairs_numpy.py`,
    imported at first need. It may return NotImplemented to decline an input. The first argument is a tensor, and
    stands for the device of all. Unless numba is asked for by name, it is not loaded for a first argument of fewer than
    `numba_from` elements, where its start-up would cost more than it saves, nor for arguments that `numba_if` rejects.
    Every back end runs `quiet`.

    `cpu` is its twin in C++: a function of `loops`, or one that calls those. It gets the same arguments, by position.
    """

    def decorate(definition: F) -> F:
        @cache
        def candidates(setting: str, cpu: bool, large: bool) -> list[Callable[..., Any]]:
            if setting not in _ORDER:
                raise ValueError(f"{_VARIABLE} is {setting!r}; unset it or use one of {[*filter(None, _ORDER)]}.")
            chosen = [name for name in _ORDER[setting] if name in backends and _usable(name, setting, cpu, large)]
            return [getattr(import_module(f"{definition.__module__}_{name}"), definition.__name__) for name in chosen]

        @quiet
        def fastest(first: Tensor, *args: Any, **kwargs: Any) -> Any:
            large = first.numel() >= numba_from and (numba_if is None or numba_if(first, *args, **kwargs))
            for faster in candidates(os.environ.get(_VARIABLE, ""), first.is_cpu, large):
                result = faster(first, *args, **kwargs)
                if result is not NotImplemented:
                    return result
            return definition(first, *args, **kwargs)

        @wraps(definition)
        def run(first: Tensor, *args: Any, **kwargs: Any) -> Any:
            if (
                cpu is not None
                and first.is_cpu
                and uses_loops()
                and (result := cpu(first, *args)) is not NotImplemented
            ):
                return result
            if not torch.compiler.is_compiling() and type(first) is Tensor and (first.is_cpu or first.is_cuda):
                return fastest(first, *args, **kwargs)
            return definition(first, *args, **kwargs)

        return cast(F, run)

    return decorate


def repays_numba(share: float) -> bool:
    """Whether to use numba for work that would take NumPy this `share` of the time that it takes to load numba.

    The shares add up over a process, since a loop of many small batches repays the load as well as one large one does.
    """
    global _shares
    _shares += share
    return _shares >= 1


def once_repaid(elements: int) -> Callable[..., bool]:
    """A `numba_if` for a kernel that often runs only once in a process: loading is repaid by so many `elements`."""
    return lambda first, *_: repays_numba(first.numel() / elements)


def has_twins(tensor: Tensor) -> bool:
    """Whether the kernels for the CPU would take the tensor, for callers that lay their work out to suit those."""
    return on_host(tensor) and _uses_numpy()


def _uses_numpy() -> bool:
    return "numpy" in _ORDER.get(os.environ.get(_VARIABLE, ""), ())


def _usable(backend: str, setting: str, cpu: bool, large: bool) -> bool:
    if backend == "triton":
        return not cpu or os.environ.get("TRITON_INTERPRET") == "1"
    if backend == "numba" and cpu and (large or setting == "numba"):
        try:
            require("numba", "fast")
        except ImportError:
            if setting == "numba":
                raise
            return False
        return True
    return backend == "numpy" and cpu
