"""A machine as the roofline sees it: a peak rate of arithmetic and a memory bandwidth."""

import contextlib
import math
import numbers
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import torch

from profiler._results.text import quantity

# name: (label, GB/s, {dtype: TFLOP/s}). Dense rates on tensor cores where there are any; docs/roofline.md has sources.
_HOPPER = {"float64": 66.9, "float32": 66.9, "tfloat32": 494.7, "float16": 989.4, "bfloat16": 989.4}
_AMPERE = {"float64": 19.5, "float32": 19.5, "tfloat32": 156, "float16": 312, "bfloat16": 312, "int8": 624}
_PRESETS: dict[str, tuple[str, float, dict[str, float]]] = {
    "v100": ("V100 SXM2", 900, {"float64": 7.8, "float32": 15.7, "float16": 125}),
    "t4": ("T4", 320, {"float32": 8.1, "float16": 65, "int8": 130}),
    "a100": ("A100 SXM 80 GB", 2039, _AMPERE),
    "a100-40gb": ("A100 40 GB", 1555, _AMPERE),
    "h100": ("H100 SXM", 3350, _HOPPER | {"float8": 1978.9, "int8": 1978.9}),
    "h200": ("H200 SXM", 4800, _HOPPER | {"float8": 1978.9, "int8": 1978.9}),
    "l4": ("L4", 300, {"float32": 30.3, "tfloat32": 60, "float16": 121, "bfloat16": 121, "float8": 242, "int8": 242}),
    "rtx4090": (
        "RTX 4090",
        1008,
        {"float32": 82.6, "tfloat32": 82.6, "float16": 165.2, "bfloat16": 165.2, "float8": 330.3, "int8": 660.6},
    ),
}
MEASURABLE = ("float64", "float32", "tfloat32", "float16", "bfloat16")
_ALIASES = {"fp64": "float64", "fp32": "float32", "tf32": "tfloat32", "fp16": "float16", "bf16": "bfloat16"}
_ALIASES |= {"double": "float64", "float": "float32", "half": "float16", "fp8": "float8"}
_ALIASES |= {"qint8": "int8", "quint8": "int8", "uint8": "int8"}
_ALIASES |= {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def dtype_name(dtype: torch.dtype | str) -> str:
    name = str(dtype).lower().removeprefix("torch.")
    return "float8" if name.startswith("float8_") else _ALIASES.get(name, name)


def torch_dtype(
    dtype: torch.dtype | str, allowed: tuple[str, ...] = ("float64", "float32", "float16", "bfloat16")
) -> torch.dtype:
    if dtype_name(dtype) not in allowed:
        raise ValueError(f"dtype must be one of {', '.join(allowed)}, not {dtype!r}")
    return getattr(torch, dtype_name(dtype))


def check_device(device: torch.device | str) -> torch.device:
    try:
        found = torch.empty(0, device=device).device
    except Exception as error:  # each back end has its own way to say that it is missing
        raise ValueError(f"device {str(device)!r} cannot be used: {str(error).splitlines()[0]}") from error
    if found.type == "meta":
        raise ValueError("nothing runs on the meta device, so there is nothing to time")
    return found


def waiter(device: torch.device) -> Callable[[], None]:
    """A function that returns when the device has finished all that it was given."""
    if device.type == "cpu":
        return lambda: None
    backend = torch.get_device_module(device)
    return backend.synchronize if device.type == "mps" else lambda: backend.synchronize(device)


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")


@dataclass(frozen=True)
class Hardware:
    """A peak rate in FLOP/s and a memory bandwidth in bytes/s.

    Attributes:
        dtype: The one that the peak holds for, if known.
        device: Its type, such as "cpu" or "cuda", if known. A timing from another type of device is refused.
        tfloat32_flops: The peak for float32 operators that torch runs in TF32, if it has one. A preset knows its own.

    >>> Hardware(peak_flops=10e12, bandwidth=500e9).ridge
    20.0
    >>> print(Hardware.preset("a100", "bfloat16"))
    A100 SXM 80 GB, bfloat16: 312.0 TFLOP/s, 2.039 TB/s, ridge at 153.0 FLOPs a byte
    """

    peak_flops: float
    bandwidth: float
    name: str = "hardware"
    dtype: str | None = None
    _: KW_ONLY
    device: str | None = field(default=None, compare=False)
    tfloat32_flops: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        _check_positive(peak_flops=self.peak_flops, bandwidth=self.bandwidth)
        for name, rate in (("peak_flops", self.peak_flops), ("bandwidth", self.bandwidth)):
            object.__setattr__(self, name, rate if type(rate) is int else float(rate))  # torch.load refuses NumPy's
        if self.dtype is not None:
            object.__setattr__(self, "dtype", dtype_name(self.dtype))
        if self.device is not None:
            object.__setattr__(self, "device", torch.device(self.device).type)
        if self.tfloat32_flops is not None:
            _check_positive(tfloat32_flops=self.tfloat32_flops)
            object.__setattr__(self, "tfloat32_flops", float(self.tfloat32_flops))

    @property
    def ridge(self) -> float:
        """The intensity, in FLOPs a byte, from which work is compute-bound."""
        return self.peak_flops / self.bandwidth

    def __str__(self) -> str:
        label = ", ".join(filter(None, (self.name, self.dtype)))
        rates = f"{quantity(float(self.peak_flops), 'FLOP/s')}, {quantity(float(self.bandwidth), 'B/s')}"
        return f"{label}: {rates}, ridge at {self.ridge:.1f} FLOPs a byte"

    @classmethod
    def preset(cls, name: str, dtype: torch.dtype | str = torch.float32) -> "Hardware":
        """The dense rates of "v100", "t4", "a100" (80 GB), "a100-40gb", "h100", "h200", "l4" or "rtx4090"."""
        keys = {re.sub(r"[ _-]", "", key): key for key in _PRESETS}
        if (key := keys.get(re.sub(r"[ _-]", "", str(name).lower()))) is None:
            raise ValueError(f"there is no preset {name!r}; there are: {', '.join(_PRESETS)}")
        label, bandwidth, rates = _PRESETS[key]
        if (kind := dtype_name(dtype)) not in rates:
            raise ValueError(f"the {label} has no rate for {kind}; it has: {', '.join(rates)}")
        return cls(round(rates[kind] * 1e3) * 1e9, bandwidth * 1e9, label, kind, device="cuda")

    @classmethod
    def from_cpu_spec(
        cls,
        *,
        frequency: float,
        vector_bits: int,
        vector_units: int,
        cores: int,
        bandwidth: float,
        fma: bool = True,
        dtype: torch.dtype | str = torch.float32,
    ) -> "Hardware":
        """A CPU from its data sheet: `frequency` in Hz, the vector units of one core, and `bandwidth` in bytes/s.

        >>> Hardware.from_cpu_spec(frequency=3e9, vector_bits=256, vector_units=2, cores=4, bandwidth=50e9).peak_flops
        384000000000.0
        """
        _check_positive(frequency=frequency, vector_bits=vector_bits, vector_units=vector_units, cores=cores)
        if frequency < 1e6:
            raise ValueError(f"frequency is in Hz, such as 3.2e9, not {frequency!r}")
        width = vector_bits / (8 * torch_dtype(dtype, ("float32", "float64")).itemsize)
        peak = frequency * width * vector_units * (2 if fma else 1) * cores
        return cls(peak, bandwidth, "CPU", dtype_name(dtype), device="cpu")

    @classmethod
    def measure(cls, device: torch.device | str = "cpu", dtype: torch.dtype | str = torch.float32) -> "Hardware":
        """The best rates that matrix products and a stream reach on a device, with torch's present thread count.

        "tfloat32" times float32 products with TF32 allowed, and "float32" without, whatever torch is set to. On
        CUDA, "float32" also gives `tfloat32_flops`.
        """
        if (rate := dtype_name(dtype)) not in MEASURABLE:
            raise ValueError(f"dtype must be one of {', '.join(MEASURABLE)}, not {dtype!r}")
        device, kind = check_device(device), torch_dtype(rate.removeprefix("t"))
        if device.type == "cuda":
            name = torch.cuda.get_device_name(device)
        else:
            name = f"{torch.get_num_threads()}-thread CPU" if device.type == "cpu" else device.type

        def peak(with_tf32: bool) -> float:
            with torch.autocast(device.type, enabled=False), _matmul_precision("high" if with_tf32 else "highest"):
                return _peak_flops(device, kind)

        tf32 = peak(with_tf32=True) if rate == "float32" and device.type == "cuda" else None
        rates = peak(with_tf32=rate == "tfloat32"), _bandwidth(device)
        return cls(*rates, f"{name} (measured)", rate, device=device.type, tfloat32_flops=tf32)


def presets_like(hardware: Hardware) -> dict[str, Hardware]:
    """If it is a preset, the same machine at each of its rates, by dtype."""
    for key, (_, _, rates) in _PRESETS.items():
        if hardware.dtype in rates and hardware == Hardware.preset(key, hardware.dtype):
            return {dtype: Hardware.preset(key, dtype) for dtype in rates}
    return {}


@contextlib.contextmanager
def _matmul_precision(precision: str) -> Iterator[None]:
    """Set the precision of float32 products for a while.

    From torch 2.9 on, each back end also has a setting of its own. The general one overwrites those, and cannot be
    read while they contradict it, which "ieee" never does.
    """
    backends: list[Any] = [torch.backends.cuda.matmul, getattr(torch.backends.mkldnn, "matmul", None)]
    with contextlib.ExitStack() as restore:
        for backend in backends:
            if hasattr(backend, "fp32_precision"):
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision(precision)
        yield


def _best_seconds(job: Callable[[], object], device: torch.device, budget: float) -> float:
    """The fastest of the calls that fit in `budget` seconds, and at least of two, since the first is cold."""
    wait, times = waiter(device), [math.inf]
    end = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        wait()
        start = time.perf_counter()
        job()
        wait()
        times.append(time.perf_counter() - start)
    return min(times)


def _peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    """Square products of growing size, until one takes long enough for launching it not to matter."""
    best, generator = 0.0, torch.Generator(device).manual_seed(0)
    for size in (256, 512, 1024, 2048, 4096, 8192):
        left, right, out = torch.randn(3, size, size, generator=generator, device=device, dtype=dtype)
        seconds = _best_seconds(lambda: torch.mm(left, right, out=out), device, 0.4)  # noqa: B023
        best = max(best, 2 * size**3 / seconds)
        if seconds > 0.05:
            break
    return best


def _bandwidth(device: torch.device) -> float:
    """The best of reading, copying and updating arrays that together are eight times the last cache."""
    size = min(max(4 * _last_cache_bytes(device), 2**27), 2**30)  # of each array
    source, target = torch.ones(2, size // 4, dtype=torch.float32, device=device)
    jobs = [(2, lambda: torch.dot(source, target)), (2, lambda: target.copy_(source)), (3, lambda: target.add_(source))]
    return max(arrays * size / _best_seconds(job, device, 0.3) for arrays, job in jobs)


def _last_cache_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return getattr(torch.cuda.get_device_properties(device), "L2_cache_size", 2**27)
    with contextlib.suppress(OSError, ValueError):
        # All last-level caches together: each group of cores may have its own.
        caches = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/cache/index3")
        sizes = {(cache / "shared_cpu_list").read_text(): (cache / "size").read_text() for cache in caches}
        if sizes and device.type == "cpu":
            return sum(1024 * int(size.strip().removesuffix("K")) for size in sizes.values())
    return 2**27
