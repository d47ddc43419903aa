"""Helpers with which a statistic's `prepare` makes its columns.

A column is a tensor, or a NumPy array if it is small, on the CPU and known to hold no bad value. Only then may a batch
wait on the CPU, where bad values must raise at once. So each helper here screens a small array, and gives a tensor if
it is in any doubt. That batch is measured at once, and `measure` alone describes faults.

The helpers flatten small columns, unless told not to, so that batches of any shape can be joined. A large tensor is
left as it is, since to flatten it could take a copy.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite.kernels.arrays import all_labels
from torchmetrics_lite.tensors.devices import array_of
from torchmetrics_lite.tensors.inputs import as_tensor, on_one_device, spread_weight

Column = Any  # a tensor, a NumPy array or a Fresh
# Beside those, `prepare` may return None, or any other constant that all rows of the batch have in common.
Columns = tuple[Any, ...]

HOST_ELEMENTS, DEVICE_ELEMENTS = 2**14, 2**18  # of the largest column that may wait

HALVES = {torch.float16, torch.bfloat16}  # NumPy lacks the second, and is slow and soon overflows in the first
_VIEWED = {torch.float32, torch.float64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool}


class Fresh(NamedTuple):
    """Marks a tensor that `prepare` has made itself. Nobody else can write to it, so it waits without a copy."""

    tensor: Tensor

    def reshape(self, *shape: Any) -> "Fresh":
        return Fresh(self.tensor.reshape(*shape))


class Alone(tuple[Any, ...]):
    """Marks columns that are not screened, or whose rows must not be joined to those of another batch."""


def view(value: Any, name: str) -> Column:
    """An argument as a tensor or, if it is small and on the CPU, as a NumPy view, whose calls cost far less."""
    if type(value) is Tensor and value.is_cpu and not is_dynamo_compiling() and forward_ad._current_level < 0:
        if (dtype := value.dtype) in _VIEWED:
            try:
                array = value.numpy()
                return array if 0 < array.size <= HOST_ELEMENTS else value
            except (RuntimeError, TypeError):  # its gradient is wanted, or it is no plain block of memory
                pass
        elif dtype in HALVES and value.layout is torch.strided and not (value.is_nested or value.is_neg()):
            return value
    return as_tensor(value, name)


def pair(preds: Any, target: Any, names: tuple[str, str] = ("preds", "target")) -> tuple[Column, Column]:
    """A `view` of each of two arguments, on one device."""
    preds, target = view(preds, names[0]), view(target, names[1])
    if (type(preds) is np.ndarray or preds.is_cpu) and (type(target) is np.ndarray or target.is_cpu):
        return preds, target
    return on_one_device(tensor(preds), tensor(target))


def spread(sample_weight: Any, like: Column) -> Tensor | None:
    """Weights in the shape of a column, from one for each sample or for each element. None stays None."""
    return None if sample_weight is None else spread_weight(sample_weight, tensor(like))


def tensor(column: Column) -> Tensor:
    return (
        torch.from_numpy(column) if type(column) is np.ndarray else column.tensor if type(column) is Fresh else column
    )


def is_float(column: Column) -> bool:
    return column.dtype.kind == "f" if type(column) is np.ndarray else column.is_floating_point()


def is_small(column: Column) -> bool:
    """Whether a result of `view` could wait. Nothing waits in compiled code."""
    if type(column) is np.ndarray:
        return True
    return not is_dynamo_compiling() and 0 < column.numel() <= (HOST_ELEMENTS if column.is_cpu else DEVICE_ELEMENTS)


def unscreened(values: Column, flat: bool = True) -> Column:
    """The values as a column, in float32 if they are 16-bit floats that become an array. The caller screens an array."""
    if type(values) is not np.ndarray:
        if not is_small(values):
            return values
        plain = values.is_cpu and type(values) is Tensor and not values.requires_grad
        array = array_of(values.float() if values.dtype in HALVES else values) if plain else None
        if array is None:
            copies = not values.is_contiguous()
            values = values.contiguous().flatten() if flat else values.contiguous()
            return Fresh(values) if copies else values
        values = array
    return values.ravel() if flat and values.ndim != 1 else values


def fresh(values: Tensor, flat: bool = True) -> Column | Fresh:
    """A column that `prepare` has made itself, and that needs no screening."""
    column = unscreened(values, flat)
    return column if type(column) is np.ndarray else Fresh(tensor(column))


def labels(values: Column, classes: int, ignore_index: int | None = None, flat: bool = True) -> Column:
    """A column of whole numbers in `range(classes)`, or `ignore_index`."""
    column = unscreened(values, flat)
    return tensor(column) if type(column) is np.ndarray and not all_labels(column, classes, ignore_index) else column


def numbers(values: Column, flat: bool = True) -> Column:
    """A column of values that must not be NaN."""
    column = unscreened(values, flat)
    return tensor(column) if type(column) is np.ndarray and math.isnan(np.vdot(column, column)) else column


def finite(values: Column, flat: bool = True) -> Column:
    """A column of values that must be finite."""
    column = unscreened(values, flat)
    return tensor(column) if type(column) is np.ndarray and not math.isfinite(np.vdot(column, column)) else column


def finite_pair(first: Column, second: Column, flat: bool = True) -> tuple[Column, Column]:
    """As `finite`, for two of one shape. One product screens both: it is finite only if every value is."""
    first, second = unscreened(first, flat), unscreened(second, flat)
    if type(first) is np.ndarray:
        is_good = type(second) is np.ndarray and math.isfinite(np.vdot(first, second))
    else:
        is_good = type(second) is not np.ndarray
    return (first, second) if is_good else (tensor(first), tensor(second))


def weights(weight: Tensor | None, flat: bool = True) -> Column | None:
    """A column of weights, which must be finite and not negative. None stays None."""
    column = None if weight is None else finite(weight, flat)
    return tensor(column) if type(column) is np.ndarray and column.item(column.argmin()) < 0 else column
