"""The numbers of JSON that is already parsed, as an array."""

from itertools import chain
from typing import Any

import numpy as np

from torchmetrics_lite.kernels.dispatch import loops, uses_loops


def gather_numbers(values: list[Any], nested: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The float64 numbers, and the lengths of the `values` if they are `nested`: lists or tuples of numbers.

    None unless all are of Python's own float or int, and within the range of floats.
    """
    if uses_loops() and (found := loops.gather_numbers(values, nested)) is not NotImplemented:
        return found
    if nested and not {*map(type, values)} <= {list, tuple}:
        return None
    numbers = [*chain.from_iterable(values)] if nested else values
    if not {*map(type, numbers)} <= {float, int}:
        return None
    try:
        return np.fromiter(numbers, np.float64, len(numbers)), np.fromiter(map(len, values) if nested else (), np.int64)
    except OverflowError:
        return None
