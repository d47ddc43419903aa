"""A metric's holder as users see it: its statistic, options, device and ranks, and all that in a pickle."""

import inspect
from typing import Any

from torchmetrics_lite import opaque
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import GroupHandle
from torchmetrics_lite.distributed.sync import Description
from torchmetrics_lite.options import same

# The names under which a pickle keeps a holder.
_SAVED = ("_statistic", "_detailed", "_sync_on_compute", "_process_group")
_CHOSEN = "_holder_choices"
_PASSING = ("_forward_cache", "_notices", "_views_lent")  # what a pickle leaves out


class Holding(Accumulator):
    """A module with one holder. Without a statistic, `statistic` and `validate_args` are names like any other."""

    is_differentiable: bool | None = False  # whether the value of one batch carries a gradient

    _holder: Holder
    _own_update = False  # whether a subclass has overridden `update`
    _own_compute = False
    _own_sync = False  # likewise, for a step of torchmetrics' way to synchronise

    @classmethod
    def _note_overrides(cls) -> None:
        """Set `_own_update`, `_own_compute` and `_own_sync` for this class."""
        raise NotImplementedError

    @property
    def statistic(self) -> Any:
        """This process's statistic. In a collection, other members may read the same one."""
        statistic = self._holder.statistic
        return _plain_attribute(self, "statistic") if statistic is None else statistic

    @property
    def validate_args(self) -> bool:
        """Whether bad samples raise. Setting it to False reads the value of the good samples seen so far."""
        statistic = self._holder.statistic
        return _plain_attribute(self, "validate_args") if statistic is None else statistic.validate_args

    @validate_args.setter
    def validate_args(self, value: bool) -> None:
        sharing.own([self._holder]).validate_args = value

    @property
    def sync_on_compute(self) -> bool:
        """Whether `compute()` merges all ranks of the process group."""
        return self._holder.sync

    @sync_on_compute.setter
    def sync_on_compute(self, value: bool) -> None:
        self._holder.sync = value

    @property
    def process_group(self) -> Any:
        """The ranks that `compute()` merges; None for all."""
        return self._holder.ranks.get()

    @process_group.setter
    def process_group(self, group: Any) -> None:
        self._holder.ranks = GroupHandle(group)

    def __getattr__(self, name: str) -> Any:
        statistic = vars(self)["_holder"].statistic if "_holder" in vars(self) else None
        return getattr(statistic, name) if statistic and statistic.has_option(name) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        statistic = vars(self)["_holder"].statistic if "_holder" in vars(self) else None
        if name in ("statistic", "validate_args") and getattr(getattr(self, "_holder", None), "own", None) is None:
            vars(self)[name] = value
        elif statistic and statistic.has_option(name) and name != "validate_args":
            if not same(value, getattr(statistic, name)):
                raise AttributeError(
                    f"{type(self).__name__}: `{name}` decides what is counted, so it cannot change. Build a new metric."
                )
        else:
            super().__setattr__(name, value)

    def extra_repr(self) -> str:
        """The options, as `repr` shows them."""
        return ", ".join(f"{name}={value!r:.40}" for name, value in _settings(self).items() if value is not None)

    def _take_hold(self, statistic: Statistic | None, detailed: int, sync: bool, ranks: GroupHandle) -> None:
        self._holder = Holder(
            statistic,
            name=type(self).__name__,
            detailed=detailed,
            alone=self._own_update,
            differentiable=bool(self.is_differentiable),
            sync=sync,
            ranks=ranks,
        )

    def _holders(self, inner: bool = False) -> dict[str, Holder]:
        own = self._holder
        held = opaque.inner_holders(self) if inner else {}
        others = {path: holder for path, holder in held.items() if holder is not own}
        return others if own.own is None else {"": own, **others}

    def _describe(self, name: str) -> Description:
        metrics = [metric for metric in self.modules() if isinstance(metric, Holding)]
        return Description(
            [(type(metric).__name__, _settings(metric), int(metric._holder.detailed)) for metric in metrics], self
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in _PASSING}
        if held := state.pop("_holder", None):
            state.update(zip(_SAVED, (held.statistic, held.detailed, held.sync, held.ranks), strict=True))
            if chosen := {name: value for name, value in vars(held).items() if name in Holder.CHOICES}:
                state[_CHOSEN] = chosen
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._note_overrides()
        super().__setstate__({name: value for name, value in state.items() if name not in (*_SAVED, _CHOSEN)})
        if _SAVED[0] in state:
            self._take_hold(*(state[name] for name in _SAVED))
            vars(self._holder).update(state.get(_CHOSEN, {}))


def _plain_attribute(metric: Holding, name: str) -> Any:
    if name not in vars(metric):
        raise AttributeError(name)
    return vars(metric)[name]


def _settings(metric: Holding) -> dict[str, Any]:
    """The statistic's options, and the attributes that are named after a constructor's arguments."""
    statistic = metric._holder.statistic
    options = {} if statistic is None else {n: v for n, v in statistic.options().items() if n != statistic.detail}
    constructors = [vars(base)["__init__"] for base in type(metric).__mro__[:-1] if "__init__" in vars(base)]
    arguments = {name for constructor in constructors for name in inspect.signature(constructor).parameters}
    return {**options, **{name: value for name, value in vars(metric).items() if name in arguments}}
