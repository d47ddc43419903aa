"""Keeping the work on some tensors in order, whichever CUDA streams it is queued on. The host never waits for this."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.compiler import is_compiling


def capturing() -> bool:
    """Whether operators are being recorded into a CUDA graph instead of run."""
    try:
        return not is_compiling() and torch.cuda.is_current_stream_capturing()
    except RuntimeError:  # there is no CUDA
        return False


def current_stream(device: torch.device) -> torch.Stream | None:
    """Where operators are queued now; None for a device with one queue, for fake tensors and in compiled code."""
    if is_compiling() or device.type != "cuda" or not torch.cuda.is_initialized():
        return None
    return torch.accelerator.current_stream(device.index)


def take_over(stream: torch.Stream, earlier: torch.Stream, tensors: Iterable[Tensor]) -> None:
    """Make a stream wait for all that is queued on another, before it works on these tensors.

    torch's allocator gives freed memory straight back to the stream that asked for it, unless it is told of others.
    """
    stream.wait_stream(earlier)
    for tensor in tensors:
        tensor.record_stream(stream)


class StreamOrder:
    """The stream that last worked on some tensors. While that stays the same, no event is recorded."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._last = device, current_stream(device)
        self._of_graphs: torch.Stream | None = None

    def follow(self, held: Callable[[], Iterable[Tensor]]) -> None:
        """Queue what comes next after all earlier work on the tensors that are `held`.

        A capture cannot wait for work outside it, and need not: `torch.cuda.graph` begins by draining the device.
        """
        if self._last is None or (stream := current_stream(self.device)) is None:
            return
        if not (stream == self._last or capturing()):
            take_over(stream, self._last, held())
            self._last = stream
        if not (self._of_graphs is None or stream == self._of_graphs or capturing()):
            stream.wait_stream(self._of_graphs)

    def expect_graphs(self) -> None:
        """Compiled code will go on writing on the last stream, and cannot say when."""
        self._of_graphs = self._last
