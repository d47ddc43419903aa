"""What code written for torchmetrics finds on the base class: `add_state`, and the names around it."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling
from typing_extensions import Self

from torchmetrics_lite.compat import attributes, overrides, own_methods, trees, utilities, views
from torchmetrics_lite.compat.accumulator import from_bytes
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.syncing import Syncing
from torchmetrics_lite.compat.views import PARCEL
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Accumulator, Keywords, keywords_of
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.saving import entry, pickles
from torchmetrics_lite.tensors.devices import send

T = TypeVar("T")

_REDUCTIONS = {name: getattr(utilities, f"dim_zero_{name}") for name in ("sum", "mean", "min", "max", "cat")}
pickles.allow(*_REDUCTIONS.values())
_CHANGE_THE_WAY = {"update", "compute", "compute_on_cpu", "_is_synced", "dist_sync_on_step"}


class _Fallback(Generic[T]):
    """A property that gives way to an instance's own attribute. A subclass may have been using the name."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self.read, self.__doc__ = read, read.__doc__

    def __get__(self, metric: Any, owner: type | None = None) -> T:
        return self if metric is None else self.read(metric)  # type: ignore[return-value]


class Compatible(Syncing):
    """A metric whose state is a statistic, attributes that `add_state` has declared, or both."""

    full_state_update: bool | None = None  # False says that batches are independent, so a call updates only once
    plot_lower_bound: float | None = None
    plot_upper_bound: float | None = None
    plot_legend_name: str | None = None
    compute_with_cache = True

    compute_on_cpu = False

    _keeps_attributes = False  # whether it has called `add_state`, or has no statistic
    _always_saved = False  # whether its own `state_dict()` has all states, as a built-in metric's must
    _computed: Any | None = None  # the last value of an `add_state` subclass. That of a statistic is never kept
    _updating = False
    _device: torch.device
    _noted: ClassVar[Any] = None  # the class and the methods for which its overrides were noted

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._note_overrides()

    @classmethod
    def _note_overrides(cls) -> None:
        """Each instance asks again: a mixin may cut `__init_subclass__` short, and a class may be patched."""
        if is_compiling() or cls is Compatible or cls._noted == (cls, cls.update, cls.compute, cls.forward, cls.reset):
            return
        for base in cls.__bases__:
            if Compatible in base.__mro__:
                base._note_overrides()  # type: ignore[attr-defined]
        overrides.note_and_wrap(cls, Compatible)
        cls._noted = cls, cls.update, cls.compute, cls.forward, cls.reset

    def __init__(self, statistic: Statistic | None) -> None:
        super().__init__(statistic)
        self._note_overrides()
        if not (isinstance(statistic, Statistic) or (statistic is None and self._needs_no_statistic())):
            raise TypeError(
                f"{type(self).__name__} must either pass a Statistic to Metric.__init__ and write formula(), or call "
                "add_state() and write both update() and compute(). See docs/custom-metrics.md."
            )
        if statistic is None:
            self._start_attributes()

    def _needs_no_statistic(self) -> bool:
        return self._own_update and self._own_compute

    @torch.jit.unused
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._own_update or self._keeps_attributes or self._tally is None:
            return Step(True).run(self._call_into, args, kwargs)
        return Metric.forward(self, *args, **kwargs)

    def _call_into(self, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._keeps_attributes:
            must_run = self._own_update or self._own_compute or self.dist_sync_on_step
        else:
            must_run = self._own_update or (self._own_compute and self._tally is None)
        return own_methods.call(self, step, args, kwargs) if must_run else self._take_into(step, args, kwargs)

    def _batch_value(self, totals: Totals) -> Any:
        if self._own_compute:
            return own_methods.computed_of(self, totals)
        return Metric._batch_value(self, self._gathered(totals) if self.dist_sync_on_step else totals)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        if self._tally is not None and not (self._own_update or self._own_compute):
            return super().evaluate(*args, **kwargs)
        tree = trees.tree_of(self)

        def value() -> Any:
            for metric in tree.tallied if not is_compiling() else ():
                if metric.device.type != "meta":
                    metric._report(metric._tally.totals())
            return overrides.with_sync(self, False, self.compute)

        return own_methods.alone(self, tree, partial(self.update, *args, **kwargs), value)

    def add_state(
        self,
        name: str,
        default: Tensor | list[Any],
        dist_reduce_fx: str | Callable[..., Any] | None = None,
        persistent: bool = False,
    ) -> None:
        """Declare the attribute `name` as state, which `reset` sets to `default`: a tensor, or an empty list.

        Args:
            dist_reduce_fx: how the ranks' states become one: "sum", "mean", "min", "max", "cat", a function of their
                stack, or None for the stack itself.
            persistent: whether it is in the `state_dict()`, under its name.
        """
        if not (isinstance(default, Tensor) or default == []):
            raise ValueError(f"add_state: `default` must be a tensor or an empty list, got {default!r:.60}.")
        if not (dist_reduce_fx is None or callable(dist_reduce_fx) or dist_reduce_fx in [*_REDUCTIONS]):
            raise ValueError(
                f"`dist_reduce_fx` must be a function, None or one of {[*_REDUCTIONS]}; got {dist_reduce_fx!r}."
            )
        if name in views.naming(self).names and not self._own_compute:  # the inherited one would not read it
            raise ValueError(views.read_only(self, name))
        if not self._keeps_attributes:
            self._start_attributes()
            vars(self)["_has_own_methods"] = True
        if isinstance(default, Tensor):
            narrowed = default.dtype == torch.get_default_dtype()  # as under Lightning's "bf16-true"
            default = default.detach().to(
                torch.promote_types(default.dtype, self._dtype) if narrowed else default.dtype
            )
        self._defaults[name], self._persistent_states[name] = copy.deepcopy(default), persistent
        self._reductions[name] = _REDUCTIONS[dist_reduce_fx] if isinstance(dist_reduce_fx, str) else dist_reduce_fx
        vars(self)[name] = copy.deepcopy(default)  # states that were given one tensor must not add to each other

    def _start_attributes(self) -> None:
        vars(self).update(
            _keeps_attributes=True,
            _device=torch.get_default_device() if self._tally is None else self._tally.state.device,
            _dtype=torch.promote_types(torch.get_default_dtype(), torch.float32),
            _enable_grad=False,
            _computed_locally=False,
            **_WITHOUT_DATA,
        )

    @cached_property
    def _defaults(self) -> States:
        return {PARCEL: torch.empty(0, dtype=torch.uint8, device="cpu")} if self._has_parcel() else {}

    @cached_property
    def _reductions(self) -> dict[str, Any]:
        return {PARCEL: None} if self._has_parcel() else {}

    @cached_property
    def _persistent_states(self) -> dict[str, bool]:
        return {PARCEL: False} if self._has_parcel() else {}

    @property
    def _persistent(self) -> Any:
        """torchmetrics' name for those flags. While there is a submodule of that name, loaders must find it here."""
        return self._modules.get(entry.NAME, self._persistent_states)

    def _has_parcel(self) -> bool:
        """A wrapper with states of its own has one too, or torchmetrics would take those for all that it has."""
        return self._tally is not None or self._always_saved

    @property
    def statistic(self) -> Any:
        """What the metric counts, with its options. Without one, this is a name like any other."""
        return _plain_attribute(self, "statistic") if self._tally is None else self._statistic

    @property
    def validate_args(self) -> bool:
        """Whether bad samples raise. Setting it to False reads the value of the good samples seen so far."""
        return _plain_attribute(self, "validate_args") if self._tally is None else self._statistic.validate_args

    @validate_args.setter
    def validate_args(self, value: bool) -> None:
        Syncing.validate_args.fset(self, value)  # type: ignore[attr-defined]

    @property
    def device(self) -> torch.device:
        """Where the state is."""
        return self._device if self._tally is None else self._tally.state.device

    @property
    def update_called(self) -> bool:
        """Whether it has had any data since the last reset."""
        return (self._tally is not None and self._tally.seen) or (self._keeps_attributes and self._update_count > 0)

    @_Fallback
    def update_count(self) -> int:
        """How often it has been updated or called since the last reset."""
        return self._tally.updates if self._tally is not None and not self._own_update else self._update_count

    @_Fallback
    def metric_state(self) -> States:
        """This process's states under torchmetrics' names. Those of a built-in metric are copies."""
        return {**({} if self._tally is None else views.viewed(self)), **attributes.states_of(self)}

    def __getattr__(self, name: str) -> Any:
        if name in _OTHER_NAMES:
            return _OTHER_NAMES[name](self)
        if name in views.NAMES and not views.is_taken(self, name) and name in views.naming(self).names:
            return views.lend(self, name)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._keeps_attributes:
            own = vars(self)
            own["_computed"] = None
            if name in own and name in self._defaults:
                # torchmetrics' collection hands one member's state to the others, and each then adds a call to it.
                own[name] = value if self._updating or value is own[name] else attributes.unshared(value)
                return
        if name == PARCEL:
            views.unwrap(self, value)
        elif name in views.NAMES and views.would_hide(self, name, value):
            views.assign(self, name, value)
        elif name == "_update_count" and name not in vars(self) and self._tally is not None:
            if missed := value - self._tally.updates:
                sharing.own([self]).correction += missed
        elif name in ("statistic", "validate_args") and self._tally is None:
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)
            if name in _CHANGE_THE_WAY and "_modules" in vars(self):
                self._note_change(name)

    def _note_change(self, name: str) -> None:
        """A method that is set on an instance counts as an override. These options likewise change a batch's way."""
        own = vars(self)
        if name in ("update", "compute"):
            own[f"_own_{name}"] = own["_has_own_methods"] = True
        elif name == "dist_sync_on_step":
            if self._tally is None and self.dist_sync_on_step:
                own["_has_own_methods"] = True
            return
        own["_before_batch"] = _before_batch if self._is_synced or self.compute_on_cpu else None
        if self._tally is not None and name != "_is_synced":
            sharing.hold([self], self._tally.copy(self._statistic))  # so that its collections make their plans anew

    def _stays_on_cpu(self) -> bool:
        """Whether its state stays on the CPU, wherever the model and the batches are."""
        return self.compute_on_cpu and self._tally is not None and bool(self._tally.state.rows)

    def _device_for(self, device: torch.device) -> torch.device:
        return self._tally.state.device if self._stays_on_cpu() else device

    def _can_share(self) -> bool:
        apart = self._own_update or self._own_forward or self._keeps_attributes or self._before_batch is not None
        return super()._can_share() and not apart

    def _tallied(self, inner: bool = False) -> dict[str, Any]:
        return trees.tallied_in(self) if inner else super()._tallied()

    def _gathers_states(self) -> bool:
        """Whether its own `compute` runs on `add_state` states that our collective calls have gathered."""
        usual = type(self)._wrap_compute is Compatible._wrap_compute
        return usual and self._keeps_attributes and not self._has_functions()

    def _wrap_update(self, update: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.counted_update, self, update)

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.synchronised_compute, self, compute)

    def _filter_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        taken = self._update_keywords()
        return kwargs if taken is None else {name: value for name, value in kwargs.items() if name in taken}

    def _update_keywords(self) -> Keywords:
        return keywords_of(self.update) if self._own_update else super()._update_keywords()

    def reset(self) -> None:
        super().reset()
        if self._keeps_attributes:
            with torch.inference_mode(False):
                vars(self).update(attributes.starting(self), **_WITHOUT_DATA)

    def _after_reset(self) -> None:
        super()._after_reset()
        vars(self).pop("_views_lent", None)

    def merge_state(self, incoming_state: "Mapping[str, Any] | Accumulator") -> None:
        """Add the data of `incoming_state`: a like metric of either library, or its `metric_state`.

        Its stored rows come before this metric's own.
        """
        other: Any = incoming_state
        if isinstance(other, Compatible):
            self._merge_in([other], in_front=True)
            return
        if attributes.is_theirs(other):
            other = other.metric_state
        if not isinstance(other, Mapping):
            raise ValueError(f"merge_state takes a metric or a dict of states, got {other!r:.60}.")
        twin = self.clone()
        twin.reset()
        own = attributes.states_of(self)
        if missing := [name for name in own if name not in other]:
            raise ValueError(f"{type(self).__name__} cannot merge these states: they have no {missing}.")
        vars(twin).update({name: other[name] for name in own}, _update_count=self._update_count)
        if PARCEL in other:
            views.unwrap(twin, other[PARCEL])
        elif self._tally is not None:
            sharing.give([twin], views.tally_from(twin, other))
        self._merge_in([twin], in_front=True)

    def _reduce_states(self, incoming_state: Mapping[str, Any]) -> None:
        self.merge_state(incoming_state)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        if self._keeps_attributes:
            # Of the casts, torchmetrics' state follows only `to`. Here it does so only if that widens it.
            casts = "Module.to." in getattr(fn, "__qualname__", "")
            probe = fn(torch.empty(0, dtype=self._dtype if casts else torch.int64, device=self._device))
            self._convert_states(probe.device, probe.dtype if casts and probe.dtype == torch.float64 else None)
        return super()._apply(fn, recurse)

    def _convert_states(self, device: torch.device, dtype: torch.dtype | None) -> None:
        """Move the `add_state` states, and widen their floats to `dtype`."""

        def converted(tensor: Tensor, device: torch.device) -> Tensor:
            moved = tensor.to(device) if tensor.dtype != torch.float64 else send(tensor, device)
            return moved.to(dtype) if dtype and moved.is_floating_point() else moved

        for name, state in attributes.states_of(self).items():
            there = torch.device("cpu") if self.compute_on_cpu and isinstance(state, list) else device
            vars(self)[name] = attributes.mapped(partial(converted, device=there), state)
            if device.type != "meta":  # from where no value comes back
                self._defaults[name] = attributes.mapped(partial(converted, device=device), self._defaults[name])
        vars(self).update(_device=device, _dtype=dtype or self._dtype, _computed=None)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._keeps_attributes:
            saved = attributes.saved_states(self, [name for name, wanted in self._persistent_states.items() if wanted])
            in_the_entry = [name for name in saved if self._always_saved and not isinstance(saved[name], Tensor)]
            destination.update({prefix + name: state for name, state in saved.items() if name not in in_the_entry})

    def _load_other_keys(
        self, state_dict: dict[str, Any], prefix: str, missing: list[str], unexpected: list[str]
    ) -> None:
        for name, state in attributes.states_of(self).items() if self._keeps_attributes else ():
            if prefix + name in state_dict:
                saved = attributes.mapped(Tensor.clone, state_dict.pop(prefix + name))
                if self._always_saved and isinstance(saved, Tensor) and not isinstance(state, Tensor):
                    saved = from_bytes(saved)
                saved = attributes.beside(state, saved, self)
                if isinstance(self._defaults[name], list):
                    saved = attributes.items_of(saved)  # it was one tensor if it was saved after `sync`
                elif isinstance(saved, Tensor) and isinstance(state, Tensor):
                    saved = saved.to(torch.promote_types(saved.dtype, state.dtype))
                vars(self).update({name: saved}, _computed=None, _has_other_data=True)
            elif self._always_saved and self._persistent_states[name] and not isinstance(state, Tensor):
                missing.append(prefix + name)  # a window, which would otherwise be left empty unnoticed
        super()._load_other_keys(state_dict, prefix, missing, unexpected)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views_lent"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._note_overrides()
        super().__setstate__(state)
        own = vars(self)
        patched = "_own_update" in own or "_own_compute" in own
        if patched or (self._keeps_attributes and (self._tally is not None or self.dist_sync_on_step)):
            own["_has_own_methods"] = True
        self._note_change("_is_synced")


def _before_batch(metric: Any, arguments: Arguments) -> Arguments:
    if metric._is_synced:
        raise RuntimeError(f"{type(metric).__name__}: {overrides.SYNCED}")
    return map_tensors(Tensor.cpu, arguments) if metric._stays_on_cpu() else arguments


def _plain_attribute(metric: Any, name: str) -> Any:
    if name not in vars(metric):
        raise AttributeError(name)
    return vars(metric)[name]


_WITHOUT_DATA = {"_update_count": 0, "_has_other_data": False, "_computed": None, "_forward_cache": None}

# What an instance gives for these names, unless it has an attribute of its own.
_OTHER_NAMES: dict[str, Callable[[Any], Any]] = {
    PARCEL: views.parcel_of,
    "_update_count": lambda metric: metric._tally.updates,
    "_update_called": lambda metric: metric.update_called,
    "_update_signature": lambda metric: inspect.signature(metric.update),
    "_device": lambda metric: metric._tally.state.device,
    "_dtype": lambda metric: metric.dtype,
    "_final_state": lambda metric: (
        lambda: tuple(utilities.dim_zero_cat(getattr(metric, name)) for name in ("tp", "fp", "tn", "fn"))
    ),
}
