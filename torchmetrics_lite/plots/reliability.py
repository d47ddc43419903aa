"""Drawing a reliability diagram."""

from typing import Any

import numpy as np

from torchmetrics_lite.plots.canvas import add_legend, as_array, as_text, canvas, tagged


def plot_reliability(bins: Any, binary: bool, error: str, label: str | None, ax: Any) -> tuple[Any, Any]:
    """A point for each bin that has samples, over bars of each bin's share, beside what the axes already hold."""
    confidence, frequency, share = map(as_array, bins)
    figure, ax = canvas(ax, (5.2, 5.6))
    drawn = tagged(ax.lines, "reliability")
    color, filled = f"C{len(drawn)}", share > 0
    bars = ax.stairs(np.nan_to_num(share), np.linspace(0, 1, len(share) + 1), fill=True, color=color, alpha=0.2)
    if not drawn:
        ax.plot((0, 1), (0, 1), linestyle=":", linewidth=1, color="grey", gid="perfect")
    name = f"{as_text(label)} ({error})" if label else error
    drawn += ax.plot(
        confidence[filled], frequency[filled], "o-", markersize=4, color=color, gid="reliability", label=name
    )
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set(
        xlabel="Predicted probability" if binary else "Confidence",
        ylabel="Share of positives" if binary else "Accuracy",
    )
    ax.grid(alpha=0.25)
    (perfect,) = tagged(ax.lines, "perfect")
    entries = [(line, line.get_label()) for line in drawn]
    entries += [(perfect, "Perfectly calibrated"), (bars, "Share of the samples")]
    columns = 2 if max(len(name) for _, name in entries) <= 28 else 1
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=columns)
    return figure, ax
