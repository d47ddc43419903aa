"""The roofline: what limits a model on a machine, and how close it comes to that limit."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from profiler._checks import whole_number
from profiler._results.figures import Layer
from profiler._results.files import PathLike
from profiler._results.report import Report
from profiler._results.table import uncounted_note
from profiler._results.text import Table, Tabular, duration, percent, quantity, table
from profiler._speed.hardware import Hardware
from profiler._speed.peaks import Peaks
from profiler._speed.plot import plot_layers
from profiler._speed.point import RooflinePoint, identical_layers, machines, operation, summed
from profiler._speed.timing import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = (
    *("Kind", "Pass", "FLOPs/byte", "Bound", "Attainable", "Least time"),
    *("Measured", "Achieved", "Of bound", "Lost", "Note"),
)
_SUMS = "A row marked xN stands for N identical layers, and its times are the sum over all N."
_ABOVE_ROOF = (
    "Above the roof: faster than the hardware's figures allow. A memory-bound layer's data stayed in cache; a "
    "compute-bound one did less arithmetic than counted (Winograd) or used a faster unit than the peak's."
)
_identity = attrgetter("name", "operator", "output_shape")  # of a layer, in a report and in a measurement
_heading = attrgetter("name", "kind", "phase")  # what its row of the table says of it


@dataclass(frozen=True, kw_only=True, repr=False)
class Roofline(Tabular, RooflinePoint):
    """A whole model under the roof, with a point in `layers` for each of the report's and then each recomputed one.

    `print` shows a summary. `notes` are sentences on what the report could not tell.
    """

    layers: tuple[RooflinePoint, ...]
    uncounted: dict[str, int]
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def layer_seconds(self) -> float:
        """The sum of the layers' least times. It is above `seconds`, which lets one's traffic hide behind another."""
        return math.fsum(layer.seconds for layer in self.layers)

    def worst(self, count: int = 10) -> list[RooflinePoint]:
        """The layers that lose the most time against their bounds; without a measurement, that need the most."""
        count = whole_number("count", count, 0)
        return sorted(filter(_is_working, self.layers), key=_badness, reverse=True)[:count]

    def table(self, count: int = 10, *, collapse: bool = True) -> Table:
        """The `count` worst layers, any others that are above the roof, and the whole model.

        Identical layers share one row, marked such as "x12", and are ranked by the sum of their times. With
        `collapse=False` each has its own.
        """
        count = whole_number("count", count, 0)
        working = list(filter(_is_working, self.layers))
        groups = identical_layers(working) if collapse else [[layer] for layer in working]
        ranked = sorted(groups, key=lambda group: math.fsum(map(_badness, group)), reverse=True)
        above = [group for group in ranked[count:] if any(layer.above_roof for layer in group)]
        shown = ranked[:count] + above[:count]
        namesakes = Counter(_heading(group[0]) for group in groups)
        rows = []
        for group in shown:
            remarks = [operation(group[0]) if namesakes[_heading(group[0])] > 1 else "", _remark(group)]
            rows.append([*_cells(summed(group, "(model)")), ", ".join(filter(None, remarks))])
        whole = [f"Whole {self._subject}", *_cells(self)[1:], _remark([self])]
        notes = [_SUMS] if any(len(group) > 1 for group in shown) else []
        first = "Layers that need the most time" if self.measured_seconds is None else "Layers that lose the most time"
        columns = (first, *_COLUMNS)
        left = [columns.index(title) for title in (first, "Kind", "Pass", "Bound", "Note")]
        return table(columns, rows, left, whole, [*notes, *self._summary()])

    @property
    def _subject(self) -> str:
        return "step" if {"forward", "backward"} <= {layer.phase for layer in self.layers} else "model"

    def _summary(self) -> Iterator[str]:
        yield from (f"{machine}." for machine in machines([self, *self.layers]))
        by_layers = duration(self.layer_seconds)
        yield f"The {self._subject} as a whole {_verdict(self)}; layer by layer, at least {by_layers}."
        if self._subject == "step":
            forward, backward, again = (
                math.fsum(layer.seconds for layer in self.layers if layer.phase == phase)
                for phase in ("forward", "backward", "recomputed")
            )
            recomputed = f", {duration(again)} recomputed" if again else ""
            yield f"Of that, {duration(forward)} are forward{recomputed} and {duration(backward)} backward."
        bounds = [layer.bound for layer in self.layers if layer.flops]
        yield f"{bounds.count('memory')} of its {len(bounds)} layers with FLOPs are memory-bound."
        yield from self.notes
        if any(point.above_roof for point in (self, *self.layers)):
            yield _ABOVE_ROOF
        if self.uncounted:
            yield uncounted_note(self.uncounted)

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The roofs on log-log axes, with each layer as a point sized by its time. It is saved to `path` if given."""
        return plot_layers(self, self.layers, self._subject, path, ax)

    def to_dict(self) -> dict[str, Any]:
        """The whole, its hardware, its notes and its layers, in types that JSON has."""
        hardware = {**vars(self.hardware), "ridge": self.ridge}
        details = {"layer_seconds": self.layer_seconds, "uncounted": dict(self.uncounted), "hardware": hardware}
        layers = [layer.to_dict() for layer in self.layers]
        return {**super().to_dict(), **details, "notes": list(self.notes), "layers": layers}


