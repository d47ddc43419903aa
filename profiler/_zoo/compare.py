"""Profiling many models, or one at many batch sizes, into one table."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from profiler._profile import UncountedWarning, profile
from profiler._results.files import CsvWriter, JsonListWriter, PathLike
from profiler._results.report import Report
from profiler._results.table import uncounted_note
from profiler._results.text import Table, Tabular, duration, percent, printable, quantity, table
from profiler._speed import timing
from profiler._speed.hardware import Hardware, check_device, torch_dtype
from profiler._speed.plot import plot_models
from profiler._speed.roofline import Roofline, roofline
from profiler._speed.timing import Measurement
from profiler._trace.model import clone, random_inputs
from profiler._trace.snapshot import reachable_tensors
from profiler._zoo import models as zoo

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COUNTED = ("dtype", "params", "macs", "flops", "other_flops", "activations", "memory_bytes", "intensity")
_BOUNDED = {"bound": "bound", "least_seconds": "seconds", "layer_seconds": "layer_seconds", "efficiency": "efficiency"}
_MEASURED = ("latency", "spread", "throughput", "peak_bytes")


@dataclass(frozen=True)
class Entry:
    """One model at one batch size. `input_shape` includes the batch. One that failed has an `error` and no report."""

    model: str
    batch: int | None
    input_shape: tuple[int, ...] = ()
    report: Report | None = None
    roofline: Roofline | None = None
    measurement: Measurement | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The row of the CSV file. What was not asked for, or failed, is None."""
        uncounted = self.report.uncounted if self.report else {}
        return {
            "model": self.model,
            "batch": self.batch,
            "input": "x".join(map(str, self.input_shape)) or None,
            **{name: getattr(self.report, name, None) for name in _COUNTED},
            "uncounted": "; ".join(f"{name} x {calls}" for name, calls in uncounted.items()) or None,
            "hardware": self.roofline.hardware.name if self.roofline else None,
            **{column: getattr(self.roofline, name, None) for column, name in _BOUNDED.items()},
            **{name: getattr(self.measurement, name, None) for name in _MEASURED},
            "error": self.error,
        }


class Comparison(Tabular, tuple[Entry, ...]):
    """The entries of `compare`, in order. `print` shows them as a table."""

    def table(self) -> Table:
        columns = ["Model", "Input", "Params", "MACs", "FLOPs", "Traffic", "FLOPs/byte", "Bound", "Least time"]
        columns += ["By layers", "Latency", "Spread", "Samples/s", "Of bound", "Peak memory", "Note"]
        notes = [f"{hardware}." for hardware in {entry.roofline.hardware: 0 for entry in self if entry.roofline}]
        for entry in self:
            if entry.error is not None:
                notes.append(f"{entry.model}: {entry.error}")
            elif entry.report is not None and entry.report.uncounted:
                notes.append(f"{entry.model}: {uncounted_note(entry.report.uncounted)}")
        return table(columns, map(_cells, self), (0, 1, 7, 15), notes=dict.fromkeys(notes))

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """The models as labelled points under the roof. It is saved to `path` if one is given."""
        is_sweep = len({entry.batch for entry in self}) > 1
        models = [(f"{e.model}, batch {e.batch}" if is_sweep else e.model, e.roofline) for e in self if e.roofline]
        if not models:
            raise ValueError("there is no roofline to plot: compare needs hardware= and a model that did not fail")
        return plot_models(models, path, ax)


def _cells(entry: Entry) -> list[str]:
    report, roof, timed = entry.report, entry.roofline, entry.measurement
    cells = [entry.model, "x".join(map(str, entry.input_shape))]
    if report is None:
        return [*cells, *[""] * 13, "FAILED"]
    cells += [*map(quantity, (report.params, report.macs, report.flops)), quantity(report.memory_bytes, "B")]
    cells.append(f"{report.intensity:.1f}")
    cells += [roof.bound or "", duration(roof.seconds), duration(roof.layer_seconds)] if roof else [""] * 3
    if timed is None:
        cells += [""] * 5
    else:
        cells += [duration(timed.latency), duration(timed.spread), quantity(timed.throughput)]
        cells += [percent(roof.seconds, timed.latency) if roof else "", quantity(timed.peak_bytes, "B")]
    return [*cells, "NOT ALL COUNTED" if report.uncounted else ""]


def compare(
    models: str | Sequence[str | nn.Module | Callable[[], Any]],
    *,
    input_size: int | Sequence[int] | None = None,
    batch: int | Sequence[int] | None = None,
    dtype: torch.dtype | str | None = None,
    device: torch.device | str | None = None,
    hardware: Hardware | str | None = None,
    measure: bool = False,
    fold_bn: bool = True,
    csv: PathLike | None = None,
    json: PathLike | None = None,
    progress: bool = False,
) -> Comparison:
    """Profile each model at each batch size. One that fails gets an entry with its error, and the rest go on.

    Args:
        models: Each a torchvision name, `"timm:NAME"`, a glob of either, `"package.module:factory"`,
            `"file.py:factory"`, a factory or a module. A factory returns a module, or `(module, inputs)`.
        input_size: The shape of one sample. For torchvision and timm it may also start with the batch size, or be one
            number for an image's sides. By default each of their models gets its own, and others get (3, 224, 224).
        batch: One or several batch sizes; 1 by default.
        dtype: To cast the models to.
        device: To move the models to.
        hardware: For a roofline: a `Hardware`, a preset's name, or "measure".
        measure: Also time the models.
        fold_bn: As for `profile`. Timed models are run as they are, with their BatchNorms.
        csv: A file that gets each entry's `to_dict()` as soon as it is done.
        json: The same, as a list in which each entry also has its layers.
        progress: Show a progress bar, if standard error is a terminal.
    """
    given = [models] if isinstance(models, str) or callable(models) else list(models)
    if not given:
        raise ValueError("there are no models to compare")
    size = _whole_numbers("input_size", input_size)
    batches: Sequence[int | None] = _whole_numbers("batch", batch) or [None]
    place: dict[str, Any] = {} if dtype is None else {"dtype": torch_dtype(dtype)}
    place |= {} if device is None else {"device": check_device(device)}
    if hardware == "measure":
        hardware = Hardware.measure(**place)
    elif isinstance(hardware, str):
        Hardware.preset(hardware, dtype or "float32")  # a wrong name fails now; each report's dtype picks the rate
    sources = [source for item in given for source in (zoo.expand(item) if isinstance(item, str) else [item])]
    entries = []
    with _files(csv, json) as write, _progress_bar(len(sources) * len(batches), progress) as advance:
        for source in sources:
            run = _Run(source, size, place, hardware, measure, fold_bn)
            for count in batches:
                advance(run.name)
                entries.append(run.entry(count))
                write(entries[-1])
    return Comparison(entries)


