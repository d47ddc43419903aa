"""A report as a tree of modules that a person can read."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from profiler._results.figures import Figures, Layer, lineage, total
from profiler._results.text import Table, percent, quantity, table

if TYPE_CHECKING:
    from profiler._results.report import Report

_MAX_ROWS = 200
_COLUMNS = ("Layer", "Kind", "Output", "Params", "%", "MACs", "%", "FLOPs", "Other FLOPs", "Traffic", "%", "Note")


def check_depth(depth: int | None) -> None:
    if depth is not None and (type(depth) is not int or depth < 0):
        raise ValueError(f"depth must be a whole number from 0 up, or None, not {depth!r}")


def uncounted_note(uncounted: dict[str, int]) -> str:
    return "NOT COUNTED: " + ", ".join(f"{name} x {calls}" for name, calls in uncounted.items())


def module_table(report: "Report", depth: int | None) -> Table:
    check_depth(depth)
    rows = list(_rows(report))
    deepest = max((level for level, _ in rows), default=0)
    if depth is None:
        fitting = (limit for limit in range(deepest, 1, -1) if sum(level <= limit for level, _ in rows) <= _MAX_ROWS)
        depth = next(fitting, 1)
    notes = [
        f"{quantity(report.macs)} MACs, {quantity(report.flops)} FLOPs, {report.params:,} parameters, "
        f"{quantity(report.activations)} activations, {report.intensity:.1f} FLOPs a byte."
    ]
    if norms := report.batchnorms:
        notes.append(f"{sum(norm.folded for norm in norms)} of {len(norms)} BatchNorms folded.")
        stayed = defaultdict(list)
        for norm in norms:
            if norm.reason is not None:
                stayed[norm.reason].append(norm.name or report.name)
        for reason, names in stayed.items():
            notes.append(f"  {names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''} stayed: {reason}.")
    if report.uncounted:
        notes.append(uncounted_note(report.uncounted))
    shown = [cells for level, cells in rows if level <= depth]
    return table(_COLUMNS, shown, (0, 1, 2, 11), ["Total", report.name, "", *_figures(report, report), ""], notes)


def _rows(report: "Report") -> Iterator[tuple[int, list[str]]]:
    """Each module in the order of first calls, and between them the operators that their parent runs itself."""
    figures = report.by_module()
    inside: dict[str, list[Layer]] = defaultdict(list)
    entries: dict[str, dict[str | tuple[str], list[Layer]]] = defaultdict(dict)  # a child's name, or (an operator,)
    for layer in report.layers:
        names = lineage(layer.name)
        for parent, child in pairwise(names):
            inside[child].append(layer)
            entries[parent].setdefault(child, inside[child])
        entries[layer.name].setdefault((layer.operator,), []).append(layer)
    for name in figures:
        if name and (figures[name].params or name in inside):
            entries[name.rpartition(".")[0]].setdefault(name, [])

    def walk(parent: str, level: int) -> Iterator[tuple[int, list[str]]]:
        for key, layers in entries[parent].items():
            if isinstance(key, str):
                label, kind, sums = key.rpartition(".")[2], report._modules[key][0], figures[key]
            else:
                kind = "" if parent or len(entries[parent]) > 1 else report.name
                label, sums = f"({key[0].removeprefix('aten.') or 'nothing'})", Figures(**total(layers))
            shape = "x".join(map(str, layers[-1].output_shape)) if layers else ""
            yield level, ["  " * (level - 1) + label, kind, shape, *_figures(sums, report), _note(layers, report)]
            if isinstance(key, str) and any(isinstance(entry, str) for entry in entries[key]):
                yield from walk(key, level + 1)

    return walk("", 1)


def _figures(part: "Figures", whole: "Figures") -> list[str]:
    def shown(value: int, unit: str = "") -> str:
        return quantity(value, unit) if value or part is whole else "-"

    return [
        *(shown(part.params), percent(part.params, whole.params)),
        *(shown(part.macs), percent(part.macs, whole.macs)),
        *(shown(part.flops), shown(part.other_flops)),
        *(shown(part.memory_bytes, "B"), percent(part.memory_bytes, whole.memory_bytes)),
    ]


def _note(layers: list["Layer"], report: "Report") -> str:
    if not layers:
        return "not called"
    notes = ["NOT COUNTED"] if any(layer.operator in report.uncounted for layer in layers) else []
    folded, stayed = sum(layer.folded for layer in layers), sum(layer.reason is not None for layer in layers)
    if folded + stayed == len(layers) and not (folded and stayed):
        notes.append("folded" if folded else "not folded")
    elif folded + stayed:
        notes.append(f"{folded} of {folded + stayed} folded")
    return ", ".join(notes)
