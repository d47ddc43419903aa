"""Drawing ROC and precision-recall curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchmetrics_lite.plots.canvas import (
    BESIDE,
    MOST_STYLES,
    add_legend,
    as_array,
    as_text,
    canvas,
    line_style,
    tagged,
)
from torchmetrics_lite.plots.weave import weave


def plot_curves(
    x: Any, y: Any, *, roc: bool, areas: Any, chance: Any, labels: Sequence[Any] | None, label: str | None, ax: Any
) -> tuple[Any, Any]:
    """Draw one curve, or one for each class, beside what the axes already hold.

    `areas` are taken from the points if None, and not shown if False. `chance` is each class's share of positives.
    """
    single = not isinstance(x, list) and x.ndim == 1
    curves = [(as_array(x), as_array(y))] if single else [(as_array(a), as_array(b)) for a, b in zip(x, y, strict=True)]
    if labels is None:
        labels = [""] if single else range(len(curves))
    if len(labels) != len(curves):
        raise ValueError(f"`labels` has {len(labels)} names for {len(curves)} curve(s).")
    if roc:
        curves = [_between_corners(*curve) for curve in curves]
    if areas is None:
        areas = [_area(*curve, roc) for curve in curves]
    areas = None if areas is False else np.ravel(as_array(areas))
    shares = [] if roc or chance is None else np.ravel(as_array(chance)).tolist()
    model, kind = "" if label is None else as_text(label), "AUC" if roc else "AP"
    drawstyle = "default" if roc else "steps-post"

    if len(curves) > MOST_STYLES:  # too many to tell apart, so one entry of the legend stands for all
        figure, ax = canvas(ax, (5.2, 5))
        color = f"C{len(tagged(ax.lines, 'curve'))}"
        for curve in curves:
            ax.plot(*curve, drawstyle=drawstyle, color=color, alpha=0.25, linewidth=0.7)
        mean = None if areas is None else _mean(areas)
        ax.plot([], [], color=color, gid="curve", label=_entry(f"{model} {len(curves)} classes", f"mean {kind}", mean))
        if shares:
            _chance_line(ax, (_mean(shares),) * 2, "grey")
    else:
        names = [f"{model} {as_text(name, 28)}" for name in labels]
        entries = [_entry(name, kind, None if areas is None else areas[index]) for index, name in enumerate(names)]
        legend_width = 0 if _fit_inside(entries) else 0.7 + 0.075 * max(map(len, entries))
        figure, ax = canvas(ax, (5.2 + legend_width, 5))
        for index, curve in enumerate(curves):
            place = len(tagged(ax.lines, "curve"))
            entry = entries[index] or f"curve {place}"
            (line,) = ax.plot(*curve, drawstyle=drawstyle, gid="curve", label=entry, **line_style(place))
            if shares:
                _chance_line(ax, (shares[index],) * 2, "grey" if single else line.get_color())
    if roc:
        _chance_line(ax, (0, 1), "grey")
    _finish(ax, roc)
    return figure, ax


def _finish(ax: Any, roc: bool) -> None:
    weave(ax, rising=roc)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set(xlabel="False positive rate" if roc else "Recall", ylabel="True positive rate" if roc else "Precision")
    ax.grid(alpha=0.25)
    curves = tagged(ax.lines, "curve")
    corner = {"loc": "lower right" if roc else "lower left"}
    where = corner if _fit_inside([line.get_label() for line in curves]) else BESIDE
    add_legend(ax, [(line, line.get_label()) for line in curves + tagged(ax.lines, "chance")[:1]], **where)


def _fit_inside(entries: Sequence[str]) -> bool:
    """Whether their legend is small enough for the corner that curves leave free."""
    return len(entries) <= 4 and max(map(len, entries), default=0) <= 52


def _entry(name: str, kind: str, area: float | None) -> str:
    name = name.strip()
    if area is None:
        return name
    return f"{name} ({kind} {area:.3f})" if name else f"{kind} {area:.3f}"


def _mean(values: Any) -> float:
    """Of those that are not NaN."""
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))


def _chance_line(ax: Any, ends: tuple[Any, ...], color: Any) -> None:
    if not any(tuple(line.get_ydata()) == ends for line in tagged(ax.lines, "chance")):
        ax.plot((0, 1), ends, linestyle=":", linewidth=1, color=color, gid="chance", label="Chance", zorder=1)


def _between_corners(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A binned ROC may lack the points (0, 0) and (1, 1), between which its area is taken."""
    start = [] if len(x) and x[0] == y[0] == 0 else [0]
    end = [] if len(x) and x[-1] == y[-1] == 1 else [1]
    return np.r_[start, x, end], np.r_[start, y, end]


def _area(x: np.ndarray, y: np.ndarray, roc: bool) -> float:
    if roc:
        return float(np.sum(np.diff(x) * (y[1:] + y[:-1]) / 2))
    return float(-np.sum(np.diff(x) * np.nan_to_num(y[:-1])))
