"""The roofline: what limits a model on a machine, and how close it comes to that limit."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from profiler._results.figures import Figures
from profiler._results.files import PathLike
from profiler._results.report import Report
from profiler._results.table import uncounted_note
from profiler._results.text import Table, Tabular, duration, percent, quantity, table
from profiler._speed.hardware import Hardware, dtype_name
from profiler._speed.plot import plot_layers
from profiler._speed.timing import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ABOVE_ROOF = (
    "Above the roof: faster than the hardware's figures allow. A memory-bound layer's data stayed in cache; a "
    "compute-bound one did less arithmetic than counted (Winograd, a causal mask) or used a faster unit (TF32)."
)


@dataclass(frozen=True, kw_only=True)
class RooflinePoint:
    """A layer or a model under the roof. The figures that need a measurement are None without one."""

    name: str
    kind: str
    hardware: Hardware
    flops: int
    memory_bytes: int
    measured_seconds: float | None = None

    @property
    def intensity(self) -> float:
        """FLOPs a byte."""
        return self.flops / self.memory_bytes if self.memory_bytes else math.inf if self.flops else 0.0

    @property
    def attainable_flops(self) -> float:
        """The most FLOP/s that this intensity allows."""
        return min(self.hardware.peak_flops, self.hardware.bandwidth * self.intensity)

    @property
    def bound(self) -> Literal["compute", "memory"] | None:
        """ "memory" below the ridge and "compute" from it on; None for a view or a folded BatchNorm."""
        if not self.flops and not self.memory_bytes:
            return None
        return "compute" if self.intensity >= self.hardware.ridge else "memory"

    @property
    def seconds(self) -> float:
        """The least time: that of the arithmetic or that of the traffic, whichever is longer."""
        return max(self.flops / self.hardware.peak_flops, self.memory_bytes / self.hardware.bandwidth)

    @property
    def achieved_flops(self) -> float | None:
        """The FLOP/s that were measured."""
        return self.flops / self.measured_seconds if self.measured_seconds else None

    @property
    def efficiency(self) -> float | None:
        """The share of the bound that was reached: the least time over the measured time. It is not clipped at 1."""
        return self.seconds / self.measured_seconds if self.measured_seconds else None

    @property
    def lost_seconds(self) -> float | None:
        """The measured time beyond the least time."""
        return None if self.measured_seconds is None else self.measured_seconds - self.seconds

    @property
    def above_roof(self) -> bool:
        """Whether it ran faster than its bound, which happens when its data stays in cache."""
        return (self.efficiency or 0) > 1

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "kind", "flops", "memory_bytes", "intensity", "bound", "attainable_flops", "seconds")
        measured = ("measured_seconds", "achieved_flops", "efficiency", "lost_seconds", "above_roof")
        return {name: getattr(self, name) for name in (*names, *measured)}


@dataclass(frozen=True, kw_only=True, repr=False)
class Roofline(Tabular, RooflinePoint):
    """A whole model under the roof, with a point in `layers` for each of the report's. `print` shows a summary."""

    layers: tuple[RooflinePoint, ...]
    uncounted: dict[str, int]

    @property
    def ridge(self) -> float:
        return self.hardware.ridge

    @property
    def layer_seconds(self) -> float:
        """The sum of the layers' least times. It is above `seconds`, which lets one's traffic hide behind another."""
        return math.fsum(layer.seconds for layer in self.layers)

    def worst(self, count: int = 10) -> list[RooflinePoint]:
        """The layers that lose the most time against their bounds; without a measurement, that need the most."""
        if type(count) is not int or count < 0:
            raise ValueError(f"count must be a whole number from 0 up, not {count!r}")
        working = [layer for layer in self.layers if layer.seconds or layer.measured_seconds]
        return sorted(working, key=lambda p: p.seconds if p.lost_seconds is None else p.lost_seconds, reverse=True)[
            :count
        ]

    def table(self, count: int = 10) -> Table:
        """The `count` worst layers, any others that are above the roof, and the whole model."""
        shown = self.worst(count)
        above = [layer for layer in self.layers if layer.above_roof]
        shown += [layer for layer in above if not any(layer is other for other in shown)][:count]
        bounds = [layer.bound for layer in self.layers if layer.flops]
        notes = [
            f"{self.hardware}.",
            f"The model as a whole is {self.bound or 'not '}-bound and takes at least {duration(self.seconds)}; "
            f"layer by layer, at least {duration(self.layer_seconds)}.",
            f"{bounds.count('memory')} of its {len(bounds)} layers with FLOPs are memory-bound.",
        ]
        if above or self.above_roof:
            notes.append(_ABOVE_ROOF)
        if self.uncounted:
            notes.append(uncounted_note(self.uncounted))
        first = "Layers that need the most time" if self.measured_seconds is None else "Layers that lose the most time"
        columns = (first, "Kind", "FLOPs/byte", "Bound", "Attainable", "Least time")
        measured = ("Measured", "Achieved", "Of bound", "Lost", "Note")
        whole = ["Whole model", *_cells(self)[1:]]
        return table((*columns, *measured), map(_cells, shown), (0, 1, 3, 10), whole, notes)

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The roofs on log-log axes, with each layer as a point sized by its time. It is saved to `path` if given."""
        return plot_layers(self, path, ax)

    def to_dict(self) -> dict[str, Any]:
        hardware = {**vars(self.hardware), "ridge": self.ridge}
        details = {"layer_seconds": self.layer_seconds, "uncounted": dict(self.uncounted), "hardware": hardware}
        return {**super().to_dict(), **details, "layers": [layer.to_dict() for layer in self.layers]}


def _cells(point: RooflinePoint) -> list[str]:
    cells = [point.name or "(model)", point.kind, f"{point.intensity:.2f}" if point.flops else "-", point.bound or "-"]
    cells += [quantity(float(point.attainable_flops), "FLOP/s") if point.flops else "-", duration(point.seconds)]
    if not point.measured_seconds:
        return [*cells, *[""] * 5]
    cells += [duration(point.measured_seconds), quantity(point.achieved_flops or 0, "FLOP/s") if point.flops else "-"]
    cells += [percent(point.seconds, point.measured_seconds), duration(point.lost_seconds or 0)]
    return [*cells, "above the roof" if point.above_roof else "" if point.bound else "counted as folded"]


def roofline(
    report: Report, hardware: Hardware | str, measurement: Measurement | None = None, *, include_inputs: bool = False
) -> Roofline:
    """Place a profiled model and each of its layers under a machine's roof.

    Args:
        report: From `profile`.
        hardware: A `Hardware`, or the name of a preset, which is taken at the report's dtype.
        measurement: From `measure` on the same model and inputs. It adds what was achieved.
        include_inputs: Count the bytes that layers read from their inputs too, and not only weights and outputs.

    >>> import torch, profiler
    >>> report = profiler.profile(torch.nn.Linear(1000, 1000), input_size=(1, 1000))
    >>> roof = roofline(report, Hardware(peak_flops=1e12, bandwidth=1e11))
    >>> roof.bound, round(roof.intensity, 3), roof.seconds
    ('memory', 0.499, 4.008e-05)
    """
    if not isinstance(report, Report):
        raise TypeError(f"report must be what profiler.profile returns, not {type(report).__name__}")
    if isinstance(hardware, str):
        hardware = Hardware.preset(hardware, report.dtype or "float32")
    if not isinstance(hardware, Hardware):
        raise TypeError(f"hardware must be a profiler.Hardware or a preset's name, not {type(hardware).__name__}")
    if report.dtype and hardware.dtype and dtype_name(report.dtype) != hardware.dtype.removeprefix("t"):
        message = f"the model was profiled in {report.dtype}, but the peak of {hardware.name} is for {hardware.dtype}"
        warnings.warn(message, stacklevel=2)
    times: list[float | None] = [None] * len(report.layers)
    if measurement is not None:
        if not isinstance(measurement, Measurement):
            raise TypeError(f"measurement must be what profiler.measure returns, not {type(measurement).__name__}")
        if [row[:3] for row in measurement.layers] != [
            (row.name, row.operator, row.output_shape) for row in report.layers
        ]:
            raise ValueError(
                "the measurement has other layers than the report: use the same model, inputs and formulas"
            )
        times = [layer.seconds for layer in measurement.layers]

    def work(figures: Figures) -> dict[str, Any]:
        moved = figures.memory_bytes + (figures.input_bytes if include_inputs else 0)
        return {"hardware": hardware, "flops": figures.flops, "memory_bytes": moved}

    layers = tuple(
        RooflinePoint(name=layer.name, kind=layer.kind, measured_seconds=seconds, **work(layer))
        for layer, seconds in zip(report.layers, times, strict=True)
    )
    latency = None if measurement is None else measurement.latency
    return Roofline(
        name=report.name, kind="", measured_seconds=latency, layers=layers, uncounted=report.uncounted, **work(report)
    )
