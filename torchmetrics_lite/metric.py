"""A metric is a statistic and a formula over it.

>>> import torch, torchmetrics_lite as tml
>>> accuracy = tml.Accuracy(task="multiclass", num_classes=3)
>>> for preds, target in [([0, 1], [0, 2]), ([2, 2], [2, 2])]:
...     accuracy.update(torch.tensor(preds), torch.tensor(target))
>>> accuracy.compute()
tensor(0.7500, dtype=torch.float64)
>>> accuracy.reset()
"""

import inspect
import math
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.compiler import is_compiling
from typing_extensions import Self

from torchmetrics_lite import feeding, opaque, sharing
from torchmetrics_lite.accumulator import Accumulator
from torchmetrics_lite.devices import on_host, wide
from torchmetrics_lite.distributed.groups import GroupHandle
from torchmetrics_lite.distributed.sync import Description, synchronised
from torchmetrics_lite.notices import Gaps, Notices, warn
from torchmetrics_lite.options import same
from torchmetrics_lite.results import has_nan, is_a_number, map_tensors, tensors_in, undefined
from torchmetrics_lite.sharing import Holder
from torchmetrics_lite.statistic import Statistic

__all__ = ["Metric"]

# Options of torchmetrics' base class, with the values under which they ask for nothing that we lack.
_HARMLESS = {
    "compute_with_cache": (True, False),
    "compute_on_cpu": (False,),
    "dist_sync_on_step": (False,),
    "dist_sync_fn": (None,),
    "distributed_available_fn": (None,),
}
# The names under which a pickle keeps a holder.
_SAVED = ("_statistic", "_detailed", "_sync_on_compute", "_process_group")
_PASSING = ("_forward_cache", "_notices")  # what a pickle leaves out


