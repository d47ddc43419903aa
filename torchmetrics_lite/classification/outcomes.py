"""True and false positives and negatives, and the arithmetic that formulas do on them.

They are tensors, except for the value of one small batch on the CPU. There a torch operator costs more than counting
the batch did, so they are NumPy arrays or, pooled, Python's numbers. Operators and the functions here take all three.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

Amount = Any  # a tensor, an array or a number


class Outcomes:
    """Each is `[classes]` or `[samples, classes]`, or lacks the classes if they are pooled. A binary task has one.

    It unpacks as `tp, fp, tn, fn`. Few formulas need the true negatives, so they are only worked out when asked for.
    """

    def __init__(self, tp: Amount, fp: Amount, fn: Amount, find_tn: Callable[[], Amount]) -> None:
        self.tp, self.fp, self.fn = tp, fp, fn
        self._find_tn = find_tn

    @property
    def tn(self) -> Amount:
        return self._find_tn()

    def __iter__(self) -> Iterator[Amount]:
        return iter((self.tp, self.fp, self.tn, self.fn))


# One true positive alone; then one false positive, one false negative and one true negative.
UNITS = [Outcomes(tp, fp, fn, partial(float, tn)) for tp, fp, fn, tn in np.eye(4).tolist()]


def share(part: Amount, whole: Amount, if_none: float = math.nan) -> Amount:
    """The quotient of wide amounts, where the `whole` is zero only if the `part` is, and then `if_none`."""
    if type(part) in (int, float):
        return part / whole if whole else float(if_none)
    if isinstance(part, Tensor):
        return part / whole if math.isnan(if_none) else (part / whole).nan_to_num_(if_none)
    if isinstance(part, np.ndarray):
        return np.divide(part, whole, out=np.full(part.shape, float(if_none)), where=whole != 0)
    return part / whole if whole else if_none


def plus(first: Amount, times: float, second: Amount) -> Amount:
    """`first + times * second`, in one launch."""
    is_tensor = type(first) not in (int, float) and isinstance(first, Tensor)  # the second test alone is slow
    return first.add(second, alpha=times) if is_tensor else first + times * second


def class_mean(values: Amount, weight: Amount, if_none: float = math.nan) -> Amount:
    """The weighted mean over the last dimension of the values that are not NaN."""
    weight = (values == values) * weight
    total = (values * weight).nansum(-1) if isinstance(values, Tensor) else np.where(weight, values * weight, 0).sum(-1)
    return share(total, weight.sum(-1), if_none)