def _whole_numbers(name: str, given: int | Sequence[int] | None) -> tuple[int, ...] | None:
    if given is None:
        return None
    numbers = tuple(given) if isinstance(given, Sequence) else (given,)
    if not numbers or not all(type(number) is int and number > 0 for number in numbers):
        raise ValueError(f"{name} must be one or more whole numbers from 1 up, not {given!r}")
    return numbers


@dataclass
class _Run:
    """One model, built once for all batch sizes."""

    source: Any
    size: tuple[int, ...] | None
    place: dict[str, Any]
    hardware: Hardware | str | None
    measure: bool
    fold_bn: bool
    _built: zoo.Built | None = None
    _needs_weights: bool = False

    @property
    def name(self) -> str:
        return (
            self.source
            if isinstance(self.source, str)
            else getattr(self.source, "__name__", type(self.source).__name__)
        )

    def entry(self, batch: int | None) -> Entry:
        if zoo.is_library_model(self.source) and not self.measure and not self._needs_weights:
            try:
                return self._profile(batch, weightless=True)
            except Exception:  # such as a detector, whose course depends on values; a true fault comes again below
                self._built, self._needs_weights = None, True
        try:
            return self._profile(batch, weightless=False)
        except (Exception, SystemExit) as error:
            message = " ".join(f"{type(error).__name__}: {error} {' '.join(getattr(error, '__notes__', ()))}".split())
            return Entry(self.name, batch or 1, error=message)

    def _profile(self, batch: int | None, weightless: bool) -> Entry:
        place = {"dtype": self.place.get("dtype")} if weightless else self.place
        if self._built is None:
            with torch.random.fork_rng(devices=[]), zoo.without_weights() if weightless else contextlib.nullcontext():
                torch.default_generator.manual_seed(0)  # a detector's cost depends on its weights
                built = zoo.build(self.source, self.size)
            if any(place.values()):
                built = built._replace(
                    model=(clone(built.model) if built.model is self.source else built.model).to(**place)
                )
            self._built = built
        model, sample, arrange, inputs = self._built
        if inputs is None:
            has_batch = self.size is not None and len(self.size) > len(sample)
            batch = batch or (self.size[0] if self.size and has_batch else 1)
            shape = (batch, *sample)
            inputs = arrange(*random_inputs(model, shape))
        elif batch is not None:
            raise ValueError("the factory gives its own inputs, so a batch size needs an input size too")
        else:
            inputs = tree_map_only(torch.Tensor, self._moved, inputs)
            shape = next((tuple(tensor.shape) for tensor in reachable_tensors(inputs)), ())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UncountedWarning)  # the table and the files say it
            report = profile(model, inputs, fold_bn=self.fold_bn)
        timed = timing.measure(model, inputs, batch_size=batch) if self.measure else None
        roof = None if self.hardware is None else roofline(report, self.hardware, timed)
        return Entry(self.name, batch, shape, report, roof, timed)

    def _moved(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.place.get("device"), self.place.get("dtype") if tensor.is_floating_point() else None)


@contextlib.contextmanager
def _files(csv: PathLike | None, json: PathLike | None) -> Iterator[Callable[[Entry], None]]:
    """A function that writes an entry. Both files are whole after each one, however the process ends."""
    with contextlib.ExitStack() as stack:
        sheet = listing = None
        if csv is not None:
            sheet = CsvWriter(
                stack.enter_context(open(csv, "w", newline="", encoding="utf-8")), [*Entry("", 1).to_dict()]
            )
        if json is not None:
            listing = JsonListWriter(stack.enter_context(open(json, "wb")))
            stack.callback(listing.close)

        def write(entry: Entry) -> None:
            if sheet is not None:
                sheet.write(entry.to_dict())
            if listing is not None:
                listing.write({**entry.to_dict(), "layers": entry.report.to_dict()["layers"] if entry.report else None})

        yield write


@contextlib.contextmanager
def _progress_bar(total: int, wanted: bool) -> Iterator[Callable[[str], None]]:
    """A function to call with the name of each model as it starts."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    hidden = not wanted or total < 2 or not terminal.is_terminal
    # Without a refreshing thread, which would disturb the timings.
    with progress.Progress(*columns, console=terminal, auto_refresh=False, transient=True, disable=hidden) as bar:
        task = bar.add_task("", total=total, completed=-1)
        yield lambda name: bar.update(task, advance=1, description=printable(name), refresh=True)
