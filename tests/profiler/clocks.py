"""A host's clock and a GPU that move only when a test says so."""

import weakref
from types import SimpleNamespace

import torch
from torch import nn

import profiler
from profiler._speed import stopwatch

MACHINE = profiler.Hardware(peak_flops=1000, bandwidth=1)
FLOPS_A_SAMPLE = 2 * 5 * 2  # of `linear_report`


def linear_report(batch_size=4):
    return profiler.profile(nn.Linear(5, 2), torch.ones(batch_size, 5))


def figures(samples, seconds, devices=1):
    """What `linear_report`'s model comes to on `MACHINE`."""
    flops = FLOPS_A_SAMPLE * samples
    return {
        "mfu": flops / seconds / (devices * 1000),
        "flops_per_second": flops / seconds,
        "samples_per_second": samples / seconds,
    }


class Clock:
    def __init__(self, monkeypatch):
        self.now = 100.0
        monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: self.now))

    def run(self, seconds):
        self.now += seconds


class Gpu:
    """Two CUDA devices, of which the second holds the model. `run` queues work, and `finish` lets it be done."""

    def __init__(self, monkeypatch):
        self.queued = self.done = 0.0
        self.waits, self.streams, self.events = 0, set(), weakref.WeakSet()
        gpu = self

        class Event:
            def __init__(self, enable_timing=False):
                assert enable_timing
                gpu.events.add(self)

            def record(self, stream):
                gpu.streams.add(stream)
                self.time = gpu.queued

            def query(self):
                return self.time <= gpu.done

            def synchronize(self):
                gpu.waits += 1
                gpu.done = max(gpu.done, self.time)

            def elapsed_time(self, end):
                assert self.query() and end.query(), "CUDA refuses to time an event that it has not reached"
                return 1000 * (end.time - self.time)

        backend = SimpleNamespace(
            Event=Event,
            current_stream=lambda device: f"current stream of {device}",
            is_initialized=lambda: True,
            device_count=lambda: 2,
            memory_allocated=lambda index: [512, 10**9][index],
        )
        seen = {"device": torch.device, "xpu": torch.xpu, "cuda": backend, "get_device_module": lambda _: backend}
        monkeypatch.setattr(stopwatch, "torch", SimpleNamespace(**seen))

    def run(self, seconds):
        self.queued += seconds

    def finish(self, but=0):
        self.done = max(self.done, self.queued - but)
