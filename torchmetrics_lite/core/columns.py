"""From the arguments of `update` to columns: what a statistic is given, and the helpers for its `prepare`.

A column is a tensor with a row for each sample. Small ones are flattened, so that batches of any shape can be joined.
A large one is left as it is, since to flatten it could take a copy.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from numpy import ndarray
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked, on_one_device, plain, spread_weight

Arguments = tuple[Sequence[Any], dict[str, Any]]  # of an `update`
Column = Any  # a tensor or a Fresh
# Beside those, `prepare` may return None, or any other constant that all rows of the batch have in common.
Columns = tuple[Any, ...]

HOST_ELEMENTS, DEVICE_ELEMENTS = 2**14, 2**18  # of the largest column that may wait


class Fresh(NamedTuple):
    """Marks a tensor that `prepare` has made itself. Nobody else can write to it, so it waits without a copy."""

    tensor: Tensor

    def reshape(self, *shape: Any) -> "Fresh":
        return Fresh(self.tensor.reshape(*shape))


def plain_arguments(statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    """The arguments as the statistic gets them: arrays and subclasses of Tensor become plain tensors."""
    given = []
    for value in (*args, *kwargs.values()):
        if type(value) is not Tensor and value is not None and type(value) not in (int, float):
            if not is_compiling() and is_masked(value):
                return plain_arguments(statistic, statistic.unmasked(*args, **kwargs), {})
            value = _from_other(statistic, value)
        given.append(value)
    return (given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))) if kwargs else (given, kwargs)


def detached(value: Any) -> Any:
    return value.detach() if isinstance(value, Tensor) and value.requires_grad else value


def _from_other(statistic: Statistic, value: Any) -> Any:
    if isinstance(value, Tensor):
        return plain(value)
    if isinstance(value, ndarray) and value.dtype.kind in "biuf":
        return as_tensor(value, "an array argument")
    if statistic._twin is not None and statistic._takes_numbers and not is_compiling():  # `prepare` names a fault
        with suppress(ValueError):
            return as_tensor(value, "an argument")
    return value


def on_the_accelerator(args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
    """The arguments with their plain tensors on the accelerator, if any of them is on one."""
    devices = [value.device for value in (*args, *kwargs.values()) if isinstance(value, Tensor) and not value.is_cpu]

    def sent(value: Any) -> Any:
        return send(value, devices[0]) if devices and type(value) is Tensor and value.is_cpu and value.ndim else value

    return [*map(sent, args)], {name: sent(value) for name, value in kwargs.items()}


def pair(preds: Any, target: Any, names: tuple[str, str] = ("preds", "target")) -> tuple[Tensor, Tensor]:
    """Two arguments as real, dense tensors on one device."""
    return on_one_device(as_tensor(preds, names[0]), as_tensor(target, names[1]))


def spread(sample_weight: Any, like: Tensor) -> Tensor | None:
    """Weights in the shape of a tensor, from one for each sample or for each element. None stays None."""
    return None if sample_weight is None else spread_weight(sample_weight, like)


def tensor(column: Column) -> Tensor:
    return column.tensor if type(column) is Fresh else column


def is_small(values: Tensor) -> bool:
    """Whether a tensor could wait. Nothing waits in compiled code."""
    return not is_dynamo_compiling() and 0 < values.numel() <= (HOST_ELEMENTS if values.is_cpu else DEVICE_ELEMENTS)


def of(*tensors: Tensor | None, flat: bool = True) -> Columns:
    """Each as a column, which is `flat` if it is small. None stays None."""
    return tuple([values if values is None or not is_small(values) else _small(values, flat) for values in tensors])


def fresh(*tensors: Tensor | None, flat: bool = True) -> Columns:
    """As `of`, for tensors that `prepare` has made itself."""
    return tuple([column if column is None else Fresh(tensor(column)) for column in of(*tensors, flat=flat)])


def _small(values: Tensor, flat: bool) -> Column:
    column = values.contiguous().flatten() if flat else values.contiguous()
    return column if values.is_contiguous() else Fresh(column)
