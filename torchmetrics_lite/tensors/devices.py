"""What differs between devices: the widest type, whether values can be read, and how data gets there."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from torchmetrics_lite.tensors.streams import capturing, current_stream, take_over

# Device types with no float64, where a copy from the host that does not block can read freed memory.
_LIKE_MPS = {"mps"}
_WITH_AUTOCAST = {"cpu", "cuda", "mps", "xpu"}

_NO_COPY_IN_A_GRAPH = (
    "A CUDA graph cannot hold a copy from the host's ordinary memory. Give the metric tensors that are on the GPU, and "
    "update it once before the capture."
)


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
        if capturing():  # each replay reads the host's memory again
            if not tensor.is_pinned():
                raise RuntimeError(_NO_COPY_IN_A_GRAPH)
        elif tensor.is_pinned():  # ordinary memory is staged at once, but this would be read after its owner reuses it
            tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True).copy_(tensor)
    return tensor.to(device, non_blocking=device.type not in _LIKE_MPS)


def fetch(tensor: Tensor) -> Callable[[], Tensor | None] | None:
    """Start a copy to the host. Gives what returns it once it has arrived, or None if that would take a wait."""
    if not tensor.is_cuda or type(tensor) is not Tensor or capturing():
        return None
    copy = tensor.detach().to("cpu", non_blocking=True)
    done = torch.cuda.current_stream(tensor.device).record_event()
    return lambda: copy if done.query() else None


class Constants:
    """Small tensors that never change, made once for each device: to make one there is a launch, or a copy.

    Each statistic has its own, so that they live as long as a CUDA graph that reads them.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[Any, torch.dtype, torch.device], tuple[Tensor, list[torch.Stream]]] = {}

    def get(self, values: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
        """A number, a tuple of numbers, a `range` or the bytes of float64s, as a tensor that must not be written to."""
        if is_compiling():
            return _compiled_in(values, dtype, device)[0] if type(values) is bytes else _made(values, dtype, device)
        if (entry := self._made.get(key := (values, dtype, device))) is not None:
            tensor, streams = entry
            if streams and (stream := current_stream(device)) not in streams and not capturing():
                take_over(stream, streams[0], [tensor])  # type: ignore[arg-type]
                streams.append(stream)  # type: ignore[arg-type]
            return tensor
        with torch.inference_mode(False):  # autograd may have to save it
            narrowed = type(values) is bytes and dtype != wide(device)  # so one copy from the host serves all types
            tensor = self.get(values, wide(device), device).to(dtype) if narrowed else _made(values, dtype, device)
        if tensor.is_cpu or not capturing():  # a captured kernel has not run yet
            self._made[key] = tensor, [] if (stream := current_stream(device)) is None else [stream]
        return tensor


def _made(values: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if type(values) is bytes:
        return send(torch.from_numpy(np.frombuffer(values).copy()), device)
    if isinstance(values, range):
        return torch.arange(values.start, values.stop, values.step, dtype=dtype, device=device)
    if isinstance(values, tuple):
        return torch.stack([_made(value, dtype, device) for value in values])
    return torch.full((), values, dtype=dtype, device=device)


def _compiled_in(values: bytes, dtype: torch.dtype, device: torch.device) -> tuple[Tensor]:
    """`torch.compile` runs this as it traces, and makes the result a constant of the graph.

    A bare tensor would be named after this function, and two of one name are refused.
    """
    with torch.inference_mode(False):
        return (torch.from_numpy(np.frombuffer(values).copy()).to(dtype).to(device),)


# What `torch.compiler.assume_constant_result` does, without the second that it takes to import the compiler.
_compiled_in._dynamo_marked_constant = True  # type: ignore[attr-defined]
