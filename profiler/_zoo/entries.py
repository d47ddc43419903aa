"""The results of `compare`: a row for each model, batch size and mode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from profiler._results.files import PathLike
from profiler._results.memory import PARTS, Memory
from profiler._results.report import Report
from profiler._results.saved import calls_text, input_text
from profiler._results.table import uncounted_note
from profiler._results.text import Table, Tabular, duration, percent, quantity, shape_text, table
from profiler._speed.plot import plot_models
from profiler._speed.roofline import Roofline
from profiler._speed.timing import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Mode = Literal["forward", "train", "prefill", "decode"]

_COUNTED = ("dtype", "params", "macs", "flops", "other_flops", "activations", "memory_bytes", "intensity")
_BOUNDED = {"bound": "bound", "least_seconds": "seconds", "layer_seconds": "layer_seconds", "efficiency": "efficiency"}
_MEASURED = ("latency", "spread", "throughput", "peak_bytes")
_TITLES = (
    *("Model", "Mode", "Input", "Params", "MACs", "FLOPs", "Traffic", "FLOPs/byte", "Bound", "Least time", "By layers"),
    *("Weights", "Gradients", "Optimiser", "Activations", "Memory needed"),
    *("Latency", "Spread", "Samples/s", "Of bound", "Peak memory", "Note"),
)


@dataclass(frozen=True)
class Entry:
    """One model at one batch size. `input_shape` includes the batch. One that failed has an `error` and no report.

    Attributes:
        memory: What `profiler.memory` gives, if it was asked for.
        mode: "forward" or "train"; with `decode=True`, an `hf:` model has a "prefill" and a "decode" entry.
        cached_tokens: Of a decoding step, the tokens of each sample that came before it.
    """

    model: str
    batch: int | None
    input_shape: tuple[int, ...] = ()
    report: Report | None = None
    roofline: Roofline | None = None
    measurement: Measurement | None = None
    error: str | None = None
    memory: Memory | None = None
    mode: Mode = "forward"
    cached_tokens: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row of the CSV file. What failed is None, and so is a roofline or a timing that was not asked for."""
        names = columns(self.mode == "train", self.mode in ("prefill", "decode"), self.memory is not None)
        return row(self, names)


def columns(train: bool, decode: bool, memory: bool) -> list[str]:
    """Those of the files. The ones that an option adds come last, so that the others never move."""
    names = ["model", "batch", "input", *_COUNTED, "uncounted", "hardware", *_BOUNDED, *_MEASURED, "error"]
    if train:
        names += ["mode", "trainable_params", "forward_macs", "backward_macs", "recomputed_macs"]
    if decode:
        names += ["mode", "cached_tokens"]
    if memory:
        names += [f"memory_{name}" for name in PARTS]
    return names


def row(entry: Entry, names: list[str]) -> dict[str, Any]:
    report = entry.report
    values = {
        **{name: getattr(entry, name) for name in ("model", "batch", "error", "mode", "cached_tokens")},
        "input": shape_text(entry.input_shape) or None,
        **{name: getattr(report, name, None) for name in (*_COUNTED, "trainable_params", "recomputed_macs")},
        "forward_macs": report.forward.macs if report and report.forward else None,
        "backward_macs": report.backward.macs if report and report.backward else None,
        "uncounted": calls_text(report.uncounted if report else {}) or None,
        "hardware": entry.roofline.hardware.name if entry.roofline else None,
        **{column: getattr(entry.roofline, name, None) for column, name in _BOUNDED.items()},
        **{name: getattr(entry.measurement, name, None) for name in _MEASURED},
        **{f"memory_{name}": getattr(entry.memory, name, None) for name in PARTS},
    }
    return {name: values[name] for name in names}


def input_of(entry: Entry) -> str:
    return input_text(shape_text(entry.input_shape), entry.cached_tokens) if entry.input_shape else ""


def label(entry: Entry) -> str:
    """The model's name, with the mode unless it is a plain forward."""
    return entry.model if entry.mode == "forward" else f"{entry.model}, {entry.mode}"


def title(entry: Entry) -> str:
    """What tells an entry from all others, such as "resnet50, train, input 8x3x224x224"."""
    return f"{label(entry)}, input {input_of(entry)}" if entry.input_shape else label(entry)


class Comparison(Tabular, tuple[Entry, ...]):
    """The entries of `compare`, in order. `print` shows them as a table."""

    def table(self) -> Table:
        """A row for each entry, with notes on errors, uncounted work and the rooflines."""
        notes = [f"{entry.roofline.hardware}." for entry in self if entry.roofline]
        for entry in self:
            if entry.error is not None:
                notes.append(f"{label(entry)}: {entry.error}")
            elif entry.report is not None and entry.report.uncounted:
                notes.append(f"{label(entry)}: {uncounted_note(entry.report.uncounted)}")
            if entry.roofline is not None:
                notes += [f"{title(entry)}: {note}" for note in entry.roofline.notes]
        rows = [[cells.get(name, "") for name in _TITLES] for cells in map(_cells, self)]
        left = [_TITLES.index(name) for name in ("Model", "Mode", "Input", "Bound", "Note")]
        return table(_TITLES, rows, left, notes=dict.fromkeys(notes))

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The models as labelled points under the roof. It is saved to `path` if one is given."""
        is_sweep = len({entry.batch for entry in self}) > 1
        models = [(f"{label(e)}, batch {e.batch}" if is_sweep else label(e), e.roofline) for e in self if e.roofline]
        if not models:
            raise ValueError("there is no roofline to plot: compare needs hardware= and a model that did not fail")
        return plot_models(models, path, ax)


def _cells(entry: Entry) -> dict[str, str]:
    report, roof, need, timed = entry.report, entry.roofline, entry.memory, entry.measurement
    cells = {"Model": entry.model, "Mode": "" if entry.mode == "forward" else entry.mode, "Input": input_of(entry)}
    if report is None:
        return cells | {"Note": "FAILED"}
    cells |= {"Params": quantity(report.params), "MACs": quantity(report.macs), "FLOPs": quantity(report.flops)}
    cells |= {"Traffic": quantity(report.memory_bytes, "B"), "FLOPs/byte": f"{report.intensity:.1f}"}
    if roof is not None:
        cells["Bound"] = roof.bound or ""
        cells |= {"Least time": duration(roof.seconds), "By layers": duration(roof.layer_seconds)}
    if need is not None:
        sizes = {"Weights": need.weights, "Gradients": need.gradients, "Optimiser": need.optimizer}
        sizes |= {"Activations": need.activations, "Memory needed": need.peak}
        cells |= {name: quantity(size, "B") for name, size in sizes.items() if size}
    if timed is not None:
        cells |= {"Latency": duration(timed.latency), "Spread": duration(timed.spread)}
        cells |= {"Samples/s": quantity(timed.throughput), "Peak memory": quantity(timed.peak_bytes, "B")}
        cells["Of bound"] = percent(roof.seconds, timed.latency) if roof else ""
    return cells | {"Note": "NOT ALL COUNTED" if report.uncounted else ""}
