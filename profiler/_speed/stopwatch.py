"""Timing the steps of a running loop without ever making the host wait.

A mark is put in the device's queue, and the device stamps it with the time when it gets there. The time between two
marks can be read once both are stamped, however far the host has run ahead by then.
"""

import time
from collections import deque
from typing import Any, NamedTuple

import torch

_MAX_PENDING = 256  # from here on, steps in a row share one mark


class _HostEvent:
    """The host's clock, with the interface of a device's timing event."""

    def __init__(self) -> None:
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "_HostEvent") -> float:
        return 1000 * (end._seconds - self._seconds)


def _record_event(device: torch.device) -> Any:
    if device.type in ("cpu", "mps"):  # reading the time of an MPS event can block, even for ever
        return _HostEvent()
    backend = torch.get_device_module(device)
    event = backend.Event(enable_timing=True)
    event.record(backend.current_stream(device))
    return event


def busiest_device() -> torch.device:
    """The GPU on which this process holds the most memory, or the CPU if it holds none. It starts no GPU.

    The current device would not do: it is GPU 0 in a program that only ever says `model.to("cuda:1")`.
    """
    held = {torch.device("cpu"): 0}
    for kind, backend in (("cuda", torch.cuda), ("xpu", torch.xpu)):
        if backend.is_initialized():
            held |= {torch.device(kind, i): backend.memory_allocated(i) for i in range(backend.device_count())}
    return max(held, key=held.__getitem__)


class _Mark(NamedTuple):
    event: Any
    is_timed: bool  # whether the time since the mark before counts
    samples: int | None  # of the step that ends here, if one does


class Stopwatch:
    """Adds up the samples and the seconds of the steps that a device has finished. Only `wait` blocks.

    The first mark starts the clock. Without a device, it also picks the busiest one.
    """

    def __init__(self, device: torch.device | None) -> None:
        self.device = device
        self.samples, self.seconds = 0, 0.0
        self._open_seconds = 0.0  # of a step that has not ended yet
        self._last_read: Any = None
        self._pending: deque[_Mark] = deque()

    def step(self, samples: int) -> None:
        """End a step, which took the time since the last mark."""
        if len(self._pending) >= _MAX_PENDING and (earlier := self._pending[-1].samples) is not None:
            self._pending.pop()
            samples += earlier
        self._mark(is_timed=True, samples=samples)

    def keep(self) -> None:
        """Count the time since the last mark as part of the next step."""
        self._mark(is_timed=True)

    def skip(self) -> None:
        """Leave out the time since the last mark."""
        self._mark(is_timed=False)

    def wait(self) -> None:
        """Wait until the device has reached every mark, so that the sums hold every step."""
        while self._pending:
            self._pending[0].event.synchronize()
            self._read_oldest()

    def _mark(self, *, is_timed: bool, samples: int | None = None) -> None:
        self.device = self.device or busiest_device()
        self._pending.append(_Mark(_record_event(self.device), is_timed, samples))
        while self._pending and self._pending[0].event.query():
            self._read_oldest()

    def _read_oldest(self) -> None:
        mark = self._pending.popleft()
        if mark.is_timed and self._last_read is not None:
            self._open_seconds += self._last_read.elapsed_time(mark.event) / 1000
            if mark.samples is not None:
                self.samples += mark.samples
                self.seconds += self._open_seconds
                self._open_seconds = 0.0
        self._last_read = mark.event
