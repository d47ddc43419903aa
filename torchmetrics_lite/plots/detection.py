"""Drawing a detector's curves and errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchmetrics_lite.plots.bars import draw_bars
from torchmetrics_lite.plots.canvas import BESIDE, add_legend, as_array, as_text, canvas
from torchmetrics_lite.plots.weave import weave

_MOST_NAMED = 10  # the colours in matplotlib's default cycle
_MOST_POINTS = 2000  # of one curve
_OF_ALL = {"color": "black", "linewidth": 2.9, "zorder": 3, "drawstyle": "steps-pre", "gid": "curve"}

Curve = tuple[Any, Any]  # x and y


def plot_precision_recall(
    recalls: Sequence[float], precision: Any, areas: Any, names: Sequence[str], title: str, ax: Any = None
) -> tuple[Any, Any]:
    """Draw `precision` [classes, recalls] and its mean. A class whose AP in `areas` [classes] is NaN is left out."""
    precision, areas = as_array(precision), as_array(areas)
    defined = np.flatnonzero(~np.isnan(areas)).tolist()
    figure, ax = canvas(ax, (8.2, 4.8))
    legend = []
    if len(defined) > 1:
        (mean,) = ax.plot(recalls, precision[defined].mean(0), **_OF_ALL)
        legend.append((mean, f"mean: AP {areas[defined].mean():.3f}"))
    curves = [(recalls, precision[index]) for index in defined]
    _draw_classes(ax, legend, [names[index] for index in defined], curves, areas[defined])
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(-0.01, 1.01), ylim=(-0.02, 1.02), title=title)
    return figure, ax


def plot_f1(pooled: Curve, classes: Sequence[tuple[str, Any, Any]], ax: Any = None) -> tuple[Any, Any]:
    """Draw F1 against falling thresholds: `pooled`, with its best marked, and for `classes`, each with its name."""
    figure, ax = canvas(ax, (8.2, 4.8))
    thresholds, f1 = _thinned(*pooled)
    legend = []
    if len(f1):
        best = [len(f1) - 1 - f1[::-1].argmax()]  # the highest threshold that gives it
        (line,) = ax.plot(thresholds, f1, **_OF_ALL)
        ax.plot(thresholds[best], f1[best], "o", color="black", markerfacecolor="white", zorder=4)
        legend.append((line, f"all: {f1.max():.3f} at {thresholds[best][0]:.3g}"))
    shown = classes if len(classes) > 1 else []
    curves = [_down_to(thresholds[:1], *_thinned(*curve)) for _, *curve in shown]
    peaks = np.array([f1.max(initial=0) for _, f1 in curves])
    _draw_classes(ax, legend, [name for name, _, _ in shown], curves, peaks)
    ax.set(xlabel="Score threshold", ylabel="F1", ylim=(-0.02, 1.02), title="F1 at IoU 0.5, and the best of each class")
    return figure, ax


def plot_errors(errors: Mapping[str, tuple[float, int]], ax: Any = None) -> tuple[Any, Any]:
    """Draw a bar for each kind of error, from its gain and its count."""
    figure, ax = canvas(ax, (6.4, 3.2))
    names = [f"{kind} ({count:,})" for kind, (_, count) in errors.items()]
    gains = [gain for gain, _ in errors.values()]
    draw_bars(ax, names, gains, ["nan" if np.isnan(gain) else f"{gain:+.3f}" for gain in gains])
    ax.set(xlabel="AP50 gained by mending it alone", title="Errors, and their counts")
    return figure, ax


def _draw_classes(
    ax: Any, legend: list[tuple[Any, str]], names: Sequence[str], curves: Sequence[Curve], merits: np.ndarray
) -> None:
    """Of many classes, the best and the worst few are named, and the others are grey."""
    ranked, half = np.argsort(-merits, kind="stable").tolist(), _MOST_NAMED // 2
    others = ranked[half:-half] if len(ranked) > _MOST_NAMED else []
    for index in ranked[:half] + ranked[half + len(others) :]:
        (line,) = ax.plot(*curves[index], linewidth=1.5, drawstyle="steps-pre", gid="curve")
        legend.append((line, f"{as_text(names[index], 24)}: {merits[index]:.3f}"))
    lines = [
        ax.plot(*curves[index], color="0.85", linewidth=0.7, drawstyle="steps-pre", zorder=1)[0] for index in others
    ]
    if lines:
        legend.insert(len(legend) - half, (lines[0], f"{len(others)} more"))
    if legend:
        add_legend(ax, legend, **BESIDE)
    weave(ax, rising=False)


def _down_to(lowest: np.ndarray, thresholds: np.ndarray, f1: np.ndarray) -> Curve:
    """Below a class's lowest score its F1 stays as it is. Without that stretch, one detection would draw nothing."""
    return (np.r_[lowest, thresholds], np.r_[f1[0], f1]) if len(f1) else (thresholds, f1)


def _thinned(thresholds: Any, f1: Any) -> tuple[np.ndarray, np.ndarray]:
    """By rising threshold, with few enough points to draw, the best among them."""
    thresholds, f1 = as_array(thresholds), as_array(f1)
    if len(f1) > _MOST_POINTS:
        highest, lowest = np.nan_to_num(thresholds[[0, -1]])
        by_value = np.searchsorted(-thresholds, -np.linspace(highest, lowest, _MOST_POINTS))
        kept = np.unique([*by_value.clip(max=len(f1) - 1), f1.argmax()])
        thresholds, f1 = thresholds[kept], f1[kept]
    return thresholds[::-1], f1[::-1]
