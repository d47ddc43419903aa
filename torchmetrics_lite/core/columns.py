"""From the arguments of `update` to columns: what a statistic is given, and the helpers for its `prepare`.

A column is a tensor, or a NumPy array if it is small, on the CPU and known to hold no bad value. Only then may a batch
wait on the CPU, where bad values must raise at once. So each helper here screens a small array, and gives a tensor if
it is in any doubt. That batch is measured at once, and `measure` alone describes faults.

The helpers flatten small columns, unless told not to, so that batches of any shape can be joined. A large tensor is
left as it is, since to flatten it could take a copy.
"""

import inspect
from collections.abc import Sequence
from math import isfinite, isnan
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.kernels.arrays import all_labels
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked, on_one_device, plain, spread_weight

Arguments = tuple[Sequence[Any], dict[str, Any]]  # of an `update`
Column = Any  # a tensor, a NumPy array or a Fresh
# Beside those, `prepare` may return None, or any other constant that all rows of the batch have in common.
Columns = tuple[Any, ...]

HOST_ELEMENTS, DEVICE_ELEMENTS = 2**14, 2**18  # of the largest column that may wait

HALVES = frozenset([torch.float16, torch.bfloat16])  # NumPy lacks the second, and soon overflows in the first
# For `Statistic.as_arrays`. Of all these types, a 16-bit float becomes an array of float32.
EXACT_TYPES = frozenset([torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool])
ALL_TYPES = EXACT_TYPES | HALVES

_product = inspect.unwrap(np.vdot)  # it never warns of an overflow, and this skips a dispatch in Python


class Fresh(NamedTuple):
    """Marks a tensor that `prepare` has made itself. Nobody else can write to it, so it waits without a copy."""

    tensor: Tensor

    def reshape(self, *shape: Any) -> "Fresh":
        return Fresh(self.tensor.reshape(*shape))


def plain_arguments(statistic: Any, args: Sequence[Any], kwargs: Any, grad: bool, on_cpu: bool = True) -> Arguments:
    """The arguments as the statistic gets them: plain tensors, detached unless their gradient, `grad`, is wanted.

    For state `on_cpu`, a small tensor of a type in `as_arrays` becomes a NumPy view instead, whose calls cost far less.
    """
    viewed = statistic.as_arrays if on_cpu and not is_dynamo_compiling() and forward_ad._current_level < 0 else ()
    given = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is not Tensor:
            if type(value) not in (int, float) and not is_compiling() and is_masked(value):
                return plain_arguments(statistic, statistic.unmasked(*args, **kwargs), {}, grad, on_cpu)
            value = _from_other(statistic, value, grad)
        else:
            if value.requires_grad and not grad:
                value = value.detach()
            if (dtype := value.dtype) in viewed:
                try:
                    widens = dtype in HALVES and value.is_cpu and value.numel() <= HOST_ELEMENTS
                    array = (value.float() if widens else value).numpy()
                    value = array if 0 < array.size <= HOST_ELEMENTS else value
                except (RuntimeError, TypeError):  # it is on an accelerator, or its gradient is wanted
                    pass
        given.append(value)
    return (given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))) if kwargs else (given, kwargs)


def _from_other(statistic: Statistic, value: Any, grad: bool) -> Any:
    if isinstance(value, ndarray):
        if value.dtype.kind in "biuf":
            return as_tensor(value, "an array argument")
        # Such a `prepare` trusts any array to hold numbers. A list it checks, and refuses under the argument's name.
        return value.tolist() if statistic.as_arrays else value
    if isinstance(value, Tensor):
        value = plain(value)
        return value.detach() if value.requires_grad and not grad else value
    return value


def checked(value: Any, name: str) -> Column:
    """An argument as a real, dense tensor, unless it has come as an array."""
    return value if type(value) is ndarray else as_tensor(value, name)


def pair(preds: Any, target: Any, names: tuple[str, str] = ("preds", "target")) -> tuple[Column, Column]:
    """Two `checked` arguments, on one device."""
    preds, target = checked(preds, names[0]), checked(target, names[1])
    if (type(preds) is ndarray or preds.is_cpu) and (type(target) is ndarray or target.is_cpu):
        return preds, target
    return on_one_device(tensor(preds), tensor(target))


def spread(sample_weight: Any, like: Column) -> Tensor | None:
    """Weights in the shape of a column, from one for each sample or for each element. None stays None."""
    return None if sample_weight is None else spread_weight(tensor(sample_weight), tensor(like))


def tensor(column: Column) -> Tensor:
    return torch.from_numpy(column) if type(column) is ndarray else column.tensor if type(column) is Fresh else column


def is_float(column: Column) -> bool:
    return column.dtype.kind == "f" if type(column) is ndarray else column.is_floating_point()


def is_small(column: Column) -> bool:
    """Whether a `checked` argument could wait. Nothing waits in compiled code."""
    if type(column) is ndarray:
        return True
    return not is_dynamo_compiling() and 0 < column.numel() <= (HOST_ELEMENTS if column.is_cpu else DEVICE_ELEMENTS)


def unscreened(values: Column, flat: bool = True) -> Column:
    """The values as a column, which the caller screens if it is an array. 16-bit floats become float32 there."""
    if type(values) is ndarray:
        return values.ravel() if flat and values.ndim != 1 else values
    if not is_small(values):
        return values
    if values.is_cpu and type(values) is Tensor and not values.requires_grad and forward_ad._current_level < 0:
        try:
            array = (values.float() if values.dtype in HALVES else values).numpy()
            return array.ravel() if flat and array.ndim != 1 else array
        except (RuntimeError, TypeError):
            pass
    column = values.contiguous().flatten() if flat else values.contiguous()
    return column if values.is_contiguous() else Fresh(column)


def fresh(values: Tensor, flat: bool = True) -> Column:
    """A column that `prepare` has made itself, and that needs no screening."""
    column = unscreened(values, flat)
    return column if type(column) is ndarray else Fresh(tensor(column))


def labels(values: Column, classes: int, ignore_index: int | None = None, flat: bool = True) -> Column:
    """A column of whole numbers in `range(classes)`, or `ignore_index`."""
    column = values if type(values) is ndarray and values.ndim == 1 else unscreened(values, flat)
    return tensor(column) if type(column) is ndarray and not all_labels(column, classes, ignore_index) else column


def numbers(values: Column, flat: bool = True) -> Column:
    """A column of values that must not be NaN."""
    column = unscreened(values, flat)
    return tensor(column) if type(column) is ndarray and isnan(column.item(column.argmax())) else column


def finite(values: Column, flat: bool = True) -> Column:
    """A column of values that must be finite."""
    column = unscreened(values, flat)
    if type(column) is not ndarray or isfinite(column.item() if column.size == 1 else _product(column, column)):
        return column
    return tensor(column)


def finite_pair(first: Column, second: Column, flat: bool = True) -> tuple[Column, Column]:
    """As `finite`, for two of one shape. One product screens both: it is finite only if every value is."""
    if not (type(first) is type(second) is ndarray and first.ndim == 1):
        first, second = unscreened(first, flat), unscreened(second, flat)
        if type(first) is not ndarray or type(second) is not ndarray:
            return (first, second) if ndarray not in (type(first), type(second)) else (tensor(first), tensor(second))
    return (first, second) if isfinite(_product(first, second)) else (tensor(first), tensor(second))


def weights(weight: Tensor | None, flat: bool = True) -> Column | None:
    """A column of weights, which must be finite and not negative. None stays None."""
    column: Column = None if weight is None else finite(weight, flat)
    return tensor(column) if type(column) is ndarray and column.item(column.argmin()) < 0 else column
