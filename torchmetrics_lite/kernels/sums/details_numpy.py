"""The errors' moments, extremes and other terms in NumPy, for batches with no weights."""

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import floats_of, parts_from
from torchmetrics_lite.kernels.sums.details import TERMS, Elements, Wanted
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts


def sum_details(preds: Tensor, target: Tensor, weight: Tensor | None, wanted: Wanted, constants: Constants) -> Parts:
    """At any sign of a fault this declines, and the definition describes it."""
    if weight is not None or (predicted := floats_of(preds)) is None or (true := floats_of(target)) is None:
        return NotImplemented
    return parts_from(all_finite(detail_arrays(predicted, true, wanted)))


def all_finite(parts: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    return parts if all(np.isfinite(part).all() for part in parts.values()) else None


@quiet
def detail_arrays(predicted: np.ndarray, true: np.ndarray, wanted: Wanted) -> dict[str, np.ndarray]:
    sides = np.empty((2, wanted.columns, true.size // wanted.columns))
    sides[0], sides[1] = predicted.reshape(-1, wanted.columns).T, true.reshape(-1, wanted.columns).T
    counts = np.full(sides.shape[:2], sides.shape[2])
    size = np.abs(sides[0] - sides[1])
    parts = {"sums": np.array([*counts, size.sum(1), np.square(size).sum(1)])}
    for name in wanted.terms:
        parts[name] = TERMS[name](Elements(np, sides[0], sides[1], size, wanted.power)).sum(1, np.float64)
    if wanted.extremes:
        parts["least"], parts["greatest"] = sides[1].min(1), sides[1].max(1)
    if wanted.moments or wanted.pairs:
        anchors = sides[..., 0].copy()
        sides -= anchors[..., None]
        offsets = sides.sum(2) / counts
        sides -= offsets[..., None]
        products = (sides[0] * sides[1]).sum(1)
        pairs = np.array([counts, anchors, offsets, np.square(sides, sides).sum(2), (products, products)])
        parts |= {"pairs": pairs} if wanted.pairs else {}
        parts |= {"target": pairs[:4, 1].copy()} if wanted.moments else {}
    return parts
