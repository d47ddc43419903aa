"""A Lightning callback that logs how well training uses the hardware."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from profiler._checks import whole_number
from profiler._results.report import Report
from profiler._results.text import optional
from profiler._speed.hardware import Hardware
from profiler._speed.stopwatch import Stopwatch
from profiler._speed.utilization import WARMUP, Progress, Workload, of_all_ranks, rates
from profiler._trace.example import is_list_of_images
from profiler._trace.snapshot import reachable_tensors

__all__ = ["UtilizationCallback"]

# A Trainer takes only the callbacks of its own package, and Lightning is published under two names.
_OLD_NAME = "lightning.pytorch" not in sys.modules and (
    "pytorch_lightning" in sys.modules or (not find_spec("lightning") and find_spec("pytorch_lightning"))
)
_Callback: Any = optional("pytorch_lightning" if _OLD_NAME else "lightning.pytorch", "lightning").Callback
_MIXED = {"16-mixed": "float16", "bf16-mixed": "bfloat16"}


class UtilizationCallback(_Callback):
    """Logs "mfu", "flops_per_second" and "samples_per_second" of training, for all ranks together.

    Every `log_every_n_steps` it logs the steps that the device has finished since the last time, without waiting or
    communicating. At the end of an epoch it logs the whole epoch. Warm-up, validation, checkpoints and the time
    between epochs are left out.

    Args:
        step: The report of one batch on one rank, from `profile(..., train=True)`, or a function
            `(pl_module, batch) -> Report` that is called on the first batch of each fit. A batch with another number
            of samples costs in proportion.
        hardware: One device: a `Hardware`, or the name of a preset, which is taken at the rate of most of the FLOPs.
        warmup: How many batches are left out at the start of each fit, rounded up to a whole optimiser step.
        samples: Gives the number of samples in a batch. By default it is the length of the batch's first tensor, or
            of its list of images.
        batch_size: How many of those samples the report is of. By default it is a given report's `batch_size`, and
            for a function, the samples of the first batch.
        prefix: Goes before each key, such as "train/".
        prog_bar: Also show the figures in the progress bar.

    >>> import profiler
    >>> callback = UtilizationCallback(lambda module, batch: profiler.profile(module, batch[0], train=True), "h100")
    """

    def __init__(
        self,
        step: Report | Callable[[Any, Any], Report],
        hardware: Hardware | str,
        *,
        warmup: int = WARMUP,
        samples: Callable[[Any], int] | None = None,
        batch_size: int | None = None,
        prefix: str = "",
        prog_bar: bool = False,
    ) -> None:
        if not isinstance(step, Report) and (isinstance(step, torch.nn.Module) or not callable(step)):
            raise TypeError(
                f"step must be a report, or a function (pl_module, batch) that returns one, not {type(step).__name__}"
            )
        if isinstance(hardware, str):
            Hardware.preset(hardware)  # a wrong name should not wait for the first batch
        elif not isinstance(hardware, Hardware):
            raise TypeError(f"hardware must be a profiler.Hardware or a preset's name, not {type(hardware).__name__}")
        if samples is not None and not callable(samples):
            raise TypeError(f"samples must be a function of the batch, not {samples!r}")
        self._step, self._hardware, self._count = step, hardware, samples or _samples_in
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        self._warmup = whole_number("warmup", warmup, 0)
        self._prefix, self._prog_bar = prefix, prog_bar
        self._is_interrupted = True  # while it is, the time until the next batch starts is left out

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._workload: Workload | None = None
        self._warmup_left, self._is_warm = self._warmup, not self._warmup
        self._global_step, self._samples = trainer.global_step, 0
        self._start_epoch(trainer)  # a run that resumes within an epoch has no start of that epoch

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._samples = whole_number("the number of samples in a batch", self._count(batch), 0)
        if self._workload is None:
            self._workload = self._first_workload(trainer, pl_module, batch)
        if self._is_interrupted:
            self._watch.skip()
            self._is_interrupted = False

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        before, self._global_step = self._global_step, trainer.global_step
        samples, self._samples = self._samples, 0
        if batch is None and not samples:  # Lightning skips such a batch, and never starts it
            return
        if not self._is_warm:
            self._warmup_left -= 1
            has_stepped = trainer.global_step > before or not pl_module.automatic_optimization
            self._is_warm = self._warmup_left <= 0 and has_stepped
            self._watch.skip()
            return
        self._watch.step(samples)
        every = trainer.log_every_n_steps
        if every and trainer.global_step // every > before // every:
            self._log_finished_steps(trainer, pl_module)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._is_interrupted = True

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._is_interrupted = True

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        watch = self._watch
        watch.wait()
        progress = self._progress(trainer, watch.samples, watch.seconds)
        figures = rates(of_all_ranks(progress, watch.device) if trainer.world_size > 1 else [progress])
        if not math.isnan(figures["mfu"]):
            # The ranks agree already, but Lightning warns about an epoch's value that it has not reduced itself.
            self._log(pl_module, figures, sync_dist=True, reduce_fx="max")
        self._start_epoch(trainer)

    def _start_epoch(self, trainer: Any) -> None:
        self._watch = Stopwatch(trainer.strategy.root_device)
        self._logged_samples, self._logged_seconds = 0, 0.0
        self._is_interrupted = True

    def _first_workload(self, trainer: Any, pl_module: Any, batch: Any) -> Workload:
        if isinstance(self._step, Report):
            report, batch_size = self._step, self._batch_size
        else:
            report, batch_size = self._step(pl_module, batch), self._batch_size or self._samples
        if not isinstance(report, Report):
            raise TypeError(f"step must return what profiler.profile returns, not {type(report).__name__}")
        if report.backward is None:
            raise ValueError("the report is of a forward, which is a part of a step's work: profile with train=True")
        dtype = _MIXED.get(trainer.precision)
        if dtype is not None and report.dtype == "float32":  # the Trainer's autocast changes no count, but the rate
            layers = tuple(replace(row, dtype=dtype) if row.dtype == "float32" else row for row in report.layers)
            report = replace(report, dtype=dtype, layers=layers)
        return Workload(report, self._hardware, batch_size)

    def _progress(self, trainer: Any, samples: int, seconds: float) -> Progress:
        """This rank's share. With tensor parallelism, several ranks are given the same batch and split its work."""
        if self._workload is None:
            return Progress()
        replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", trainer.world_size)
        return self._workload.progress(samples * replicas / trainer.world_size, seconds)

    def _log_finished_steps(self, trainer: Any, pl_module: Any) -> None:
        watch = self._watch
        if watch.seconds > self._logged_seconds:
            samples, seconds = watch.samples - self._logged_samples, watch.seconds - self._logged_seconds
            progress = self._progress(trainer, samples, seconds)
            self._logged_samples, self._logged_seconds = watch.samples, watch.seconds
            figures = rates([progress] * trainer.world_size)  # the exchange of gradients keeps the ranks in step
            # Lightning would copy a float to the device and read it back, and both make the host wait.
            on_host = {key: torch.tensor(value, dtype=torch.float64, device="cpu") for key, value in figures.items()}
            self._log(pl_module, on_host)

    def _log(self, pl_module: Any, figures: Mapping[str, Any], **options: Any) -> None:
        named = {self._prefix + key: value for key, value in figures.items()}
        pl_module.log_dict(named, prog_bar=self._prog_bar, **options)


def _samples_in(batch: Any) -> int:
    """The length of a batch's first tensor, or of its list of images.

    >>> _samples_in({"input_ids": torch.ones(4, 9)}), _samples_in(([torch.ones(3, 8, 8)] * 2, "targets"))
    (4, 2)
    """
    parts = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, list | tuple) else [batch]
    for part in parts:
        if is_list_of_images(list(part) if isinstance(part, tuple) else part):
            return len(part)
        for tensor in [part] if isinstance(part, Tensor) else reachable_tensors(part):
            if tensor.dim():
                return tensor.size(0)
    raise ValueError(
        f"UtilizationCallback finds no tensor in a batch of type {type(batch).__name__}, so it cannot count the "
        "samples. Give samples=lambda batch: ..."
    )
