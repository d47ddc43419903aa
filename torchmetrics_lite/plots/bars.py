"""Drawing horizontal bars, each with its name and its value."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchmetrics_lite.plots.canvas import tagged

_MOST_NAMED = 200  # on a new figure, which grows with its bars up to here
_LEAST_ROW = 7  # points that a line of text needs
_ROOM = 0.3  # the share of the frame's width that a value may need


def size_for(names: Sequence[str]) -> tuple[float, float]:
    """The inches that leave the bars their width beside the longest name, and give each a row."""
    width = 5 + 0.09 * max(map(len, names), default=0)
    return width, 0.9 + 0.22 * max(len(names), 2) if len(names) <= _MOST_NAMED else 8


def draw_bars(ax: Any, names: Sequence[str], values: Sequence[float], texts: Sequence[str]) -> None:
    """Add bars below those that the axes hold. A value that is not finite has its text and no bar."""
    first = len(tagged(ax.patches, "bar"))
    rows = range(first, first + len(names))
    added = ax.barh(rows, np.nan_to_num(values, posinf=0, neginf=0), color="C0", gid="bar")
    for row, bar, name, text in zip(rows, added, names, texts, strict=True):
        bar.set_label(name)
        ax.annotate(text, (0, row), (0, 0), textcoords="offset points", va="center_baseline", gid="value")

    bars = tagged(ax.patches, "bar")
    ends = [0, *(bar.get_width() for bar in bars)]
    low, high = 1.04 * min(ends), 1.04 * max(ends) if any(ends) else 1
    ax.set(xlim=(low, high), ylim=(len(bars) - 0.4, -0.6))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=6)

    row_points = 72 * ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi / max(len(bars), 1)
    step = math.ceil(_LEAST_ROW / row_points)
    step = step if step == 1 else 2 * step  # where not all names fit, fewer and larger ones read better
    font = min(9, 0.75 * row_points * step)
    ax.set_yticks(range(0, len(bars), step), [bar.get_label() for bar in bars[::step]], fontsize=font)
    for bar, value in zip(bars, tagged(ax.texts, "value"), strict=True):
        value.set(fontsize=font, visible=step == 1)
        _place(value, bar, low, high)
        if step > 1:  # gaps thinner than a pixel would show as stripes
            bar.set(y=value.xy[1] - 0.5, height=1)


def _place(value: Any, bar: Any, low: float, high: float) -> None:
    """Put a value beyond its bar's end, or else inside the bar, or else behind its foot.

    Those three stretches make up the frame's width, so one of them has a third of it, whatever the figure's size.
    """
    end, needed = bar.get_width(), _ROOM * (high - low)
    outwards = 1 if end >= 0 else -1
    if (high - end if end >= 0 else end - low) >= needed:
        anchor, direction, color = end, outwards, bar.axes.xaxis.label.get_color()
    elif abs(end) >= needed:
        anchor, direction, color = end, -outwards, "white"
    else:
        anchor, direction, color = 0, -outwards, bar.axes.xaxis.label.get_color()
    value.xy = anchor, value.xy[1]
    value.set(position=(3 * direction, 0), ha="left" if direction > 0 else "right", color=color)
