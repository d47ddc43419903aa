"""Drawing a reliability diagram."""

from typing import Any

import numpy as np

from torchmetrics_lite.plots.canvas import add_legend, as_array, as_text, canvas, tagged

_FEW, _FEW_OF_MEAN = 0.01, 0.15  # a bin is nearly empty below this share of all samples, and of the mean bin's
_LEAST_AREA, _AREA = 9, 130  # of a point, in square points


def plot_reliability(bins: Any, binary: bool, error: str, label: str | None, ax: Any) -> tuple[Any, Any]:
    """A point for each bin that has samples, over bars of each bin's share, beside what the axes already hold.

    A point's area follows its bin's share, as its part in the error does. A nearly empty bin's frequency is mostly
    noise, so its point is hollow, and the line leaves it out.
    """
    confidence, frequency, share = map(as_array, bins)
    figure, ax = canvas(ax, (5.2, 5.6))
    drawn = tagged(ax.lines, "reliability")
    color, filled = f"C{len(drawn)}", share > 0
    bars = ax.stairs(np.nan_to_num(share), np.linspace(0, 1, len(share) + 1), fill=True, color=color, alpha=0.2)
    if not drawn:
        ax.plot((0, 1), (0, 1), linestyle=":", linewidth=1, color="grey", gid="perfect")
    name = f"{as_text(label)} ({error})" if label else error
    joined = share >= min(_FEW, _FEW_OF_MEAN / len(share))
    thin, areas = filled & ~joined, _LEAST_AREA + _AREA * share / share.max()
    drawn += ax.plot(
        confidence[joined], frequency[joined], "o-", markersize=3, color=color, gid="reliability", label=name
    )
    ax.scatter(confidence[joined], frequency[joined], areas[joined], color=color, alpha=0.8, linewidths=0, zorder=2)
    if thin.any():
        look = {"fillstyle": "none", "markersize": 3, "alpha": 0.6, "color": color}
        ax.plot(confidence[thin], frequency[thin], "o", gid="thin", **look)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.set(
        xlabel="Predicted probability" if binary else "Confidence",
        ylabel="Share of positives" if binary else "Accuracy",
    )
    ax.grid(alpha=0.25)
    (perfect,) = tagged(ax.lines, "perfect")
    entries = [(line, line.get_label()) for line in drawn]
    entries += [(perfect, "Perfectly calibrated"), (bars, "Share of the samples")]
    entries += [(line, "Nearly empty bin") for line in tagged(ax.lines, "thin")[:1]]
    columns = 2 if max(len(name) for _, name in entries) <= 28 else 1
    add_legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=columns)
    return figure, ax
