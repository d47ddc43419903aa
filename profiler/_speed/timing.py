"""Timing a model: the whole forward undisturbed, then each layer in passes of their own."""

import statistics
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from profiler._count.formulas import Cost
from profiler._count.operators import OperatorMode, is_dense, tensors_in
from profiler._results.text import duration, quantity
from profiler._speed.hardware import check_device, waiter
from profiler._trace.model import Example, example_for, initialised, unwrap
from profiler._trace.record import record, uncompiled
from profiler._trace.snapshot import Snapshot, evaluating, reachable_tensors

_LAYER_PASSES = 3


class LayerTime(NamedTuple):
    name: str
    operator: str
    output_shape: tuple[int, ...]
    seconds: float


@dataclass(frozen=True, repr=False)
class Measurement:
    """How long a forward takes.

    Attributes:
        times: The seconds of each timed forward.
        batch_size: The samples in one forward.
        peak_bytes: The most memory in use at once, beyond the weights and inputs. It is the allocator's figure on
            CUDA; elsewhere it is that of live tensors, without the scratch space inside kernels.
        device: Where it ran.
        layers: `(name, operator, output_shape, seconds)` for each of `Report.layers`. Each is timed alone and
            uncompiled, so they need not add up to `latency`.
    """

    times: tuple[float, ...]
    batch_size: int
    peak_bytes: int
    device: str
    layers: tuple[LayerTime, ...]

    @property
    def latency(self) -> float:
        """The median seconds of a forward."""
        return statistics.median(self.times)

    @property
    def spread(self) -> float:
        """The interquartile range of the times, in seconds."""
        low, high = np.percentile(self.times, [25, 75])
        return float(high - low)

    @property
    def throughput(self) -> float:
        """Samples a second."""
        return self.batch_size / self.latency

    def __repr__(self) -> str:
        return (
            f"{duration(self.latency)} on {self.device} (median of {len(self.times)}, spread {duration(self.spread)}), "
            f"{quantity(self.throughput)} samples/s, peak memory {quantity(self.peak_bytes, 'B')}"
        )


def measure(
    model: nn.Module | Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_size: Sequence[int] | Sequence[Sequence[int]] | None = None,
    warmup: int = 3,
    repeats: int | None = None,
    batch_size: int | None = None,
    formulas: Mapping[Any, Callable[..., Cost]] | None = None,
) -> Measurement:
    """Time the model's forward in eval mode, on the device where it lies. The model is left as it was.

    `inputs`, `kwargs`, `input_size` and `formulas` are as for `profile`.

    Args:
        warmup: Forwards before the timed ones.
        repeats: Timed forwards. By default, as many as fit in a second, from 5 to 1000.
        batch_size: For the throughput. By default, the length of the first input: a tensor, or a list of images.
    """
    for name, count, least in (("warmup", warmup, 0), ("repeats", repeats, 1), ("batch_size", batch_size, 1)):
        if (count is not None or name == "warmup") and (type(count) is not int or count < least):
            raise ValueError(f"{name} must be a whole number from {least} up, not {count!r}")
    bare = unwrap(model)
    example = example_for(bare, inputs, kwargs, input_size)
    plain = initialised(bare, example)
    timed = model if plain is bare and "_orig_mod" in getattr(model, "_modules", ()) else plain  # compiled stays so
    devices = sorted(
        {check_device(device) for device in {t.device for t in reachable_tensors(plain, example)}}, key=str
    )
    accelerators = [device for device in devices if device.type != "cpu"]
    waiters = [waiter(device) for device in accelerators]

    def wait() -> None:
        for until_idle in waiters:
            until_idle()

    # These go first, since a recording explains a forward that fails.
    passes = [record(plain, example, formulas, execute=True, synchronize=wait).calls for _ in range(_LAYER_PASSES)]
    layers = tuple(
        LayerTime(
            calls[0].scope.name, calls[0].operator, calls[0].output_shape, statistics.median(c.seconds for c in calls)
        )
        for calls in zip(*passes, strict=False)
    )
    times: list[float] = []
    with evaluating(plain, example) as snapshot:
        given = Snapshot(example)  # a forward may fill a cache that it is given; each must start from the same one

        def forward(module: nn.Module) -> float:
            wait()
            start = time.perf_counter()
            module(*example.args, **example.kwargs)
            wait()
            seconds = time.perf_counter() - start
            given.restore()
            return seconds

        # The guard saves what this forward overwrites, so that the timed ones need no watching.
        with uncompiled(), snapshot.guard(), given.guard(), _LiveBytes() as live:
            plain(*example.args, **example.kwargs)
        given.restore()
        for _ in range(warmup):
            forward(timed)
        while len(times) < (repeats or 1000) and (repeats or len(times) < 5 or sum(times) < 1):
            times.append(forward(timed))
        on_cuda = [device for device in accelerators if device.type == "cuda"]
        peak = _cuda_peak(lambda: forward(timed), on_cuda) if on_cuda else live.peak
    device = ", ".join(map(str, accelerators)) or "cpu"
    return Measurement(tuple(times), batch_size or _batch_size(example), peak, device, layers)


def _batch_size(example: Example) -> int:
    for value in [*example.args, *example.kwargs.values()]:
        if isinstance(value, list) and value and all(isinstance(item, Tensor) and item.dim() == 3 for item in value):
            return len(value)
        for tensor in reachable_tensors(value):
            return len(tensor) if tensor.dim() > 1 else 1
    return 1


def _cuda_peak(forward: Callable[[], object], devices: list[torch.device]) -> int:
    for device in devices:
        torch.cuda.reset_peak_memory_stats(device)
    before = sum(map(torch.cuda.memory_allocated, devices))
    forward()
    return sum(map(torch.cuda.max_memory_allocated, devices)) - before


class _LiveBytes(OperatorMode):
    """Follows the memory of the tensors that operators make, until each is freed."""

    def __init__(self) -> None:
        super().__init__(self._run)
        self.peak = self._live = 0

    def _run(self, func: Any, args: tuple, kwargs: dict) -> Any:
        output = func(*args, **kwargs)
        old = [tensor.untyped_storage() for tensor in tensors_in([args, list(kwargs.values())]) if is_dense(tensor)]
        for tensor in tensors_in(output):
            if is_dense(tensor) and not any(tensor.untyped_storage() is storage for storage in old):
                old.append(storage := tensor.untyped_storage())
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return output

    def _add(self, size: int) -> None:
        self._live += size
        self.peak = max(self.peak, self._live)
