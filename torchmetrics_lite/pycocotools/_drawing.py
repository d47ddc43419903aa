"""What `COCO.showAnns` draws."""

from typing import Any

import numpy as np

from torchmetrics_lite._optional import require
from torchmetrics_lite.pycocotools.mask import outlines_of

_CROWD = (0.0, 0.65, 0.4)
_OPACITY = 0.45


def show_annotations(coco: Any, records: list[dict[str, Any]], with_boxes: bool) -> None:
    """Each object has a colour of its own, and all crowds have one."""
    if not len(records) or "caption" in records[0]:
        for record in records:
            print(record["caption"])
        return
    pyplot, collections = require("matplotlib.pyplot", "plot"), require("matplotlib.collections", "plot")
    ax, palette = pyplot.gca(), pyplot.get_cmap("tab20").colors
    ax.set_autoscale_on(False)  # the image under them sets the limits
    outlines, colours = [], []
    for place, record in enumerate(records):
        colour, shapes = _CROWD if record.get("iscrowd") else palette[place % len(palette)], record.get("segmentation")
        if isinstance(shapes, dict):
            ax.imshow(coco.annToMask(record)[..., None] * np.array([*colour, _OPACITY]))
        polygons = [*shapes] if isinstance(shapes, list) else []
        if with_boxes or not (shapes or "keypoints" in record):
            polygons += [*outlines_of(np.array([record["bbox"]], np.float64))]
        outlines += [np.reshape(polygon, (-1, 2)) for polygon in polygons]
        colours += [colour] * len(polygons)
        if len(record.get("keypoints", ())):
            skeleton = coco.cats.get(record["category_id"], {}).get("skeleton", ())
            _draw_pose(ax, np.reshape(record["keypoints"], (-1, 3)), skeleton, colour)
    ax.add_collection(collections.PolyCollection(outlines, facecolors=colours, linewidths=0, alpha=_OPACITY))
    ax.add_collection(collections.PolyCollection(outlines, facecolors="none", edgecolors=colours, linewidths=2))


def _draw_pose(ax: Any, points: np.ndarray, skeleton: Any, colour: Any) -> None:
    """The limbs between labelled points, whose numbers count from 1. A point that is hidden has a black rim."""
    x, y, visibility = points.T
    for limb in np.reshape(skeleton, (-1, 2)).astype(int) - 1:
        if (visibility[limb] > 0).all():
            ax.plot(x[limb], y[limb], color=colour, linewidth=3)
    for chosen, rim in (((visibility > 0) & (visibility <= 1), "black"), (visibility > 1, colour)):
        ax.plot(x[chosen], y[chosen], "o", color=colour, markersize=8, markeredgecolor=rim, markeredgewidth=2)
