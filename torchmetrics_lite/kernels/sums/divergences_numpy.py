"""The divergences of rows in NumPy, a block of rows at a time. Weights and bad rows are left to the definition."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from torchmetrics_lite.kernels.arrays import BLOCK, floats_of, parts_from
from torchmetrics_lite.kernels.sums.rows_numpy import row_arrays
from torchmetrics_lite.kernels.threads import in_threads
from torchmetrics_lite.tensors.arithmetic import quiet
from torchmetrics_lite.tensors.devices import Constants
from torchmetrics_lite.tensors.parts import Parts

Values = Callable[[np.ndarray, np.ndarray, bool], np.ndarray | float]

LEAST_TOTAL = 1e-100  # of a row's exponentials. Within it and its inverse, no ratio of two loses digits


def _values(p: np.ndarray, q: np.ndarray, logs: bool) -> np.ndarray | float:
    """Each row's divergence, which is not finite for a bad row."""
    return (_of_logs if logs else _of_amounts)(p, q)


def diverge(
    p: Tensor,
    q: Tensor,
    weight: Tensor | None,
    logs: bool,
    stored: bool,
    constants: Constants,
    values_of: Values = _values,
) -> Parts:
    if weight is not None or (first := floats_of(p)) is None or (second := floats_of(q)) is None or not first.size:
        return NotImplemented
    width = p.shape[-1]
    return parts_from(diverge_arrays(first.reshape(-1, width), second.reshape(-1, width), logs, stored, values_of))


@quiet
def diverge_arrays(
    p: np.ndarray, q: np.ndarray, logs: bool, stored: bool, values_of: Values = _values
) -> dict[str, np.ndarray] | None:
    """The parts, from `[rows, width]`; None unless the rows are good and every value is finite."""
    values, step = np.empty(len(p)), max(4 * BLOCK // p.shape[1], 1)

    def fill(part: slice) -> None:
        for start in range(part.start, part.stop, step):
            rows = slice(start, min(start + step, part.stop))
            values[rows] = values_of(p[rows], q[rows], logs)

    in_threads(fill, len(p), 1 + 2**17 // p.shape[1])
    return row_arrays(values, stored) if np.isfinite(values).all() else None


def _of_logs(p: np.ndarray, q: np.ndarray) -> np.ndarray | float:
    wide, ones = p.astype(np.float64), np.ones(p.shape[1])
    gaps = wide - q
    if p.min() == -np.inf:
        if not (has_amounts(p, True) and has_amounts(q, True)):
            return np.nan
        gaps[p == -np.inf] = 0
    gaps *= np.exp(wide, wide)
    ours, theirs = wide @ ones, np.exp(q, dtype=np.float64) @ ones
    if not LEAST_TOTAL < min(ours.min(), theirs.min()) <= max(ours.max(), theirs.max()) < 1 / LEAST_TOTAL:
        return np.nan
    return np.maximum(gaps @ ones / ours + np.log(theirs / ours), 0)


def has_amounts(rows: np.ndarray, logs: bool) -> bool:
    """Whether each row is of finite amounts, or of their logarithms, and not all of them nothing."""
    nothing, least = -np.inf if logs else 0, rows.item(rows.argmin())
    if not nothing <= least <= rows.item(rows.argmax()) < np.inf:
        return False
    return least > nothing or bool(((rows > nothing) @ np.ones(rows.shape[1], np.float32)).all())


def _of_amounts(p: np.ndarray, q: np.ndarray) -> np.ndarray | float:
    if not (least := min(p.min(), q.min())) >= 0:
        return np.nan
    p, q, ones = p.astype(np.float64), q.astype(np.float64), np.ones(p.shape[1])
    ours, theirs = p @ ones, q @ ones
    ratios = np.divide(p, q, q)
    if least == 0:
        ratios[p == 0] = 1
    p *= np.log(ratios, ratios)
    return np.maximum(p @ ones / ours + np.log(theirs / ours), 0)
