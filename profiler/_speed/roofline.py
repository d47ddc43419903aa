"""The roofline: what limits a model on a machine, and how close it comes to that limit."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from profiler._checks import whole_number
from profiler._results.figures import Figures
from profiler._results.files import PathLike
from profiler._results.report import Report
from profiler._results.table import uncounted_note
from profiler._results.text import Table, Tabular, duration, percent, quantity, table
from profiler._speed.hardware import Hardware, hardware_for, with_tf32
from profiler._speed.plot import plot_layers
from profiler._speed.point import RooflinePoint, identical_layers, operation, summed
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
    "compute-bound one did less arithmetic than counted (Winograd, a causal mask) or used a faster unit (TF32)."
)
_identity = attrgetter("name", "operator", "output_shape")  # of a layer, in a report and in a measurement
_heading = attrgetter("name", "kind", "phase")  # what its row of the table says of it


@dataclass(frozen=True, kw_only=True, repr=False)
class Roofline(Tabular, RooflinePoint):
    """A whole model under the roof, with a point in `layers` for each of the report's. `print` shows a summary.

    `notes` are sentences on what the verdict leaves out, where that matters: reads of inputs, TF32, recomputed work.
    """

    layers: tuple[RooflinePoint, ...]
    uncounted: dict[str, int]
    notes: tuple[str, ...] = field(default=(), compare=False)

    @property
    def ridge(self) -> float:
        """The hardware's ridge, in FLOPs a byte."""
        return self.hardware.ridge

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
        yield f"{self.hardware}."
        by_layers = duration(self.layer_seconds)
        yield f"The {self._subject} as a whole {_verdict(self)}; layer by layer, at least {by_layers}."
        if self._subject == "step":
            backward = math.fsum(layer.seconds for layer in self.layers if layer.phase == "backward")
            yield f"Of that, {duration(self.layer_seconds - backward)} are forward and {duration(backward)} backward."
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


def _caveats(report: Report, whole: RooflinePoint) -> Iterator[str]:
    """What a reader of the whole model's verdict should also know."""
    subject = "model" if report.backward is None else "step"
    with_inputs = replace(whole, memory_bytes=report.memory_bytes + report.input_bytes)
    if with_inputs.bound != whole.bound or with_inputs.seconds > 2 * whole.seconds:
        yield (
            f"The traffic leaves out {quantity(report.input_bytes, 'B')} of input reads. "
            f"With them (in Python, include_inputs=True) the {subject} {_verdict(with_inputs)}."
        )
    convolutions = sum(layer.flops for layer in report.layers if layer.macs and "conv" in layer.operator)
    if convolutions and report.dtype == "float32" and (faster := with_tf32(whole.hardware)):
        yield (
            f"By default cuDNN runs float32 convolutions, {percent(convolutions, report.flops)} of these FLOPs, in "
            f"TF32. With all FLOPs at the tfloat32 rate, the ridge is at {faster.ridge:.1f} and the {subject} "
            f"{_verdict(replace(whole, hardware=faster))}."
        )
    if report.recomputed is not None and report.recomputed.flops:
        yield f"Checkpointing recomputes {quantity(report.recomputed.flops)} FLOPs, which the least times leave out."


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
    hardware = hardware_for(hardware, report.dtype, stacklevel=2)
    times: list[float | None] = [None] * len(report.layers)
    if measurement is not None:
        if not isinstance(measurement, Measurement):
            raise TypeError(f"measurement must be what profiler.measure returns, not {type(measurement).__name__}")
        if list(map(_identity, measurement.layers)) != list(map(_identity, report.layers)):
            raise ValueError(
                "the measurement has other layers than the report: use the same model, inputs and formulas"
            )
        times = [layer.seconds for layer in measurement.layers]

    def work(figures: Figures) -> dict[str, Any]:
        moved = figures.memory_bytes + (figures.input_bytes if include_inputs else 0)
        return {"hardware": hardware, "flops": figures.flops, "memory_bytes": moved}

    is_training = any(layer.phase != "forward" for layer in report.layers)
    layers = tuple(
        RooflinePoint(
            name=layer.name,
            kind=layer.kind,
            operator=layer.operator,
            output_shape=layer.output_shape,
            phase=layer.phase if is_training else None,
            measured_seconds=seconds,
            **work(layer),
        )
        for layer, seconds in zip(report.layers, times, strict=True)
    )
    latency = None if measurement is None else measurement.latency
    whole = RooflinePoint(name=report.name, kind="", measured_seconds=latency, **work(report))
    return Roofline(**vars(whole), layers=layers, uncounted=report.uncounted, notes=tuple(_caveats(report, whole)))
