"""Keeping every curve in sight where several coincide, as those of good classifiers do."""

import copy
from functools import cache
from typing import Any

import numpy as np

from torchmetrics_lite._optional import require
from torchmetrics_lite.plots.canvas import tagged

_Artist: Any = require("matplotlib.artist", "plot").Artist
_Path: Any = require("matplotlib.path", "plot").Path

_STRIPE = 0.025  # of the frame's side


def weave(ax: Any, *, rising: bool) -> None:
    """Let the lines tagged "curve" take turns on top. `rising` says whether they mostly rise or fall to the right."""
    if not any(isinstance(artist, _Weave) for artist in ax.artists):
        ax.add_artist(_Weave(rising))


class _Weave(_Artist):
    """Cuts the frame into diagonal stripes, deals them out to the curves, and draws each curve again in its own.

    A curve that runs alone looks as it did, a shared stretch shows each colour in turn, and no point is moved.
    """

    zorder = 3.5  # above the lines, and below a legend

    def __init__(self, rising: bool) -> None:
        super().__init__()
        self._rising = rising
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        curves = [line for line in tagged(self.axes.lines, "curve") if line.get_visible() and len(line.get_xdata())]
        if len(curves) > 1:
            for turn, curve in enumerate(curves):
                again = copy.copy(curve)
                again.set_gid(None)  # it becomes an id in an SVG file
                again.set_clip_path(_stripes(turn, len(curves), self._rising), self.axes.transAxes)
                again.draw(renderer)


@cache  # renderers know a clip path by its address, so a freed one would be mistaken for the next
def _stripes(turn: int, turns: int, rising: bool) -> Any:
    """Every `turns`-th stripe. They run across the curves, so level and upright stretches both meet them."""
    left, right = (1, 0) if rising else (0, 1)  # the heights of a stripe's two ends
    first = np.array([(-1, left), (_STRIPE - 1, left), (_STRIPE, right), (0, right), (-1, left)])
    shifts = np.arange(turn * _STRIPE, 2, turns * _STRIPE)
    return _Path.make_compound_path(*(_Path(first + np.array([shift, 0]), closed=True) for shift in shifts))
