import numpy as np
from torch import Tensor

from torchmetrics_lite.devices import Constants
from torchmetrics_lite.kernels.arrays import BLOCK, floats_of, parts_from
from torchmetrics_lite.kernels.parts import Parts
from torchmetrics_lite.kernels.sums.rows_numpy import row_arrays
from torchmetrics_lite.kernels.threads import in_threads

__all__ = ["diverge", "diverge_arrays"]


def diverge(p: Tensor, q: Tensor, weight: Tensor | None, logs: bool, stored: bool, constants: Constants) -> Parts:
    if weight is not None or (first := floats_of(p)) is None or (second := floats_of(q)) is None or not first.size:
        return NotImplemented
    return parts_from(diverge_arrays(first.reshape(-1, p.shape[-1]), second.reshape(-1, p.shape[-1]), logs, stored))


def diverge_arrays(p: np.ndarray, q: np.ndarray, logs: bool, stored: bool) -> dict[str, np.ndarray] | None:
    """The parts, from `[rows, width]`; None unless the rows are good and every value is finite."""
    values, step = np.empty(len(p)), max(4 * BLOCK // p.shape[1], 1)

    def fill(part: slice) -> None:
        with np.errstate(all="ignore"):
            for start in range(part.start, part.stop, step):
                rows = slice(start, min(start + step, part.stop))
                values[rows] = (_of_logs if logs else _of_amounts)(p[rows], q[rows])

    in_threads(fill, len(p), 1 + 2**17 // p.shape[1])
    return row_arrays(values, stored) if np.isfinite(values).all() else None


def _of_logs(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    p = p.astype(np.float64)
    gaps = p - q
    gaps *= np.exp(p, p)
    return gaps @ np.ones(p.shape[1])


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
