"""A metric is a statistic and a formula over it.

>>> import torch, torchmetrics_lite as tml
>>> accuracy = tml.Accuracy(task="multiclass", num_classes=3)
>>> for preds, target in [([0, 1], [0, 2]), ([2, 2], [2, 2])]:
...     accuracy.update(torch.tensor(preds), torch.tensor(target))
>>> accuracy.compute()
tensor(0.7500, dtype=torch.float64)
>>> accuracy.reset()
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, TypedDict

import torch
from torch import Tensor
from torch.compiler import is_compiling
from typing_extensions import Unpack

from torchmetrics_lite import feeding, opaque
from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import gather, membership, overrides, views
from torchmetrics_lite.compat.base import Compatible
from torchmetrics_lite.compat.utilities import gather_all_tensors
from torchmetrics_lite.core.notices import Gaps, Notices, warn
from torchmetrics_lite.core.results import (
    as_chosen,
    chosen_dtype,
    has_nan,
    is_a_number,
    map_tensors,
    tensors_in,
    undefined,
)
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import GroupHandle, in_a_process_group
from torchmetrics_lite.distributed.sync import synchronised
from torchmetrics_lite.signatures import docstrings
from torchmetrics_lite.tensors.devices import on_host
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


class Metric(Compatible):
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

    higher_is_better: bool | None = None

    __jit_unused_properties__: ClassVar[list[str]] = [
        *("statistic", "device", "dtype", "update_called", "validate_args", "sync_on_compute", "process_group"),
        *("_holder", "_default_name"),
    ]
    __jit_ignored_attributes__: ClassVar[list[str]] = [
        *("_holder", "_forward_cache", "_notices", "_defaults", "_reductions", "_persistent", "_computed", "_cache"),
        *("_noted", "_views_lent"),
    ]

    _noted: ClassVar[Any] = None  # the class and the methods for which its overrides were noted
    _gaps_are_nan: ClassVar[bool] = True  # whether a value that is a number has no `_gaps`
    _often_nan: ClassVar[bool] = False  # whether a call's value is worth a copy from a GPU, to warn if it is NaN
    # The last batch's value, under the name that Lightning reads. On Python 3.10, TorchScript takes Any for Final.
    _forward_cache: Any | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if is_ours(cls):
            docstrings.put_together(cls)
        cls._note_overrides()

    @classmethod
    def _note_overrides(cls) -> None:
        """Each instance asks again: a mixin may cut `__init_subclass__` short, and a class may be patched."""
        if is_compiling() or cls is Metric or cls._noted == (cls, cls.update, cls.compute):
            return
        for base in cls.__bases__:
            if Metric in base.__mro__:
                base._note_overrides()  # type: ignore[attr-defined]
        overrides.note_and_wrap(cls, Metric)
        cls._gaps_are_nan, cls._noted = cls._gaps is Metric._gaps, (cls, cls.update, cls.compute)

    def __init__(self, statistic: Statistic | None = None, **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__()
        self._note_overrides()
        if not (isinstance(statistic, Statistic) or (statistic is None and self._needs_no_statistic())):
            raise TypeError(
                f"{type(self).__name__} must either pass a Statistic to Metric.__init__ and write formula(), or call "
                "add_state() and write both update() and compute(). See docs/custom-metrics.md."
            )
        self._take_hold(statistic, statistic is not None and statistic.detailed, sync=True, ranks=GroupHandle(None))
        if statistic is None:
            self._start_attributes()
        else:
            statistic.holders += 1
        for name, value in kwargs.items():
            if name not in MetricOptions.__annotations__:
                raise ValueError(f"{type(self).__name__} does not support the argument `{name}` (got {value!r}).")
            if name.endswith("_fn") and not (value is None or callable(value)):
                raise ValueError(f"`{name}` must be a function or None, got {value!r}.")
            if name in ("dist_sync_on_step", "compute_on_cpu", "compute_with_cache"):
                one_of(name, value, (True, False))
            setattr(self, name, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch."""
        feeding.update(self._holder, args, kwargs)

    @torch.jit.unused  # so that a model which merely holds a metric can be scripted
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch as `update` does, and return the value of that batch alone, in this process alone."""
        if self._is_opaque():
            value = self._opaque_call(args, kwargs)
        else:
            value = feeding.call(self._holder, args, kwargs, self._batch_value)
        self._remember_call(value)
        return value

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        self._after_reset()

    def formula(self, statistic: Any) -> Any:
        """The value, from a `statistic`. A subclass that has a statistic writes this, and must not change that here."""
        raise NotImplementedError

    def formula_without_data(self, statistic: Any) -> Any:
        """The value before any update: NaN, in the usual layout."""
        return undefined(self.formula(statistic))

    def cautions(self, statistic: Any) -> dict[str, str]:
        """Reasons to doubt the value, by name. `compute` warns of each once."""
        return {}

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """The value over all data since the last reset. It changes no state, so it can be repeated.

        In a process group this merges all ranks, and every rank must call it. `compute(sync=False)` never
        communicates; left out, `sync` is `sync_on_compute`.
        """
        return self._value_of_all_data(*args, **kwargs)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """The value of these inputs alone, with no state read or changed. This is what the function forms call."""
        if not self._is_opaque():
            return self._alone_value(feeding.measure_alone(self._holder, args, kwargs))
        tree, update = opaque.tree_of([self]), partial(self.update, *args, **kwargs)
        if tree.keepers:
            return overrides.alone(self, tree, update, partial(opaque.with_sync, [self], False, self.compute))
        return opaque.evaluate(tree.holders, update, lambda: self._alone_value(self.statistic))

    def checked_statistic(self, sync: bool | None = None) -> Any:
        """The statistic that `compute` would read: merged over the ranks, with bad input raised."""
        statistic = self._over_ranks(sync)
        self._report(statistic, statistic.faults())
        return statistic

    def plot(self, val: Any = None, ax: Any = None) -> tuple[Any, Any]:
        """Draw the current value, or `val`: a value, or a list of them over time.

        It draws on new axes or on `ax`, and returns the figure and the axes.
        """
        return self._plot(val, ax)

    def _plot(self, val: Any = None, ax: Any = None) -> tuple[Any, Any]:
        from torchmetrics_lite.plots.values import name_of, plot_values

        return plot_values(self.compute() if val is None else val, name_of(self), ax)

    @property
    def dtype(self) -> torch.dtype:
        """The type of floating results. `set_dtype` changes it, and no cast does."""
        return self._dtype if self._holder.own is None else chosen_dtype(self._holder.result_dtype, self.device)

    def persistent(self, mode: bool = False) -> None:  # torchmetrics' default differs between metrics and collections
        """Choose by `mode` whether the state appears in a parent module's `state_dict()`. At first it does not.

        As in torchmetrics, `mode` is False by default for a metric, and True for a collection.
        """
        super().persistent(mode)

    @property
    def _default_name(self) -> str:
        """The key in a collection that was given none."""
        return type(self).__name__

    def _needs_no_statistic(self) -> bool:
        return self._own_update and self._own_compute

    def _is_opaque(self) -> bool:
        """Whether only its own `update` knows what a batch adds."""
        return self._own_update or self._keeps_attributes

    def _opaque_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tree = opaque.tree_of([self])
        if tree.keepers:
            return overrides.call(self, tree, args, kwargs)
        return opaque.call(
            tree.holders, lambda: self.update(*args, **kwargs), lambda: self._batch_value(self.statistic)
        )

    def _value_of_all_data(self, *, sync: bool | None = None) -> Any:
        return self._final_value(self._over_ranks(sync))

    def _over_ranks(self, sync: bool | None) -> Statistic:
        """A snapshot of the statistic, merged over the ranks if a `compute` with this `sync` merges them."""
        holder = self._holder
        if self._own_sync and holder.merges_ranks(sync):
            with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=True, should_unsync=True):
                return synchronised({"": holder}, False, self._describe)[""]
        if holder.gather is None and holder.available is None:
            return synchronised({"": holder}, sync, self._describe)[""]
        local = synchronised({"": holder}, False, self._describe)[""]
        return self._gathered(local) if holder.merges_ranks(sync) else local

    def _gathered(self, statistic: Statistic) -> Statistic:
        """The statistic of all ranks, by the way of `dist_sync_fn` and `distributed_available_fn`."""
        if not self.distributed_available_fn():
            return statistic
        by = self.dist_sync_fn or gather_all_tensors
        return gather.statistic_over_ranks(statistic, self._holder.detailed, by, self.process_group)

    def _value(self, statistic: Statistic) -> Any:
        if not self._own_compute:
            return self.formula(statistic)
        return opaque.lending([self._holder], [statistic], self.compute)

    def _batch_value(self, batch: Statistic) -> Any:
        """The value of one batch, with no wait: where bad samples cannot be raised yet, it is NaN."""
        if self._holder.on_step:
            batch = self._gathered(batch)
        value, doubtful = as_chosen(self._value(batch), self._holder.result_dtype), batch.may_have_faults
        if not is_compiling():
            readable = batch.on_cpu and not (doubtful and batch.validate_args)
            if readable and doubtful:
                self._report(batch, batch.faults())
            if not (readable and self._gaps_are_nan and is_a_number(value)):
                self._notice(batch, value, readable)
        if not doubtful or not batch.validate_args:
            return value
        good = batch.once(batch.faultless)

        def defined(tensor: Tensor) -> Tensor:
            if not tensor.is_floating_point():
                return tensor
            return tensor.where(good.to(tensor.device), batch.scalar_like(math.nan, tensor))

        return map_tensors(defined, value)

    def _alone_value(self, batch: Statistic) -> Any:
        """The value for `evaluate`, which may make the host wait in order to raise and to warn."""
        if is_compiling() or batch.device.type == "meta":
            return self._batch_value(batch)
        self._report(batch, batch.faults())
        return as_chosen(self._with_warnings(batch, self._value(batch)), self._holder.result_dtype)

    def _final_value(self, statistic: Statistic) -> Any:
        """The value for `compute`. It raises faults, warns of gaps, and shares no memory with the state."""
        views.check_unwritten(self)
        if self._holder.loan():  # whoever lent it has seen to the rest
            return self.formula(statistic)
        self._report(statistic, statistic.faults())
        if not statistic.seen:
            warn(f"{type(self).__name__}: compute() was called before any update, so its value is of no data.")
            return as_chosen(self.formula_without_data(statistic), self._holder.result_dtype)
        value = self._with_warnings(statistic, self.formula(statistic))
        return map_tensors(statistic.handed_out, as_chosen(value, self._holder.result_dtype))

    def _why_nan(self) -> str | None:
        """Why a value may be NaN, and the remedy; None if nothing needs saying."""
        return None

    def _gaps(self, statistic: Any, value: Any) -> Gaps:
        """What is undefined in the statistic's `value`, or is left out of it. It may make the host wait."""
        why = self._why_nan()
        return {"nan": why} if why and has_nan(value) and "faults" not in statistic.warned else {}

    def _with_warnings(self, statistic: Statistic, value: Any) -> Any:
        self._warn_once(statistic, self.cautions(statistic))
        self._notices.of_all_data(self._gaps(statistic, value))
        return value

    def _notice(self, batch: Statistic, value: Any, readable: bool) -> None:
        """Warn of a batch's gaps, as far as they can be known with no wait."""
        if self._notices.told_of_a_batch or not (readable or self._often_nan):
            return
        for tensor in tensors_in(value)[:1]:
            if readable and on_host(tensor):
                self._notices.of_a_batch(self._gaps(batch, value))
            elif self._often_nan and (why := self._why_nan()):
                self._notices.watch(tensor, why)

    @cached_property
    def _notices(self) -> Notices:
        return Notices(type(self).__name__)

    def _report(self, statistic: Statistic, faults: list[str]) -> None:
        """Raise the faults or, without `validate_args`, warn of them once."""
        if faults and statistic.validate_args:
            raise ValueError(
                f"{type(self).__name__}: {' '.join(faults)} The good samples are kept: set the metric's "
                "`validate_args` to False for their value, or call reset()."
            )
        if faults:
            self._warn_once(statistic, {"faults": f"bad samples were left out. {' '.join(faults)}"})

    def _warn_once(self, statistic: Statistic, texts: dict[str, str]) -> None:
        for name in texts.keys() - statistic.warned:
            statistic.warned.add(name)
            warn(f"{type(self).__name__}: {texts[name]}")

    def _remember_call(self, value: Any) -> None:
        vars(self)["_forward_cache"] = map_tensors(Tensor.detach, value)

    def _after_reset(self) -> None:
        vars(self).update(_forward_cache=None, _cache=None)
        vars(self).pop("_views_lent", None)
        self._holder.synced = False
        self._notices.reset()


def jit_distributed_available() -> bool:
    """Whether there is a process group. torchmetrics has this name here."""
    return in_a_process_group()


membership.join(Metric)
