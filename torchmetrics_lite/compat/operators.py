"""Arithmetic on metrics. Each operator gives a `CompositionalMetric`."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from torchmetrics_lite.compat.trees import is_metric


def is_operand(value: Any) -> bool:
    """Whether it is a metric of either library, or a constant."""
    return is_metric(value) or isinstance(value, Real | Tensor | np.ndarray | np.bool_)


def _unary(op: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda metric: Operators._composition(op, metric, None)


def _binary(op: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda metric, other: Operators._composition(op, metric, other) if is_operand(other) else NotImplemented


def _reflected(op: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda metric, other: Operators._composition(op, other, metric) if is_operand(other) else NotImplemented


class Operators:
    """torchmetrics' operators, but for `==` and `!=`: with those, `metric in metrics` would hold for any metric.

    It comes last among a metric's bases, so that a container which is mixed in keeps its own indexing.
    """

    _composition: ClassVar[Any]  # `CompositionalMetric`, which is itself a metric, puts itself here

    __add__, __radd__ = _binary(torch.add), _reflected(torch.add)
    __sub__, __rsub__ = _binary(torch.sub), _reflected(torch.sub)
    __mul__, __rmul__ = _binary(torch.mul), _reflected(torch.mul)
    __truediv__, __rtruediv__ = _binary(torch.true_divide), _reflected(torch.true_divide)
    __floordiv__, __rfloordiv__ = _binary(torch.floor_divide), _reflected(torch.floor_divide)
    __mod__, __rmod__ = _binary(torch.fmod), _reflected(torch.fmod)
    __pow__, __rpow__ = _binary(torch.pow), _reflected(torch.pow)
    __matmul__, __rmatmul__ = _binary(torch.matmul), _reflected(torch.matmul)
    __and__, __rand__ = _binary(torch.bitwise_and), _reflected(torch.bitwise_and)
    __or__, __ror__ = _binary(torch.bitwise_or), _reflected(torch.bitwise_or)
    __xor__, __rxor__ = _binary(torch.bitwise_xor), _reflected(torch.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = _binary(torch.lt), _binary(torch.le), _binary(torch.gt), _binary(torch.ge)
    __neg__, __pos__, __abs__ = _unary(torch.neg), _unary(torch.positive), _unary(torch.abs)
    __invert__ = _unary(torch.bitwise_not)

    __iter__: ClassVar[Any] = None  # or Python would iterate by `__getitem__`, without end
    __array_ufunc__ = None  # so that `array * metric` is one metric, and not an array of them

    def __getitem__(self, index: Any) -> Any:
        return Operators._composition(operator.getitem, self, index)
