"""What changed between two counts, for the whole model and for each module."""

import math
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from profiler._results.figures import Figures, Layer, by_layers, lineage, total
from profiler._results.files import PathLike
from profiler._results.report import Report
from profiler._results.saved import Summary, calls_text, read_summaries
from profiler._results.table import check_depth
from profiler._results.text import Table, Tabular, quantity, table

_MAX_ROWS = 200
_FIGURES = tuple(item.name for item in fields(Figures))
_COLUMNS = {
    "params": "Params",
    "trainable_params": "Trainable",
    "macs": "MACs",
    "flops": "FLOPs",
    "other_flops": "Other FLOPs",
    "memory_bytes": "Traffic",
}
MODES = {"forward": "a forward", "train": "a training step", "decode": "a decoding step"}


@dataclass(frozen=True, kw_only=True)
class Change(Figures):
    """Each figure of a module after a change, less the same figure before it.

    `trainable_params` is None if a side does not record it.

    Attributes:
        before: The module's figures before; None if it was added.
        after: Its figures after; None if it was removed.
    """

    before: Figures | None
    after: Figures | None

    @property
    def intensity(self) -> float:
        """The change in FLOPs a byte."""
        return (self.after or Figures()).intensity - (self.before or Figures()).intensity

    @property
    def status(self) -> Literal["added", "removed", "changed", "unchanged"]:
        """One of "added", "removed", "changed" and "unchanged"."""
        if self.before is None or self.after is None:
            return "added" if self.before is None else "removed"
        return "changed" if any(getattr(self, name) for name in _FIGURES) else "unchanged"

    def to_dict(self) -> dict[str, Any]:
        """The changes by name, and the `status`."""
        return {**super().to_dict(), "trainable_params": self.trainable_params, "status": self.status}


