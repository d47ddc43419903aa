"""What differs between devices: the widest type, whether values can be read, and how data gets there."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

# Device types with no float64, where a copy from the host that does not block can read freed memory.
_LIKE_MPS = {"mps"}
_WITH_AUTOCAST = {"cpu", "cuda", "mps", "xpu"}


def wide(device: torch.device) -> torch.dtype:
    """The widest floating type that the device has."""
    return torch.float32 if device.type in _LIKE_MPS else torch.float64


def widen(tensor: Tensor) -> Tensor:
    """The tensor in the widest floating type that its device has."""
    return tensor if tensor.dtype is torch.float64 else tensor.to(wide(tensor.device))


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """For an operator that autocast would narrow, or refuse for inputs of another 16-bit type than its own."""
    casting = device.type in _WITH_AUTOCAST and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if casting else nullcontext()


def on_host(tensor: Tensor) -> bool:
    """Whether reading the tensor's values costs no wait for a device and breaks no compiled graph."""
    return not is_compiling() and tensor.is_cpu and type(tensor) is Tensor


def has_derivative(tensor: Tensor) -> bool:
    """Whether autograd follows the tensor, in either mode."""
    return tensor.requires_grad or (
        forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None
    )


def any_derivative(values: Iterable[Any]) -> bool:
    """Whether autograd follows any tensor among the values."""
    for value in values:  # noqa: SIM110 (a generator would cost more than the test)
        if isinstance(value, Tensor) and has_derivative(value):
            return True
    return False


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """The tensor on `device`, narrowed if that has no float64. The host does not wait for a copy from its memory."""
    if tensor.device == device:
        return tensor
    if tensor.dtype == torch.float64:
        tensor = tensor.to(wide(device))
    if not tensor.is_cpu or is_compiling():
        return tensor.to(device)
    if on_host(tensor):
        if tensor.ndim == 0 and not has_derivative(tensor):  # a number travels as the argument of a kernel
            return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
        if tensor.is_pinned():  # ordinary memory is staged at once, but this would be read after its owner reuses it
            tensor = tensor.clone()
    return tensor.to(device, non_blocking=device.type not in _LIKE_MPS)


def fetch(tensor: Tensor) -> Callable[[], Tensor | None] | None:
    """Start a copy to the host. Gives what returns it once it has arrived, or None if that would take a wait."""
    if not tensor.is_cuda or type(tensor) is not Tensor or capturing():
        return None
    copy = tensor.detach().to("cpu", non_blocking=True)
    done = torch.cuda.current_stream(tensor.device).record_event()
    return lambda: copy if done.query() else None


def capturing() -> bool:
    """Whether operators are being recorded into a CUDA graph instead of run."""
    try:
        return not is_compiling() and torch.cuda.is_current_stream_capturing()
    except RuntimeError:  # there is no CUDA
        return False


class Constants:
    """Small tensors that never change, made once for each device: to make one there is a launch, or a copy.

    Each statistic has its own, so that they live as long as a CUDA graph that reads them.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[Any, torch.dtype, torch.device], Tensor] = {}

    def get(self, values: Any, dtype: torch.dtype, device: torch.device, name: str | None = None) -> Tensor:
        """A number, a tuple of numbers or, under a `name`, an array, as a tensor that must not be written to."""
        if is_compiling():
            return _made(values, dtype, device)
        key = (values if name is None else name, dtype, device)
        if (tensor := self._made.get(key)) is None:
            with torch.inference_mode(False):  # autograd may have to save it
                tensor = _made(values, dtype, device)
            if tensor.is_cpu or not capturing():  # a captured kernel has not run yet
                self._made[key] = tensor
        return tensor


def _made(values: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if isinstance(values, np.ndarray):
        return send(torch.from_numpy(values).to(dtype, copy=True), device)
    if isinstance(values, tuple):
        return send(torch.tensor(values, dtype=dtype, device="cpu"), device)
    return torch.full((), values, dtype=dtype, device=device)
