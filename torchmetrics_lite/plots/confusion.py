"""Drawing confusion matrices."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchmetrics_lite._optional import require
from torchmetrics_lite.plots.canvas import as_array, as_text, canvas

_MOST_WITH_NUMBERS = 25
_MOST_TICKS = 120
_TITLE_WIDTH = 20  # characters above one panel


def plot_confusion(
    matrix: Any,
    labels: Sequence[Any] | None = None,
    *,
    ax: Any = None,
    rows: str = "true",
    add_text: bool = True,
    cmap: Any = None,
) -> tuple[Any, Any]:
    """Draw `[classes, classes]`, or a panel for each label of `[labels, 2, 2]`. Returns the figure and the axes."""
    values = as_array(matrix)
    if values.ndim not in (2, 3) or values.shape[-1] != values.shape[-2]:
        raise ValueError(f"A confusion matrix is (classes, classes) or (labels, 2, 2), got {values.shape}.")
    names = [as_text(label, 28) for label in (range(len(values)) if labels is None else labels)]
    if len(names) != len(values):
        raise ValueError(f"`labels` has {len(names)} names for {len(values)} classes.")
    if values.ndim == 2:
        margin = 0.06 * max(map(len, names))
        side = min(3.2 + 0.38 * min(len(names), _MOST_WITH_NUMBERS), 13) + margin
        figure, ax = canvas(ax, (side + 0.9, side))
        image = _draw(ax, values, names, rows, add_text, cmap)
        figure.colorbar(image, ax=ax, fraction=0.04, pad=0.02, shrink=0.8)
        return figure, ax
    columns = math.ceil(math.sqrt(len(names)))
    lines = math.ceil(len(names) / columns)
    figure, ax = canvas(ax, (2.4 * columns, 2.5 * lines), lines, columns)
    panels = np.ravel(ax)
    if len(panels) < len(names):
        raise ValueError(f"`ax` must hold one axes for each of the {len(names)} labels, got {len(panels)}.")
    for panel, name, table in zip(panels, names, values, strict=False):
        _draw(panel, table, ["no", "yes"], rows, add_text, cmap)
        panel.set_title(_wrapped(name), fontsize=10)
    for spare in panels[len(names) :]:
        spare.set_axis_off()
    return figure, ax


def _wrapped(text: str) -> str:
    """On lines that fit a panel. A "$" keeps the backslash before it, and so is not read as mathematics."""
    return textwrap.fill(text.replace(r"\$", "$"), _TITLE_WIDTH).replace("$", r"\$")


def _draw(ax: Any, values: np.ndarray, names: list[str], rows: str, add_text: bool, cmap: Any) -> Any:
    numbers = add_text and len(names) <= _MOST_WITH_NUMBERS
    # Without numbers, a square-root scale keeps rare confusions visible beside a full diagonal.
    scale = require("matplotlib.colors", "plot").PowerNorm(1 if numbers else 0.5, 0, np.nan_to_num(values).max() or 1)
    # A fixed aspect would make the layout clip the labels.
    image = ax.imshow(values, cmap=cmap or "Blues", norm=scale, aspect="auto")
    cell = 72 * 0.75 * min(ax.get_position().size * ax.figure.get_size_inches()) / len(names)  # in points, roughly
    step = math.ceil(len(names) / _MOST_TICKS)
    font = float(np.clip(1.15 * cell * step, 4, 10))
    ticks, shown = range(0, len(names), step), names[::step]
    slant: dict[str, Any] = {}
    if 0.6 * font * max(map(len, shown)) > cell * step:
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if cell > 18 else {"rotation": 90}
    ax.set_xticks(ticks, shown, fontsize=font, **slant)
    ax.set_yticks(ticks, shown, fontsize=font)
    ax.tick_params(length=2)
    ax.grid(False)
    ax.set_ylabel("True class" if rows == "true" else "Predicted class")
    ax.set_xlabel("Predicted class" if rows == "true" else "True class")
    if numbers:
        texts = {place: _number(value, np.nan_to_num(values).max()) for place, value in np.ndenumerate(values)}
        size = min(13, 1.6 * cell / max(2, *map(len, texts.values())))
        for (row, column), text in texts.items():
            red, green, blue, _ = image.cmap(scale(values[row, column]))
            ink = "white" if 0.3 * red + 0.59 * green + 0.11 * blue < 0.5 else "black"
            faint = 0.35 if values[row, column] == 0 else 1
            ax.text(column, row, text, ha="center", va="center", color=ink, alpha=faint, fontsize=size)
    return image


def _number(value: Any, greatest: float) -> str:
    if isinstance(value, np.integer) or value == 0 or greatest >= 1000:
        return f"{value:.0f}"
    return "<.01" if value < 0.005 else f"{value:.2f}"
