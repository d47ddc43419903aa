"""The one place that chooses which implementation of a kernel runs."""

import os
import warnings
from collections.abc import Callable, Iterable
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.kernels.cuda.trials import assert_alike, variant_of, waits_allowed
from torchmetrics_lite.kernels.native.threads import lend_torchs_threads
from torchmetrics_lite.tensors.devices import has_derivative, on_host
from torchmetrics_lite.tensors.streams import capturing

F = TypeVar("F", bound=Callable[..., Any])

_VARIABLE = "TORCHMETRICS_LITE_BACKEND"
_SETTINGS = ("torch", "triton")  # only the definitions; or a failure of Triton is an error and no warning
# To find the variable unset, `os.environ` would raise and catch an exception in every call of a metric.
_ENVIRONMENT, _KEY = os.environ._data, os.environ.encodekey(_VARIABLE)  # type: ignore[attr-defined]

_passed: set[Any] = set()  # the variants of Triton's twins that have passed their trial
_triton_failures: list[str] = []  # after one, no twin in Triton is trusted


class _NotBuilt:
    """Stands for the extension where it could not be compiled. Each of its functions declines."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: NotImplemented


try:
    loops: Any = import_module("torchmetrics_lite.kernels._loops")
    _missing = ""
except ImportError as error:
    loops, _missing = _NotBuilt(), str(error)
lend_torchs_threads(loops)


def kernel(*, cpu: Callable[..., Any] | None = None, triton: bool = False) -> Callable[[F], F]:
    """Mark a function as the definition of a kernel, and name its twins. A twin declines by giving NotImplemented.

    The arguments go by position. The first is a tensor, and stands for the device of all.

    Args:
        cpu: a function of `loops`, or one that calls those.
        triton: whether it has a twin for `by_triton`.
    """

    def decorate(definition: F) -> F:
        @wraps(definition)
        def run(first: Tensor, *args: Any) -> Any:
            result = NotImplemented
            if cpu is not None and first.is_cpu and uses_loops() and not wants_gradient((first, *args)):
                result = cpu(first, *args)
            elif triton:
                result = by_triton(definition, first, *args)
            return definition(first, *args) if result is NotImplemented else result

        return cast(F, run)

    return decorate


def uses_loops() -> bool:
    """Whether the CPU's loops may run now. They carry no derivative, and cannot be traced."""
    if is_dynamo_compiling() or forward_ad._current_level >= 0 or (_KEY in _ENVIRONMENT and _setting() == "torch"):
        return False
    return not _missing or _warn_once()


def wants_gradient(values: Iterable[Any]) -> bool:
    """Whether a result of these values would carry a gradient, which no twin gives."""
    for value in values:
        if getattr(value, "requires_grad", False):
            return torch.is_grad_enabled()
    return False


def has_twins(tensor: Tensor) -> bool:
    """Whether the CPU's loops would take the tensor, for callers that lay their work out to suit those."""
    return on_host(tensor) and uses_loops()


def has_triton(tensor: Tensor) -> bool:
    """Whether `by_triton` may take the tensor, for callers whose other arguments take work to make."""
    return not is_compiling() and _uses_triton(tensor) and not _triton_failures and _setting() != "torch"


def by_triton(definition: Callable[..., Any], first: Tensor, *args: Any) -> Any:
    """What a definition's twin on CUDA gives, or NotImplemented. Call it where the definition would run in tiles.

    For `count` in `NAME.py`, `NAME_triton.py` has the twin `count`, and `count_trials`. That takes the same arguments,
    and yields small awkward ones of their types. At its first use with those types, the twin must give what the
    definition gives for each. This is the only time that the host waits, so a capture cannot be a first use.
    """
    if not has_triton(first):
        return NotImplemented
    if not all(_is_plain_memory(value, first) for value in (first, *args) if isinstance(value, Tensor)):
        return NotImplemented
    definition = getattr(definition, "__wrapped__", definition)  # of a `kernel`
    variant = definition, first.device, variant_of((first, *args))
    if variant not in _passed and capturing():
        return NotImplemented
    try:
        module = import_module(f"{definition.__module__}_triton")
        twin = getattr(module, definition.__name__)
        with torch.cuda.device_of(first):  # Triton launches on the current device, in its current stream
            result = twin(first, *args)
            if result is not NotImplemented and variant not in _passed:
                _hold_to_definition(twin, definition, getattr(module, f"{definition.__name__}_trials")(first, *args))
                _passed.add(variant)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # a twin changes nothing, so the definition can take over
        if _setting() == "triton":
            raise
        _give_up_triton(f"{definition.__name__}: {type(error).__name__}: {str(error).strip()[-300:]}")
        return NotImplemented
    return result


def _uses_triton(first: Tensor) -> bool:
    return first.is_cuda and type(first) is Tensor


def _is_plain_memory(tensor: Tensor, first: Tensor) -> bool:
    """Whether its bytes are all that there is to it. Neither autograd nor a tracer sees what Triton does."""
    if torch._C._are_functorch_transforms_active() or torch.jit.is_tracing():
        return False
    return tensor.device == first.device and not tensor.is_neg() and not has_derivative(tensor)


def _hold_to_definition(twin: Callable[..., Any], definition: Callable[..., Any], trials: Iterable[Any]) -> None:
    with waits_allowed():
        for args in trials:
            assert_alike(twin(*args), definition(*args))


def _give_up_triton(reason: str) -> None:
    _triton_failures.append(reason)
    warnings.warn(
        f"torchmetrics-lite cannot use Triton ({reason}). Every result is the same, but the GPU gets more kernel "
        f"launches. For the speed, install Triton 3.6 or later and a C compiler. Or set {_VARIABLE}=torch.",
        stacklevel=3,
    )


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