@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Tabular, Change):
    """After less before, for a whole model. `print` lists the modules that changed.

    Attributes:
        notes: How the two sides are unlike, and what either left uncounted.
    """

    before: Figures
    after: Figures
    notes: tuple[str, ...]
    _modules: dict[str, Change]

    def by_module(self) -> dict[str, Change]:
        """The change of every module of either side, its children included, by its name in `named_modules()`."""
        return dict(self._modules)

    def table(self, depth: int | None = None) -> Table:
        """The modules that changed, down to `depth`. By default it goes as deep as fits in 200 rows."""
        check_depth(depth)
        # Whatever lies inside an added or removed module came or went with it.
        on_both_sides = {name for name, change in self._modules.items() if change.status not in ("added", "removed")}
        listed = {
            name: len(lineage(name)) - 1
            for name, change in self._modules.items()
            if name and change.status != "unchanged" and name.rpartition(".")[0] in on_both_sides
        }
        if depth is None:
            levels = sorted(listed.values())
            depth = max(levels[_MAX_ROWS] - 1, 1) if len(levels) > _MAX_ROWS else max(levels, default=0)
        changes = [(name, self._modules[name]) for name, level in listed.items() if level <= depth]
        columns = dict(_COLUMNS)
        if all(change.trainable_params in (None, change.params) for change in self._modules.values()):
            del columns["trainable_params"]
        if listed or self.status == "changed":
            summary = f"MACs: {_course(self.before.macs, self.after.macs)}. "
            summary += f"Parameters: {_course(self.before.params, self.after.params)}."
        else:
            summary = f"Nothing changed: {self.after.macs:,} MACs and {self.after.params:,} parameters."
        rows = [_cells(name, change, columns) for name, change in changes]
        whole = _cells("Total", self, columns)
        return table(["Module", *columns.values(), "Note"], rows, (0, len(columns) + 1), whole, [summary, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """The changes, each side's totals, the notes and the modules that changed, in types that JSON has."""
        sides = {"before": Figures.to_dict(self.before), "after": Figures.to_dict(self.after)}
        changed = {name: part.to_dict() for name, part in self._modules.items() if name and part.status != "unchanged"}
        return {**super().to_dict(), **sides, "notes": list(self.notes), "modules": changed}


def _course(before: int, after: int) -> str:
    return f"{before:,} before and after" if before == after else f"{before:,} before, {after:,} after"


def _cells(label: str, change: Change, columns: dict[str, str]) -> list[str]:
    cells = [
        signed(getattr(change, name), getattr(change.before, name, 0), "B" if name == "memory_bytes" else "")
        for name in columns
    ]
    if change.status != "changed":
        return [label, *cells, change.status]
    others = [] if any(cells) else [f"{name} {getattr(change, name):+,}" for name in _FIGURES if getattr(change, name)]
    return [label, *cells, ", ".join(others)]


def signed(difference: int | None, before: int | None, unit: str = "") -> str:
    """
    >>> signed(1500, 6000), signed(-3, 100_000, "B"), signed(7, 0), signed(0, 5)
    ('+1.500 k (+25.0%)', '-3 B (-0.003%)', '+7', '')
    """
    if not difference:
        return ""
    amount = ("+" if difference > 0 else "") + quantity(difference, unit)
    if not before:
        return amount
    share = 100 * difference / before
    return f"{amount} ({share:{'+.1f' if abs(share) >= 0.1 else '+.1g'}}%)"


def diff(before: Report | PathLike, after: Report | PathLike) -> Diff:
    """What a change to a model did to its cost: after less before, for every figure and every module.

    Each side is a `Report`, or a file with one count from `Report.to_json` or the command's `--json`. Sides that
    are unlike, such as a training step and a forward, get a warning and a note.

    >>> import profiler
    >>> from torch import nn
    >>> narrow, wide = (profiler.profile(nn.Linear(16, width), input_size=(1, 16)) for width in (4, 6))
    >>> change = diff(narrow, wide)
    >>> change.macs, change.params
    (32, 34)
    """
    has_file = not (isinstance(before, Report) and isinstance(after, Report))
    old, new = (_side(side, like_a_file=has_file) for side in (before, after))
    for message in _unlike(old, new):
        warnings.warn(message, stacklevel=2)
    return between(old, new)


def _side(side: Report | PathLike, like_a_file: bool) -> Summary:
    if isinstance(side, Report):
        return summary_of(side, like_a_file)
    if not isinstance(side, (str, os.PathLike)):
        raise TypeError(f"each side must be a profiler.Report or the path of a JSON file, not {type(side).__name__}")
    first, *others = read_summaries(side)
    if others:
        raise ValueError(f"{str(side)!r} has {1 + len(others)} rows, and diff takes one; --baseline matches several")
    return first


def summary_of(report: Report, like_a_file: bool) -> Summary:
    """Against a file, a report is reduced to what its own file would hold, so that equal models show no change."""
    modules = by_layers(report.layers) if like_a_file else report.by_module()
    return Summary(
        name=report.name,
        mode="forward" if report.backward is None else "train",
        modules=modules | {"": Figures(**{name: getattr(report, name) for name in _FIGURES})},
        layers=report.layers,
        has_masked_macs=report.own_input_bytes is not None,
        dtype=report.dtype,
        batch_size=report.batch_size,
        uncounted=calls_text(report.uncounted),
    )


def between(before: Summary, after: Summary) -> Diff:
    names = _in_tree_order([*after.modules, *before.modules])
    old_biases, new_biases = _biases_from_folding(before, after), _biases_from_folding(after, before)
    modules = {}
    for name in names:
        differences = _differences(before.modules.get(name), after.modules.get(name))
        for figure in ("flops", "weight_bytes", "output_bytes"):
            differences[figure] += getattr(old_biases.get(name), figure, 0) - getattr(new_biases.get(name), figure, 0)
        if not (before.has_masked_macs and after.has_masked_macs):
            differences["masked_macs"] = 0
        modules[name] = Change(**differences)
    notes = _unlike(before, after)
    if old_biases[""].flops or new_biases[""].flops:
        notes.append("The biases that folding BatchNorms gives are left out, as where a report counts them as folded.")
    if before.dtype and after.dtype and before.dtype != after.dtype:
        notes.append(f"The dtype is {before.dtype} before and {after.dtype} after.")
    for when, side in (("before", before), ("after", after)):
        if side.uncounted:
            notes.append(f"NOT COUNTED {when}: {side.uncounted}")
    return Diff(**vars(modules[""]), notes=tuple(notes), _modules=modules)


def _biases_from_folding(merged: Summary, plain: Summary) -> dict[str, Figures]:
    """By module, the cost of the biases that `merged` has in place of BatchNorms which `plain` counts as free."""
    remaining = {layer.name for layer in merged.layers if layer.folded or layer.reason}
    gone = Counter(math.prod(row.output_shape) for row in plain.layers if row.folded and row.name not in remaining)
    old, new = (_rows_by_module(side) for side in (plain, merged))
    biases = []
    for name in old.keys() & new.keys():
        outputs = Counter(layer.activations for layer in new[name] if layer.macs and layer.activations in gone)
        was, now = Figures(**total(old[name])), Figures(**total(new[name]))
        is_same_layer = (now.macs, now.activations) == (was.macs, was.activations)
        if outputs and is_same_layer and now.flops - was.flops == sum(outputs.elements()):
            # A bias has few bytes, which it reads, and under autocast also casts. Other changes of traffic stay.
            channels = sum(max(layer.output_shape) for layer in new[name] if layer.macs)
            moved = {figure: getattr(now, figure) - getattr(was, figure) for figure in ("weight_bytes", "output_bytes")}
            moved = {figure: size for figure, size in moved.items() if 0 < size <= 8 * channels}
            biases.append(replace(new[name][0], **vars(Figures(flops=now.flops - was.flops, **moved))))
    return by_layers(biases)


def _rows_by_module(side: Summary) -> dict[str, list[Layer]]:
    rows = defaultdict(list)
    for layer in side.layers:
        rows[layer.name].append(layer)
    return rows


def _in_tree_order(names: list[str]) -> list[str]:
    """Each name once, after its parent, and with siblings in the order given."""
    position = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return sorted(position, key=lambda name: [position[ancestor] for ancestor in lineage(name)])


def _differences(before: Figures | None, after: Figures | None) -> dict[str, Any]:
    pairs = {name: (getattr(before, name, 0), getattr(after, name, 0)) for name in _FIGURES}
    differences = {name: None if None in (old, new) else new - old for name, (old, new) in pairs.items()}
    return {**differences, "before": before, "after": after}


def _unlike(before: Summary, after: Summary) -> list[str]:
    """The differences that come from how the sides were counted, and not from the model."""
    aspects = {
        "the count is of": (MODES.get(before.mode, before.mode), MODES.get(after.mode, after.mode)),
        "the input is": (before.input, after.input),
        "the batch size is": (before.batch_size, after.batch_size),
    }
    return [
        f"The sides are unlike: {aspect} {old} before and {new} after."
        for aspect, (old, new) in aspects.items()
        if old and new and old != new
    ]
