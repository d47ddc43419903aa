"""Placing a legend and labels inside a chart so that they cover no marker, no line and none of each other.

All geometry is in pixels. A box is `(left, bottom, right, top)`, and arrays hold one a row.
"""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

_CORNERS: Final = ("lower right", "upper left", "lower left", "upper right")
# Lengths in points.
_GAP = 2  # around all that is placed
_GRID = 3.5  # between the spots that are tried
_REACH = 220  # from a point to its label, at most
_CORRIDOR = 80  # above and below a point, kept for its leader
_THROUGH_TEXT = 150  # a leader may be this much longer to spare a text a line through it
_IN_THE_WAY = 40  # and this much to keep off a marker, or its label out of a corridor
_LEADER = {"arrowstyle": "-", "color": "grey", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 0}


def place_legend(ax: "Axes", line: "Line2D", **style: Any) -> "Legend":
    """A legend in a corner that is free of markers and of `line`. The axes grow downwards until there is one."""
    for _ in range(12):
        ax.figure.draw_without_rendering()  # type: ignore[union-attr]  # fixes where the axes lie
        markers, path = _marker_boxes(ax), line.get_path().transformed(ax.transData)
        for corner in _CORNERS:
            legend = ax.legend(loc=corner, **style)
            legend.set_in_layout(False)
            box = legend.get_window_extent().padded(_pixels(ax, _GAP))
            if not _overlaps(np.array([box.extents]), markers).any() and not path.intersects_bbox(box, filled=False):
                return legend
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom * (bottom / top) ** 0.15, top)
    warnings.warn("the axes are too small for the legend to keep clear of the points", stacklevel=5)
    return legend


def place_labels(
    ax: "Axes", labels: Sequence[tuple[str, tuple[float, float]]], line: "Line2D", fontsize: float
) -> None:
    """Write each text at a free spot near its position, with a leader that crosses as little as it can.

    They are placed from left to right, and each keeps out of the way above and below the points that still wait. A
    crowded row of points so gets a staircase of labels.
    """
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    point, gap = _pixels(ax, 1), _pixels(ax, _GAP)
    frame = np.array(ax.get_window_extent().padded(-gap).extents)
    legend = ax.get_legend()
    written = np.array([legend.get_window_extent().extents] if legend else []).reshape(-1, 4)
    markers, leaders = _marker_boxes(ax), np.empty((0, 4))
    corners = ax.transData.transform(line.get_xydata())
    roof = np.hstack([corners[:-1], corners[1:]])
    labels = sorted(labels, key=lambda label: label[1])
    anchors = ax.transData.transform(np.reshape([position for _, position in labels], (-1, 2)))
    corridors = np.hstack([anchors, anchors]) + np.array([0, -_CORRIDOR, 0, _CORRIDOR]) * point
    left_out = []
    for number, ((text, position), anchor) in enumerate(zip(labels, anchors, strict=True)):
        style: dict[str, Any] = {"fontsize": fontsize, "parse_math": False, "va": "bottom", "zorder": 5}
        label = ax.annotate(text, position, xytext=(0, 0), textcoords="offset points", in_layout=False, **style)
        spots = _spots(anchor, np.array(label.get_window_extent().size), frame, point)
        padded = spots + np.array([-2, -1, 2, 1]) * gap
        is_free = ~_overlaps(padded, np.vstack([markers, written])).any(1) & ~_crossings(padded, roof).any(1)
        if not is_free.any():
            label.remove()
            left_out.append(text)
            continue
        spots, padded = spots[is_free], padded[is_free]
        own = _leaders(anchor, spots, margin=point)
        others = markers[~_overlaps(np.tile(anchor, 2)[None] + np.array([-1, -1, 1, 1]) * gap, markers)[0]]
        cost = (
            np.linalg.norm(own[:, 2:] - anchor, axis=1) / point
            + _THROUGH_TEXT * (_crossings(written, own).sum(0) + _crossings(padded, leaders).sum(1))
            + _IN_THE_WAY * (_crossings(others, own).any(0) + _crossings(padded, corridors[number + 1 :]).sum(1))
        )
        spot, leader = spots[cost.argmin()], own[cost.argmin()]
        label.set_position(tuple((spot[:2] - anchor) / point))
        end = tuple((leader[2:] - anchor) / point)
        ax.annotate("", position, xytext=end, textcoords="offset points", arrowprops=_LEADER, in_layout=False)
        written, leaders = np.vstack([written, spot]), np.vstack([leaders, leader])
    if left_out:
        warnings.warn(f"the axes have no room for these labels: {', '.join(left_out)}", stacklevel=5)


def _leaders(anchor: np.ndarray, spots: np.ndarray, margin: float) -> np.ndarray:
    """For each spot, the segment from the anchor to the nearer end of its text."""
    left, bottom, right, top = spots.T
    x = np.where(anchor[0] < (left + right) / 2, left - margin, right + margin)
    is_beside = (anchor[0] < left) | (right < anchor[0])
    y = np.where(is_beside, (bottom + top) / 2, np.clip(anchor[1], bottom, top))
    return np.column_stack([np.broadcast_to(anchor, (len(spots), 2)), x, y])


def _pixels(ax: "Axes", points: float) -> float:
    return points * ax.figure.dpi / 72


def _marker_boxes(ax: "Axes") -> np.ndarray:
    boxes = [np.empty((0, 4))]
    markers: Any
    for markers in ax.collections:
        if hasattr(markers, "get_sizes") and len(markers.get_sizes()):  # the user's axes may hold other things
            centres = ax.transData.transform(markers.get_offsets())
            radii = _pixels(ax, 0.5) * np.sqrt(np.resize(markers.get_sizes(), len(centres)))[:, None]
            boxes.append(np.hstack([centres - radii, centres + radii]))
    return np.unique(np.vstack(boxes).round(), axis=0)


def _spots(anchor: np.ndarray, size: np.ndarray, frame: np.ndarray, point: float) -> np.ndarray:
    """Boxes of one size on a grid, within the frame and within reach of the anchor. `point` is one, in pixels."""
    lowest = np.maximum(frame[:2], anchor - size - _REACH * point)
    highest = np.minimum(frame[2:] - size, anchor + _REACH * point)
    x, y = (np.arange(low, high, _GRID * point) for low, high in zip(lowest, highest, strict=True))
    origins = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    return np.hstack([origins, origins + size])


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`[boxes, others]`: whether the two meet."""
    left, bottom, right, top = boxes.T[:, :, None]
    other_left, other_bottom, other_right, other_top = others.T
    return (left < other_right) & (other_left < right) & (bottom < other_top) & (other_bottom < top)


def _crossings(boxes: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """`[boxes, segments]`: whether the segment `(x, y, x, y)` passes through the box.

    It does if the box meets the segment's own box and reaches the line through the segment.
    """
    start, end = segments[:, :2], segments[:, 2:]
    normals = (end - start)[:, ::-1] * (1, -1)
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reaches = np.abs(centres @ normals.T - (start * normals).sum(1)) <= halves @ np.abs(normals).T
    return reaches & _overlaps(boxes, np.hstack([np.minimum(start, end), np.maximum(start, end)]))
