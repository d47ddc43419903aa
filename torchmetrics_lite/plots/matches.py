"""Drawing an image with a detector's hits, misses and false alarms."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchmetrics_lite._optional import require
from torchmetrics_lite.plots.canvas import add_legend, as_text, canvas

# The colours, and the lines too, differ for those who cannot tell red from green.
_LOOKS = {
    "hit": ("hits", "#00d68f", "-"),
    "miss": ("misses", "#ffd400", "--"),
    "false_alarm": ("false alarms", "#ff5c8a", "-."),
}
_MOST_NAMED = 24  # marks; beyond that only the errors have their names, and beyond that too none has
_WIDTH, _HEIGHT = 5.7, 4.3  # the most inches of the image


class Mark(NamedTuple):
    """An object on the image."""

    outcome: str
    text: str
    box: Sequence[float]  # x, y, width and height
    mask: np.ndarray | None = None  # over the whole image, at any resolution
    points: np.ndarray | None = None  # [n, 2]


def plot_matches(pixels: np.ndarray, size: tuple[int, int], marks: Sequence[Mark]) -> Any:
    """A new figure with `pixels`, which stand for an image of `size` (height, width), and the marks on them."""
    height, width = size
    figure, ax = canvas(None, (_WIDTH, max(min(_WIDTH * height / width, _HEIGHT), 1) + 0.35))
    ax.imshow(pixels, extent=(0, width, height, 0))
    edge = [require("matplotlib.patheffects", "plot").withStroke(linewidth=2.4, foreground="black", alpha=0.6)]
    counts = Counter(mark.outcome for mark in marks)
    crowded = {"hit": len(marks) > _MOST_NAMED} | dict.fromkeys([*_LOOKS][1:], len(marks) - counts["hit"] > _MOST_NAMED)
    for mark in sorted(marks, key=lambda mark: mark.outcome != "hit"):
        (_, color, dashes), (x, y, w, h) = _LOOKS[mark.outcome], mark.box
        if mark.mask is not None and mark.mask.any():
            rows, columns = mark.mask.shape
            xs, ys = (
                (np.arange(-1, columns + 1) + 0.5) * width / columns,
                (np.arange(-1, rows + 1) + 0.5) * height / rows,
            )
            ax.contour(xs, ys, np.pad(mark.mask, 1), [0.5], colors=color, linewidths=1.3, linestyles=dashes)
        else:
            corners = [x, x + w, x + w, x, x], [y, y, y + h, y + h, y]
            ax.plot(*corners, color=color, linewidth=1.3, linestyle=dashes, path_effects=edge)
        if mark.points is not None:
            ax.plot(*mark.points.T, "o", color=color, markersize=3, markeredgecolor="black", markeredgewidth=0.4)
        if not crowded[mark.outcome]:
            right, low = x > 0.8 * width, mark.outcome == "miss"  # a detection of a missed object has its name on top
            place = np.clip([x + w * right, y + h * low], [0, 0.04 * height * (not low)], [width, height * 0.96])
            plate = {"facecolor": color, "linewidth": 0, "pad": 0.8, "alpha": 0.85}
            where = {"ha": "right" if right else "left", "va": "top" if low else "bottom", "clip_on": True}
            ax.text(*place, as_text(mark.text, 28), fontsize=6.5, bbox=plate, **where)
    entries = [
        (ax.plot([], [], color=color, linestyle=dashes)[0], f"{name}: {counts[outcome]:,}")
        for outcome, (name, color, dashes) in _LOOKS.items()
    ]
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False, borderaxespad=0)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return figure
