"""A metric is a statistic and a formula over it.

>>> import torch, torchmetrics_lite as tml
>>> accuracy = tml.Accuracy(task="multiclass", num_classes=3)
>>> for preds, target in [([0, 1], [0, 2]), ([2, 2], [2, 2])]:
...     accuracy.update(torch.tensor(preds), torch.tensor(target))
>>> accuracy.compute()
tensor(0.7500, dtype=torch.float64)
>>> accuracy.reset()
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypedDict

import torch
from typing_extensions import Unpack

from torchmetrics_lite.compat import membership
from torchmetrics_lite.compat.base import Compatible
from torchmetrics_lite.compat.operators import Operators
from torchmetrics_lite.core.results import chosen_dtype
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import in_a_process_group
from torchmetrics_lite.tensors.inputs import one_of

__all__ = ["CheckedOptions", "Metric", "MetricOptions"]


class MetricOptions(TypedDict, total=False):
    """The keywords that every metric takes. `Metric` describes them."""

    sync_on_compute: bool
    process_group: Any
    dist_sync_on_step: bool
    dist_sync_fn: Callable[..., Any] | None
    distributed_available_fn: Callable[[], bool] | None
    compute_on_cpu: bool
    compute_with_cache: bool


class CheckedOptions(MetricOptions, total=False):
    """The keywords of a metric that can leave bad samples out."""

    validate_args: bool


class Metric(Compatible, Operators):
    """The base of all metrics. A subclass passes a statistic to `__init__` and writes `formula`; or, as in
    torchmetrics, it calls `add_state` and writes `update` and `compute`.

    Args:
        statistic: what is accumulated.
        sync_on_compute: whether `compute()` merges all ranks of the process group.
        process_group: the ranks to merge; by default all.
        dist_sync_on_step: whether a call gives the value of all ranks' batches. Every rank must then take every step.
        dist_sync_fn: gives each rank's tensor from `(tensor, group=)`, in place of our own collective calls.
        distributed_available_fn: says whether there are ranks; by default, whether there is a process group.
        compute_on_cpu: whether stored rows and list states are kept on the CPU.
        compute_with_cache: whether an `add_state` subclass keeps its value until it changes.

    >>> class Largest(Metric):
    ...     def __init__(self, **kwargs):
    ...         super().__init__(**kwargs)
    ...         self.add_state("largest", torch.tensor(0.0), dist_reduce_fx="max")
    ...     def update(self, preds, target):
    ...         self.largest = self.largest.maximum((preds - target).abs().max())
    ...     def compute(self):
    ...         return self.largest
    >>> Largest()(torch.tensor([1.0, 5.0]), torch.tensor([2.0, 2.0]))
    tensor(3.)
    """

    __jit_unused_properties__: ClassVar[list[str]] = [
        *("statistic", "device", "dtype", "update_called", "validate_args", "process_group"),
        *("distributed_available_fn", "_default_name", "_persistent", "_to_sync"),
    ]
    __jit_ignored_attributes__: ClassVar[list[str]] = [
        *("_statistic", "_tally", "_process_group", "_before_batch", "_forward_cache", "_notices", "_defaults"),
        *("_reductions", "_persistent_states", "_computed", "_cache", "_noted", "_views_lent", "_as_pickled"),
    ]

    def __init__(self, statistic: Statistic | None = None, **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(self.__dict__.pop("_given_statistic", statistic))  # see `Documented`
        for name, value in kwargs.items():
            if name not in MetricOptions.__annotations__:
                raise ValueError(f"{type(self).__name__} does not support the argument `{name}` (got {value!r}).")
            if name.endswith("_fn") and not (value is None or callable(value)):
                raise ValueError(f"`{name}` must be a function or None, got {value!r}.")
            if name in ("dist_sync_on_step", "compute_on_cpu", "compute_with_cache"):
                one_of(name, value, (True, False))
            setattr(self, name, value)

    def plot(self, val: Any = None, ax: Any = None, *, labels: Any = None) -> tuple[Any, Any]:
        """Draw the current value, or `val`: a value, or a list of them over time.

        It draws on new axes or on `ax`, and returns the figure and the axes. `labels` names the classes of a value
        that has one for each.
        """
        return self._plot(val, ax, labels)

    def _plot(self, val: Any = None, ax: Any = None, labels: Any = None) -> tuple[Any, Any]:
        from torchmetrics_lite.plots.values import name_of, plot_values

        return plot_values(self.compute() if val is None else val, name_of(self), ax, labels)

    @property
    def dtype(self) -> torch.dtype:
        """The type of floating results. `set_dtype` changes it, and no cast does."""
        return self._dtype if self._tally is None else chosen_dtype(self._result_dtype, self.device)

    def persistent(self, mode: bool = False) -> None:  # torchmetrics' default differs between metrics and collections
        """Choose by `mode` whether the state appears in a parent module's `state_dict()`. At first it does not.

        As in torchmetrics, `mode` is False by default for a metric, and True for a collection.
        """
        super().persistent(mode)

    @property
    def _default_name(self) -> str:
        """The key in a collection that was given none."""
        return type(self).__name__


def jit_distributed_available() -> bool:
    """Whether there is a process group. torchmetrics has this name here."""
    return in_a_process_group()


def __getattr__(name: str) -> Any:
    """torchmetrics has `CompositionalMetric` here. Ours is a wrapper, and is defined later."""
    if name != "CompositionalMetric":
        raise AttributeError(name)
    return Operators._composition


membership.join(Metric, "torchmetrics.metric")
