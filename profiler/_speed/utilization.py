"""How well a running loop uses its hardware: the FLOPs of a report, over the loop's time and the devices' peak."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from profiler._checks import whole_number
from profiler._profile import UncountedWarning
from profiler._results.report import Report
from profiler._speed.hardware import Hardware, check_device
from profiler._speed.peaks import Peaks
from profiler._speed.stopwatch import Stopwatch, busiest_device

WARMUP = 3


class Progress(NamedTuple):
    """What one rank has done in its timed steps, and the FLOP/s that it could reach."""

    flops: float = 0.0
    samples: float = 0.0
    seconds: float = 0.0
    peak_flops: float = 0.0


def rates(ranks: Sequence[Progress]) -> dict[str, float]:
    """The figures of ranks that work side by side: all their work, over the time of the one that took longest."""
    seconds = max(rank.seconds for rank in ranks) or math.nan
    flops_per_second = sum(rank.flops for rank in ranks) / seconds
    mfu = flops_per_second / (sum(rank.peak_flops for rank in ranks) or math.nan)
    if mfu > 1:
        warnings.warn(
            "the MFU is above 1, which no device can reach. Check the hardware, and that the report is of the work "
            "that each step does, with the same autocast",
            stacklevel=3,
        )
    samples_per_second = sum(rank.samples for rank in ranks) / seconds
    return {"mfu": mfu, "flops_per_second": flops_per_second, "samples_per_second": samples_per_second}


def of_all_ranks(progress: Progress, device: torch.device | None, group: Any = None) -> list[Progress]:
    """Each rank's work, by one collective. `device` carries the message if the group cannot send from the CPU."""
    size = dist.get_world_size(group) if dist.is_available() and dist.is_initialized() else 1
    if size <= 1:
        return [progress]
    served = [pair.partition(":")[0] for pair in dist.get_backend_config(group).split(",")]
    choices = [torch.device("cpu"), device or busiest_device(), torch.device(served[0])]
    carrier = next(choice for choice in choices if choice.type in served)
    ours = torch.tensor(progress, dtype=torch.float64, device=carrier)
    everyone = [torch.empty_like(ours) for _ in range(size)]
    dist.all_gather(everyone, ours, group=group)
    return [Progress(*row) for row in torch.stack(everyone).tolist()]


class Workload:
    """A report on a piece of hardware, checked: it turns samples and seconds into `Progress`."""

    def __init__(self, step: Report, hardware: Hardware | str, batch_size: int | None) -> None:
        if not isinstance(step, Report):
            raise TypeError(f"step must be what profiler.profile returns, not {type(step).__name__}")
        peaks = Peaks(hardware, step, step.layers, stacklevel=3)
        if batch_size is None and not step.batch_size:
            raise ValueError("the report does not say how many samples it is of: give batch_size")
        self.batch_size = whole_number("batch_size", step.batch_size if batch_size is None else batch_size, 1)
        self._flops = sum(layer.unmasked_flops for layer in step.layers)
        self._peak = max(peaks.main.peak_flops, peaks.mean)  # the mean, if some layers are faster than most
        if step.uncounted:
            message = f"the MFU and the FLOP/s will be too low: the report has no count for {', '.join(step.uncounted)}"
            warnings.warn(message, UncountedWarning, stacklevel=3)

    def progress(self, samples: float, seconds: float, devices: int = 1) -> Progress:
        return Progress(self._flops * samples / self.batch_size, samples, seconds, self._peak * devices)


class Utilization:
    """Measures a loop's model FLOPs utilisation (MFU), its FLOP/s and its samples a second.

    Call `step()` at the end of each step, and `compute()` whenever you want the figures.

    Args:
        step: From `profile`: what one batch costs on one rank. A forward's report serves for inference.
        hardware: One device: a `Hardware`, or the name of a preset, which is taken at the rate of most of the FLOPs.
        warmup: How many calls of `step()` are left out. The clock starts at the last of them; with 0, it starts now.
        micro_batches: How many such batches run for each call of `step()`, with gradient accumulation.
        batch_size: How many samples the report is of, if `step.batch_size` is not that. It does not scale the FLOPs.
        devices: How many devices share each step, when one model is split over several. If they belong to several
            ranks, `process_group` must hold just one rank of each copy of the model.
        device: The device whose clock is read. By default it is the GPU on which this process holds the most memory
            when the clock starts, and else the CPU.
        process_group: The ranks that `compute()` adds up; all of them by default.
        sync: Whether `compute()` adds up the ranks. Without it, the figures are this rank's.

    >>> import profiler
    >>> model, x = torch.nn.Linear(64, 64), torch.ones(8, 64)
    >>> meter = Utilization(profiler.profile(model, x), "h100")
    >>> for _ in range(10):
    ...     y = model(x)
    ...     meter.step()
    >>> list(meter.compute())
    ['mfu', 'flops_per_second', 'samples_per_second']
    """

    def __init__(
        self,
        step: Report,
        hardware: Hardware | str,
        *,
        warmup: int = WARMUP,
        micro_batches: int = 1,
        batch_size: int | None = None,
        devices: int = 1,
        device: torch.device | str | None = None,
        process_group: "dist.ProcessGroup | None" = None,
        sync: bool = True,
    ) -> None:
        self._workload = Workload(step, hardware, batch_size)
        self._warmup = whole_number("warmup", warmup, 0)
        self._step_samples = self._workload.batch_size * whole_number("micro_batches", micro_batches, 1)
        self._devices = whole_number("devices", devices, 1)
        self._device = None if device is None else check_device(device)
        self._group, self._sync = process_group, sync
        self._pauses = 0
        self.reset()

    def step(self, samples: int | None = None) -> None:
        """Mark the end of a step. It neither waits for the device nor communicates.

        Args:
            samples: This rank's samples since the last call, over all micro-batches, if they are not the usual
                number. The FLOPs are scaled in proportion.
        """
        samples = self._step_samples if samples is None else whole_number("samples", samples, 0)
        if self._pauses:
            return
        if self._warmup_left:
            self._warmup_left -= 1
            if not self._warmup_left:
                self._watch.skip()
        else:
            self._watch.step(samples)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """A context whose time and steps are left out, for validation or a checkpoint. It does not wait either."""
        if not self._pauses and not self._warmup_left:
            self._watch.keep()
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._warmup_left:
                self._watch.skip()

    def compute(self) -> dict[str, float]:
        """The "mfu" (a share of 1), "flops_per_second" and "samples_per_second" of the timed steps; NaN without any.

        It waits for the device to finish those steps. Every rank of the group must call it, unless `sync` is off.
        """
        watch = self._watch
        watch.wait()
        progress = self._workload.progress(watch.samples, watch.seconds, self._devices)
        return rates(of_all_ranks(progress, watch.device, self._group) if self._sync else [progress])

    def reset(self, *, warmup: int | None = None) -> None:
        """Forget all steps and warm up again, for `warmup` steps if that is given. With 0, the clock starts now."""
        self._warmup_left = self._warmup if warmup is None else whole_number("warmup", warmup, 0)
        self._watch = Stopwatch(self._device)
        if not self._warmup_left:
            self._watch.skip()