class Metric(Accumulator):
    """Pass a statistic to `__init__`, and write `formula`.

    Args:
        statistic: what is accumulated.
        sync_on_compute: whether `compute()` merges all ranks of the process group.
        process_group: the ranks to merge; by default all.
    """

    higher_is_better: ClassVar[bool | None] = None
    is_differentiable: ClassVar[bool] = False  # whether the value of one batch carries a gradient

    __jit_unused_properties__: ClassVar[list[str]] = [
        *("statistic", "device", "dtype", "update_called", "validate_args", "sync_on_compute", "process_group"),
        *("_holder", "_default_name"),
    ]
    __jit_ignored_attributes__: ClassVar[list[str]] = ["_holder", "_forward_cache", "_notices"]

    _holder: Holder
    _own_update: ClassVar[bool] = False  # whether a subclass has overridden `update`
    _own_compute: ClassVar[bool] = False
    _gaps_are_nan: ClassVar[bool] = True  # whether a value that is a number has no `_gaps`
    _often_nan: ClassVar[bool] = False  # whether a call's value is worth a copy from a GPU, to warn if it is NaN
    _forward_cache: Any = None  # the last batch's value, under the name that Lightning reads

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._own_update = cls.update is not Metric.update
        cls._own_compute = cls.compute is not Metric.compute
        cls._gaps_are_nan = cls._gaps is Metric._gaps

    def __init__(
        self,
        statistic: Statistic | None = None,
        *,
        sync_on_compute: bool = True,
        process_group: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        for name, value in kwargs.items():
            if value not in _HARMLESS.get(name, ()):
                raise ValueError(f"{type(self).__name__} does not support the argument `{name}` (got {value!r}).")
        if not isinstance(statistic, Statistic):
            raise TypeError(
                f"{type(self).__name__} must pass a Statistic to Metric.__init__. There is no add_state(): declare the "
                "state in Statistic.fields() and write Metric.formula(), as in docs/custom-metrics.md."
            )
        statistic.holders += 1
        self._hold(statistic, statistic.detailed, sync_on_compute, GroupHandle(process_group))
        _join_lightning()

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch: `update(preds, target, sample_weight=None)` for most metrics."""
        feeding.update(self._holder, args, kwargs)

    @torch.jit.unused  # so that a model which merely holds a metric can be scripted
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch, and return the value of that batch alone, in this process alone."""
        if self._is_opaque():
            holders = sharing.distinct(self._holders(inner=True).values())
            value = opaque.call(
                holders, lambda: self.update(*args, **kwargs), lambda: self._batch_value(self.statistic)
            )
        else:
            value = feeding.call(self._holder, args, kwargs, self._batch_value)
        self._remember(value)
        return value

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        self._forget()

    def formula(self, statistic: Any) -> Any:
        """The value, from a statistic. It must not write to it."""
        raise NotImplementedError

    def formula_without_data(self, statistic: Any) -> Any:
        """The value before any update: NaN, in the usual layout."""
        return undefined(self.formula(statistic))

    def cautions(self, statistic: Any) -> dict[str, str]:
        """Reasons to doubt the value, by name. `compute` warns of each once."""
        return {}

    def compute(self, *, sync: bool | None = None) -> Any:
        """The value over all data since the last reset. It changes no state, so it can be repeated.

        In a process group this merges all ranks, and every rank must call it. `sync=False` never communicates;
        left out, it is `sync_on_compute`.
        """
        return self._final_value(synchronised(self._holders(), sync, self._describe)[""])

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """The value of these inputs alone, with no state read or changed. This is what the function forms call."""
        if not self._is_opaque():
            return self._alone_value(feeding.measure_alone(self._holder, args, kwargs))
        holders = sharing.distinct(self._holders(inner=True).values())
        return opaque.evaluate(holders, lambda: self.update(*args, **kwargs), lambda: self._alone_value(self.statistic))

    def checked_statistic(self, sync: bool | None = None) -> Any:
        """The statistic that `compute` would read: merged over the ranks, with bad input raised."""
        statistic = synchronised(self._holders(), sync, self._describe)[""]
        self._report(statistic, statistic.faults())
        return statistic

    def plot(self, val: Any = None, ax: Any = None) -> tuple[Any, Any]:
        """Draw the current value, a given one, or a list of them over time. Returns the figure and the axes."""
        from torchmetrics_lite.plots.values import plot_values

        return plot_values(self.compute() if val is None else val, type(self).__name__, ax)

    @property
    def statistic(self) -> Any:
        """This process's statistic. In a collection, other members may read the same one."""
        return self._holder.statistic

    @property
    def device(self) -> torch.device:
        return self.statistic.device

    @property
    def update_called(self) -> bool:
        return self.statistic.seen

    @property
    def validate_args(self) -> bool:
        """Whether bad samples raise. Setting it to False reads the value of the good samples seen so far."""
        return self.statistic.validate_args

    @validate_args.setter
    def validate_args(self, value: bool) -> None:
        sharing.own([self._holder]).validate_args = value

    @property
    def sync_on_compute(self) -> bool:
        return self._holder.sync

    @sync_on_compute.setter
    def sync_on_compute(self, value: bool) -> None:
        self._holder.sync = value

    @property
    def process_group(self) -> Any:
        return self._holder.ranks.get()

    @process_group.setter
    def process_group(self, group: Any) -> None:
        self._holder.ranks = GroupHandle(group)

    @property
    def dtype(self) -> torch.dtype:
        """The type of sums and results. No cast changes it."""
        return wide(self.device)

    def persistent(self, mode: bool = False) -> None:  # torchmetrics' default differs between metrics and collections
        """Choose whether the state appears in a parent module's `state_dict()`. By default it does not."""
        super().persistent(mode)

    def __getattr__(self, name: str) -> Any:
        statistic = vars(self)["_holder"].statistic if "_holder" in vars(self) else None
        return getattr(statistic, name) if statistic and statistic.has_option(name) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        statistic = vars(self)["_holder"].statistic if "_holder" in vars(self) else None
        if statistic and statistic.has_option(name) and name != "validate_args":
            if not same(value, getattr(statistic, name)):
                raise AttributeError(
                    f"{type(self).__name__}: `{name}` decides what is counted, so it cannot change. Build a new metric."
                )
        else:
            super().__setattr__(name, value)

    def _settings(self) -> dict[str, Any]:
        """The statistic's options, and the attributes that are named after a constructor's arguments."""
        options = {name: value for name, value in self.statistic.options().items() if name != self.statistic.detail}
        arguments = _arguments(type(self))
        return {**options, **{name: value for name, value in vars(self).items() if name in arguments}}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r:.40}" for name, value in self._settings().items() if value is not None)

    @property
    def _default_name(self) -> str:
        """The key in a collection that was given none."""
        return type(self).__name__

    def _hold(self, statistic: Statistic, detailed: bool, sync: bool, ranks: GroupHandle) -> None:
        own = {"name": type(self).__name__, "alone": self._own_update, "differentiable": self.is_differentiable}
        self._holder = Holder(statistic, detailed=detailed, sync=sync, ranks=ranks, **own)  # type: ignore[arg-type]

    def _holders(self, inner: bool = False) -> dict[str, Holder]:
        own = self._holder
        held = opaque.inner_holders(self) if inner else {}
        return {"": own, **{path: holder for path, holder in held.items() if holder is not own}}

    def _describe(self, name: str) -> Description:
        settings = [
            (type(metric).__name__, metric._settings()) for metric in self.modules() if isinstance(metric, Metric)
        ]
        return Description(settings, self)

    def _is_opaque(self) -> bool:
        """Whether only its own `update` knows what a batch adds."""
        return self._own_update

    def _keywords(self) -> list[str] | None:
        return feeding.keywords_of(self.update if self._own_update else self.statistic.measure)

    def _value(self, statistic: Statistic) -> Any:
        if not self._own_compute:
            return self.formula(statistic)
        return opaque.lending([self._holder], [statistic], self.compute)

    def _batch_value(self, batch: Statistic) -> Any:
        """The value of one batch, with no wait: where bad samples cannot be raised yet, it is NaN."""
        value, doubtful = self._value(batch), batch.may_have_faults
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
        if is_compiling() or batch.device.type == "meta":
            return self._batch_value(batch)
        self._report(batch, batch.faults())
        return self._with_warnings(batch, self._value(batch))

    def _final_value(self, statistic: Statistic) -> Any:
        if self._holder.loan():  # whoever lent it has seen to the rest
            return self.formula(statistic)
        self._report(statistic, statistic.faults())
        if not statistic.seen:
            warn(f"{type(self).__name__}: compute() was called before any update, so its value is of no data.")
            return self.formula_without_data(statistic)
        return map_tensors(statistic.handed_out, self._with_warnings(statistic, self.formula(statistic)))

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

    def _remember(self, value: Any) -> None:
        vars(self)["_forward_cache"] = map_tensors(Tensor.detach, value)

    def _forget(self) -> None:
        self._remember(None)
        self._notices.reset()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        _join_lightning()  # a trainer moves the model before it runs it, also one unpickled in a new process
        return super()._apply(fn, recurse)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in _PASSING}
        if held := state.pop("_holder", None):
            state.update(zip(_SAVED, (held.statistic, held.detailed, held.sync, held.ranks), strict=True))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name not in _SAVED})
        if _SAVED[0] in state:
            self._hold(*(state[name] for name in _SAVED))


def _arguments(cls: type) -> set[str]:
    constructors = [vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base)]
    return {name for constructor in constructors for name in inspect.signature(constructor).parameters}


def _join_lightning() -> None:
    """Lightning logs, computes and resets only instances of torchmetrics' base class. Where it is in use, be one."""
    if "lightning.pytorch" in sys.modules or "pytorch_lightning" in sys.modules:
        theirs = getattr(sys.modules.get("torchmetrics"), "Metric", None)
        if hasattr(theirs, "register"):
            theirs.register(Metric)  # type: ignore[union-attr]
