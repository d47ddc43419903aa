"""Roofline charts. All text is drawn with `parse_math=False`, since names may hold dollar signs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from profiler._results.files import PathLike
from profiler._results.text import optional, printable, quantity
from profiler._speed.hardware import Hardware

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from profiler._speed.roofline import Roofline, RooflinePoint

_COLOURS = {"memory": "#0072B2", "compute": "#D55E00"}
_NAMED_LAYERS = 5


def plot_layers(roof: "Roofline", path: PathLike | None, ax: "Axes | None") -> "Figure":
    layers = [layer for layer in roof.layers if _is_drawable(layer)]
    whole = [roof] if _is_drawable(roof) else []
    is_measured = roof.measured_seconds is not None
    ax = _roofs(roof.hardware, [*layers, *whole], ax, roof.name)
    longest = max(map(_cost, layers), default=1)
    sizes = {id(layer): 12 + 260 * _cost(layer) / longest for layer in layers}
    groups = [
        (f"{bound}-bound layer", "o", [p for p in layers if p.bound == bound and not p.above_roof])
        for bound in _COLOURS
    ]
    groups.append(("above its roof (cache, or a shortcut)", "^", [layer for layer in layers if layer.above_roof]))
    for label, marker, points in groups:
        if points:
            _scatter(ax, points, [sizes[id(point)] for point in points], label, marker=marker, alpha=0.55)
    if whole:
        ax.scatter(*_position(roof), s=220, marker="*", c="black", edgecolors="white", label="whole model", zorder=4)
    note = f"Area: {'measured' if is_measured else 'least'} time."
    if others := sum(not layer.flops and layer.memory_bytes > 0 for layer in roof.layers):
        note += f"\n{others} layers without FLOPs are not drawn."
    costliest = sorted(layers, key=_cost, reverse=True)[:_NAMED_LAYERS]
    return _finish(ax, [(layer.name or layer.kind, layer) for layer in costliest], note, path)


def plot_models(models: Sequence[tuple[str, "Roofline"]], path: PathLike | None, ax: "Axes | None") -> "Figure":
    """Several labelled models under the first one's roof."""
    drawn = [(label, roof) for label, roof in models if _is_drawable(roof)]
    ax = _roofs(models[0][1].hardware, [roof for _, roof in drawn], ax, "")
    for bound in _COLOURS:
        if points := [roof for _, roof in drawn if roof.bound == bound]:
            _scatter(ax, points, [55] * len(points), f"{bound}-bound", alpha=0.85)
    return _finish(ax, drawn, "", path)


def _is_drawable(point: "RooflinePoint") -> bool:
    return 0 < point.intensity < math.inf


def _cost(point: "RooflinePoint") -> float:
    return point.measured_seconds or point.seconds


def _position(point: "RooflinePoint") -> tuple[float, float]:
    return point.intensity, point.achieved_flops or point.attainable_flops


def _scatter(ax: "Axes", points: Sequence["RooflinePoint"], sizes: list, label: str, **style: Any) -> None:
    x, y = zip(*map(_position, points), strict=True)
    colours = [_COLOURS[point.bound or "memory"] for point in points]
    ax.scatter(x, y, s=sizes, c=colours, edgecolors="white", linewidths=0.5, label=label, zorder=3, **style)