def _is_working(layer: RooflinePoint) -> bool:
    return bool(layer.seconds or layer.measured_seconds)


def _badness(layer: RooflinePoint) -> float:
    return layer.seconds if layer.lost_seconds is None else layer.lost_seconds


def _verdict(point: RooflinePoint) -> str:
    return f"is {point.bound}-bound and takes at least {duration(point.seconds)}" if point.bound else "does no work"


def _cells(point: RooflinePoint) -> list[str]:
    cells = [point.name, point.kind, point.phase or ""]
    cells += [f"{point.intensity:.2f}" if point.flops else "-", point.bound or "-"]
    cells += [quantity(float(point.attainable_flops), "FLOP/s") if point.flops else "-", duration(point.seconds)]
    if not point.measured_seconds:
        return [*cells, *[""] * 4]
    cells += [duration(point.measured_seconds), quantity(point.achieved_flops or 0, "FLOP/s") if point.flops else "-"]
    return [*cells, percent(point.seconds, point.measured_seconds), duration(point.lost_seconds or 0)]


def _remark(group: Sequence[RooflinePoint]) -> str:
    if above := sum(point.above_roof for point in group):
        return "above the roof" if above == len(group) else f"{above} of {len(group)} above the roof"
    return "counted as folded" if group[0].measured_seconds and not group[0].bound else ""


def _notes(report: Report) -> Iterator[str]:
    if report.own_input_bytes is None:
        yield "An earlier version saved this report, without its masks, its own inputs and its layers' dtypes."
    if report._has_unread_masks:
        yield "A mask of attention has no values, as on the meta device, so all its scores count. Give it on the CPU."


def _layer_times(report: Report, hardware: Hardware, measurement: Measurement) -> list[float]:
    if not isinstance(measurement, Measurement):
        raise TypeError(f"measurement must be what profiler.measure returns, not {type(measurement).__name__}")
    if list(map(_identity, measurement.layers)) != list(map(_identity, report.layers)):
        raise ValueError("the measurement has other layers than the report: use the same model, inputs and formulas")
    if hardware.device and not measurement.device.startswith(hardware.device):
        raise ValueError(
            f"the timing is from {measurement.device}, but the roof is that of {hardware.name}, a {hardware.device} "
            "device. Leave the timing out, or take the roof of the device that ran: Hardware.measure(device), or "
            "--hardware measure"
        )
    return [layer.seconds for layer in measurement.layers]


def _traffic(layer: Layer, include_inputs: bool | None) -> int:
    if include_inputs is None:
        return layer.memory_bytes + layer.own_input_bytes
    if include_inputs:
        return layer.memory_bytes + layer.input_bytes
    return 0 if layer.phase == "recomputed" else layer.memory_bytes


def roofline(
    report: Report,
    hardware: Hardware | str,
    measurement: Measurement | None = None,
    *,
    include_inputs: bool | None = None,
) -> Roofline:
    """Place a profiled model and each of its layers under a machine's roof.

    Args:
        report: From `profile`.
        hardware: A `Hardware`, or the name of a preset. On a preset each layer runs at the rate of its own dtype.
        measurement: From `measure` on the same model, inputs and type of device. It adds what was achieved.
        include_inputs: By default the traffic is the weights, the outputs and one read of the model's own inputs.
            True counts all that each layer reads, and False only the report's `memory_bytes`.

    >>> import torch, profiler
    >>> report = profiler.profile(torch.nn.Linear(1000, 1000), input_size=(1, 1000))
    >>> roof = roofline(report, Hardware(peak_flops=1e12, bandwidth=1e11))
    >>> roof.bound, round(roof.intensity, 3), roof.seconds
    ('memory', 0.499, 4.012e-05)
    """
    if not isinstance(report, Report):
        raise TypeError(f"report must be what profiler.profile returns, not {type(report).__name__}")
    work = report.layers + (report.recomputed.layers if report.recomputed else ())
    peaks = Peaks(hardware, report, work, stacklevel=2)
    times = [] if measurement is None else _layer_times(report, peaks.main, measurement)
    is_training = any(layer.phase != "forward" for layer in work)
    layers = tuple(
        RooflinePoint(
            name=layer.name,
            kind=layer.kind,
            operator=layer.operator,
            output_shape=layer.output_shape,
            phase=layer.phase if is_training else None,
            hardware=machine,
            flops=layer.unmasked_flops,
            memory_bytes=_traffic(layer, include_inputs),
            measured_seconds=seconds,
        )
        for layer, machine, seconds in zip(work, peaks.of_layers, chain(times, repeat(None)), strict=False)
    )
    return Roofline(
        name=report.name,
        kind="",
        hardware=peaks.main,
        flops=sum(layer.flops for layer in layers),
        memory_bytes=sum(layer.memory_bytes for layer in layers),
        measured_seconds=None if measurement is None else measurement.latency,
        _mean_peak=peaks.mean,
        layers=layers,
        uncounted=report.uncounted,
        notes=tuple(_notes(report)),
    )
