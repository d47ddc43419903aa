"""What a workload is, and how it is timed and checked."""

import ctypes
import gc
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch


@dataclass
class Race:
    """One job done by us and by each peer. Each callable does all of it and returns its numbers."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    goal: float | None = None  # the least ratio of the fastest peer's time to ours
    tolerance: float | None = 1e-6  # relative and absolute, since most peers work in float32; None compares nothing
    against: str | None = None  # the peer that the goal is set against, if not the fastest


# A workload builds its inputs on a device. It returns a Race, or None if it is a study that prints its own findings.
Workload = Callable[[torch.device], Race | None]
WORKLOADS: dict[str, Workload] = {}


def workload(name: str) -> Callable[[Workload], Workload]:
    """Register a workload. The first line of its docstring describes it."""

    def register(build: Workload) -> Workload:
        WORKLOADS[name] = build
        return build

    return register


def epoch(metric: Any, batches: Iterable[Any], step: str = "update") -> Callable[[], Any]:
    """A job that resets the metric, feeds it every batch and computes."""

    def job() -> Any:
        metric.reset()
        feed = getattr(metric, step)
        for batch in batches:
            feed(*batch)
        return metric.compute()

    return job


def timed(job: Callable[[], Any], device: torch.device) -> tuple[float, Any]:
    """The seconds that one call takes, with the device's queue drained on both sides, and its result."""
    wait = torch.accelerator.synchronize if device.type != "cpu" else lambda: None
    gc.collect()
    wait()
    start = time.perf_counter()
    result = job()
    wait()
    return time.perf_counter() - start, result


def run_race(race: Race, device: torch.device, rounds: int = 7, budget: float = 10.0) -> dict[str, float]:
    """Median seconds of "ours" and of each peer, after a first call of each whose results must agree.

    The runners take turns, so that a drift of the machine's speed falls on all. One that has used `budget` seconds
    sits out the remaining rounds. A peer that is not installed is named and left out.
    """
    runners, ours = {"ours": race.ours}, timed(race.ours, device)[1]
    for name, job in race.peers.items():
        try:
            theirs = timed(job, device)[1]
        except ModuleNotFoundError as error:
            print(f"  {name:<40}skipped: {error.name} is not installed")
            continue
        if race.tolerance is not None:
            assert_agree(ours, theirs, race.tolerance, name)
        runners[name] = job
    ours = theirs = None
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, job in runners.items():
            if sum(times[name]) < budget:
                times[name].append(timed(job, device)[0])
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def assert_agree(ours: Any, theirs: Any, tolerance: float, where: str) -> None:
    """Compare every number of the peer's result, through dicts, lists and tuples, with ours."""
    if isinstance(theirs, Mapping):
        for key in theirs:
            assert_agree(ours[key], theirs[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_agree(mine, other, tolerance, f"{where}[{index}]")
    else:
        mine, other = (np.asarray(x.cpu() if torch.is_tensor(x) else x, dtype=np.float64) for x in (ours, theirs))
        assert mine.size == other.size, f"{where} has the shape {other.shape}, and ours {mine.shape}"
        np.testing.assert_allclose(mine, other, rtol=tolerance, atol=tolerance, err_msg=f"{where} disagrees with us")


def peak_bytes(job: Callable[[], Any], device: torch.device) -> int | None:
    """The most memory that one call holds beyond what was in use before it; None where that cannot be read."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # freed pages that the allocator keeps would hide new use
        Path("/proc/self/clear_refs").write_text("5")  # resets the resident high-water mark
    except OSError:
        return None
    before = _resident("VmRSS")
    job()
    return max(_resident("VmHWM") - before, 0)


def _resident(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
