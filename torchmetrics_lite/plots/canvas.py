"""What all drawings need."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from torchmetrics_lite._optional import require

MOST_STYLES = 20
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}  # where a long legend goes


def canvas(ax: Any, size: tuple[float, float], rows: int = 1, columns: int = 1) -> tuple[Any, Any]:
    """The figure and axes to draw on: the given axes, or new ones of that size in inches."""
    if ax is not None:
        return np.ravel(ax)[0].figure, ax
    return require("matplotlib.pyplot", "plot").subplots(rows, columns, figsize=size, layout="constrained")


def as_array(values: Any) -> np.ndarray:
    if not torch.is_tensor(values):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy(force=True)


def as_text(label: Any, limit: int = 40) -> str:
    """A user's label on one line, shortened in the middle, and never read as mathematics."""
    text = " ".join(str(label.item() if torch.is_tensor(label) else label).split())
    if len(text) > limit:
        text = f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"
    return text.replace("$", r"\$")


def tagged(artists: Iterable[Any], tag: str) -> list[Any]:
    """Those that were drawn with `gid=tag`. This is how a drawing finds the earlier ones on the same axes."""
    return [artist for artist in artists if artist.get_gid() == tag]


def line_style(place: int) -> dict[str, Any]:
    """A look for each of `MOST_STYLES` lines: the ten colours of matplotlib's cycle, solid and then broken."""
    return {"color": f"C{place}", "linestyle": ("-", "-.")[place // 10 % 2]}


def add_legend(ax: Any, entries: Sequence[tuple[Any, str]], **where: Any) -> None:
    """A legend of these artists and names. Before 3.10, matplotlib would drop a name that begins with "_"."""
    legend = ax.legend([artist for artist, _ in entries], ["name"] * len(entries), fontsize=9, **where)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)


def add_note(ax: Any, text: str) -> None:
    """Small print below the label of the x axis."""
    where = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "ha": "center", "va": "top"}
    size = float(np.clip(ax.bbox.width / ax.figure.dpi * 1.2, 9, 13))  # a large figure is shown scaled down
    ax.annotate(text, (0.5, 0), (0, -7), fontsize=size, color="0.35", gid="note", **where)