def _roofs(hardware: Hardware, points: Sequence["RooflinePoint"], ax: "Axes | None", subject: str) -> "Axes":
    if ax is None:
        ax = optional("matplotlib.pyplot", "plot").subplots(figsize=(8, 5), dpi=130, layout="constrained")[1]
    peak, ridge = hardware.peak_flops, hardware.ridge
    x, y = zip((ridge, peak), *map(_position, points), strict=True)
    left, right = min(x) / 3, max(x) * 3
    ax.loglog([left, ridge, right], [left * hardware.bandwidth, peak, peak], color="black", linewidth=1.6)
    ax.axvline(ridge, color="grey", linestyle=":", linewidth=1)
    ax.set_xlim(left, right)
    ax.set_ylim(min(*y, left * hardware.bandwidth * 1.5) / 1.8, max(y) * 2.5)
    ax.set_xlabel("Intensity (FLOPs a byte)")
    is_measured = any(point.measured_seconds for point in points)
    ax.set_ylabel(f"{'Achieved' if is_measured else 'Attainable'} FLOP/s")
    ticker = optional("matplotlib.ticker", "plot")
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
        axis.set_major_formatter(ticker.EngFormatter() if axis is ax.yaxis else ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
    ax.grid(alpha=0.25)
    machine = ", ".join(filter(None, (hardware.name, hardware.dtype)))
    rates = f"{quantity(float(peak), 'FLOP/s')}, {quantity(float(hardware.bandwidth), 'B/s')}, ridge at {ridge:.1f}"
    ax.set_title(
        f"{printable(f'{subject} on {machine}' if subject else machine)}\n{rates}", fontsize=11, parse_math=False
    )
    return ax


def _finish(ax: "Axes", labels: Sequence[tuple[str, "RooflinePoint"]], note: str, path: PathLike | None) -> "Figure":
    figure: Any = ax.figure
    obstacles = []
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(loc="lower right", fontsize=8, title=note or None, title_fontsize=8, alignment="left")
        for handle in legend.legend_handles:
            handle.set_sizes([45])  # type: ignore[union-attr]
        obstacles.append(legend)
    figure.draw_without_rendering()  # settles the layout, so that the labels can be measured
    taken = [artist.get_window_extent() for artist in obstacles]
    _label(ax, labels, taken)
    if path is not None:
        figure.savefig(path)
    return figure


def _label(ax: "Axes", labels: Sequence[tuple[str, "RooflinePoint"]], taken: list) -> None:
    """Put each label at the nearest spot that is inside the axes, off the roof and free of others."""
    box = optional("matplotlib.transforms", "plot").Bbox
    frame, roof = ax.get_window_extent(), ax.lines[-2].get_path().transformed(ax.transData)
    pixels = [ax.transData.transform(_position(point)) for _, point in labels]
    for points in ax.collections:
        taken += [box.from_bounds(x - 6, y - 6, 12, 12) for x, y in ax.transData.transform(points.get_offsets())]
    for (text, point), (x, y) in zip(labels, pixels, strict=True):
        style = {"fontsize": 8 if len(labels) <= 25 else 6, "parse_math": False, "zorder": 5}
        label = ax.annotate(printable(text), _position(point), xytext=(0, 0), textcoords="offset points", **style)  # type: ignore[arg-type]
        label.set_in_layout(False)
        width, height = label.get_window_extent().size
        step = height + 2
        corners = [
            (dx, row * step - height / 2)
            for row in range(-30, 31)
            for dx in (12, -12 - width, 24 + width, -24 - 2 * width)
        ]
        corners.sort(key=lambda corner: math.hypot(min(abs(corner[0]), abs(corner[0] + width)), corner[1] + height / 2))
        for dx, dy in corners:
            spot = box.from_bounds(x + dx, y + dy, width, height)
            is_inside = frame.contains(*spot.min) and frame.contains(*spot.max)
            if is_inside and not spot.count_overlaps(taken) and not roof.intersects_bbox(spot.padded(2), filled=False):
                break
        else:
            dx, dy = corners[0]
        taken.append(box.from_bounds(x + dx - 8, y + dy, width + 16, height))
        to_points = 72 / ax.figure.dpi
        label.set_position((dx * to_points, dy * to_points))
        end = ((dx if dx > 0 else dx + width) * to_points, (dy + height / 2) * to_points)
        leader = {"arrowstyle": "-", "color": "grey", "linewidth": 0.5, "shrinkA": 1, "shrinkB": 0}
        ax.annotate("", _position(point), xytext=end, textcoords="offset points", arrowprops=leader).set_in_layout(
            False
        )
