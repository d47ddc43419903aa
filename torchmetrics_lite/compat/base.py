"""What code written for torchmetrics finds on the base class: `add_state`, and the names around it."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from typing_extensions import Self

from torchmetrics_lite.compat import attributes, gather, overrides, utilities, views
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.utilities import TorchMetricsUserError, gather_all_tensors
from torchmetrics_lite.compat.views import PARCEL
from torchmetrics_lite.core import sharing
from torchmetrics_lite.distributed.groups import GroupHandle, in_a_process_group
from torchmetrics_lite.distributed.sync import synchronised
from torchmetrics_lite.feeding import keywords_of
from torchmetrics_lite.holding import Holding
from torchmetrics_lite.tensors.devices import send

T = TypeVar("T")

_REDUCTIONS = {name: getattr(utilities, f"dim_zero_{name}") for name in ("sum", "mean", "min", "max", "cat")}


class _Choice(Generic[T]):
    """An attribute that lives on the holder."""

    def __init__(self, name: str, otherwise: Any = None) -> None:
        self.name, self.otherwise = name, otherwise

    def __get__(self, metric: Any, owner: type | None = None) -> T:
        value: Any = None if metric is None else getattr(metric._holder, self.name)
        return self.otherwise if value is None else value

    def __set__(self, metric: Any, value: T) -> None:
        setattr(metric._holder, self.name, value)


class _Fallback(Generic[T]):
    """A property that gives way to an instance's own attribute. A subclass may have been using the name."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self.read, self.__doc__ = read, read.__doc__

    def __get__(self, metric: Any, owner: type | None = None) -> T:
        return self if metric is None else self.read(metric)  # type: ignore[return-value]


class Compatible(Holding):
    """A metric whose state is a statistic, attributes that `add_state` has declared, or both."""

    full_state_update: bool | None = None  # False says that batches are independent, so a call updates only once
    plot_lower_bound: float | None = None
    plot_upper_bound: float | None = None
    plot_legend_name: str | None = None
    compute_with_cache = True

    compute_on_cpu = _Choice[bool]("on_cpu")
    dist_sync_on_step = _Choice[bool]("on_step")
    dist_sync_fn = _Choice[gather.Gather | None]("gather")
    distributed_available_fn = _Choice[Callable[[], bool]]("available", in_a_process_group)
    _to_sync = _Choice[bool]("sync")
    _is_synced = _Choice[bool]("synced")

    _keeps_attributes = False  # whether it has called `add_state`, or has no statistic
    _always_saved = False  # whether its own `state_dict()` has all states, as a built-in metric's must
    _computed: Any | None = None  # the last value of an `add_state` subclass. That of a statistic is never kept
    _cache: States | None = None  # this rank's state, from `sync` to `unsync`
    _should_unsync = True
    _updating = False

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
            self._holder.alone = True
        if isinstance(default, Tensor):
            narrowed = default.dtype == torch.get_default_dtype()  # as under Lightning's "bf16-true"
            default = default.detach().to(
                torch.promote_types(default.dtype, self._dtype) if narrowed else default.dtype
            )
        self._defaults[name], self._persistent[name] = copy.deepcopy(default), persistent
        self._reductions[name] = _REDUCTIONS[dist_reduce_fx] if isinstance(dist_reduce_fx, str) else dist_reduce_fx
        vars(self)[name] = copy.deepcopy(default)  # states that were given one tensor must not add to each other

    def _start_attributes(self) -> None:
        statistic = self._holder.statistic
        vars(self).update(
            _keeps_attributes=True,
            _device=torch.get_default_device() if statistic is None else statistic.device,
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
    def _persistent(self) -> dict[str, bool]:
        return {PARCEL: False} if self._has_parcel() else {}

    def _has_parcel(self) -> bool:
        """A wrapper with states of its own has one too, or torchmetrics would take those for all that it has."""
        return self._holder.own is not None or self._always_saved

    @property
    def device(self) -> torch.device:
        """Where the state is."""
        statistic = self._holder.statistic
        return self._device if statistic is None else statistic.device

    @property
    def update_called(self) -> bool:
        """Whether it has had any data since the last reset."""
        statistic = self._holder.statistic
        return (statistic is not None and statistic.seen) or (self._keeps_attributes and self._update_count > 0)

    @_Fallback
    def update_count(self) -> int:
        """How often it has been updated or called since the last reset."""
        inherits_update = self._holder.own is not None and not self._own_update
        return _updates_of_statistic(self) if inherits_update else self._update_count

    @_Fallback
    def metric_state(self) -> States:
        """This process's states under torchmetrics' names. Those of a built-in metric are copies."""
        return {**({} if self._holder.own is None else views.viewed(self)), **attributes.states_of(self)}

    def __getattr__(self, name: str) -> Any:
        if name in _STAND_INS:
            return _STAND_INS[name](self)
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
        elif name == "_update_count" and name not in vars(self) and hasattr(self, "_holder"):
            sharing.own([self._holder]).updates = value
        else:
            super().__setattr__(name, value)
            if name in ("update", "compute") and hasattr(self, "_holder"):
                self._note_patch(name)

    def _note_patch(self, method: str) -> None:
        """A method that is set on an instance counts as an override."""
        vars(self)[f"_own_{method}"], holder = True, self._holder
        if holder.own is not None:
            holder.alone = holder.alone or method == "update"
            sharing.assign([holder], holder.statistic.copy(holder.detailed))  # so its collections sort it anew

    def _wrap_update(self, update: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.counted_update, self, update)

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return partial(overrides.synchronised_compute, self, compute)

    def _filter_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        taken = self._update_keywords()
        return kwargs if taken is None else {name: value for name, value in kwargs.items() if name in taken}

    def _update_keywords(self) -> list[str] | None:
        """None for any."""
        return keywords_of(self.update if self._own_update else self._holder.statistic.measure)

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        if self._keeps_attributes:
            with torch.inference_mode(False):
                vars(self).update(attributes.starting(self), **_WITHOUT_DATA)

    def merge_state(self, incoming_state: "Mapping[str, Any] | Holding") -> None:
        """Add the data of `incoming_state`: a like metric of either library, or its `metric_state`.

        Its stored rows come before this metric's own.
        """
        other: Any = incoming_state
        if isinstance(other, Holding):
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
        elif self._holder.own is not None:
            sharing.replace([twin._holder], views.statistic_from(twin, other))
        self._merge_in([twin], in_front=True)

    def _reduce_states(self, incoming_state: Mapping[str, Any]) -> None:
        self.merge_state(incoming_state)

    def sync(
        self,
        dist_sync_fn: gather.Gather | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> None:
        """Replace the state by that of all ranks, until `unsync` or `reset`. Every rank must call it.

        `dist_sync_fn`, `process_group` and `distributed_available` take the place of the metric's own options. Without
        `should_sync` it does nothing.
        """
        if not should_sync:
            return
        if self._is_synced:
            raise TorchMetricsUserError(f"{type(self).__name__} has already been synced. Call unsync() first.")
        local = attributes.states_of(self)
        if not (distributed_available or self.distributed_available_fn)():
            vars(self)["_cache"] = {}
            return
        # An override of `_sync_dist` may reduce in place.
        vars(self).update({name: attributes.unshared(state) for name, state in local.items()})
        if self._holder.own is not None:
            local[PARCEL] = sharing.own([self._holder])
        vars(self).update(_cache=local, _computed=None)
        try:
            self._sync_dist(dist_sync_fn or self.dist_sync_fn or gather_all_tensors, process_group=process_group)
        except BaseException:
            Compatible.unsync(self)
            raise
        self._is_synced = True

    def unsync(self, should_unsync: bool = True) -> None:
        """Go back to this rank's own state, after `sync`. Without `should_unsync` it does nothing."""
        if not should_unsync:
            return
        if self._cache is None:
            raise TorchMetricsUserError(f"{type(self).__name__} has already been un-synced. Call sync() first.")
        local = dict(self._cache)
        if PARCEL in local:
            sharing.assign([self._holder], local.pop(PARCEL))
        vars(self).update(local, _cache=None, _computed=None)
        self._is_synced = False

    @contextmanager
    def sync_context(
        self,
        dist_sync_fn: gather.Gather | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        should_unsync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> Iterator[None]:
        """A context in which the state is that of all ranks. The arguments are those of `sync` and `unsync`."""
        self.sync(
            dist_sync_fn=dist_sync_fn,
            process_group=process_group,
            should_sync=should_sync,
            distributed_available=distributed_available,
        )
        try:
            yield
        finally:
            self.unsync(should_unsync=should_unsync and self._cache is not None)

    def _sync_dist(self, dist_sync_fn: gather.Gather = gather_all_tensors, process_group: Any = None) -> None:
        """Replace the state by that of all ranks, for good."""
        holder, group = self._holder, self.process_group if process_group is None else process_group
        if holder.own is not None:
            if dist_sync_fn is gather_all_tensors:
                stand_in = copy.copy(holder)
                stand_in.own, stand_in.scoped, stand_in.ranks = holder.statistic, False, GroupHandle(group)
                total = synchronised({"": stand_in}, True, self._describe)[""]
            else:
                total = gather.statistic_over_ranks(holder.statistic.snapshot(), holder.detailed, dist_sync_fn, group)
            total = total.copy(holder.detailed)
            total.updates = holder.statistic.updates
            sharing.assign([holder], total)
        if attributes.states_of(self):
            vars(self).update(gather.states_over_ranks(self, dist_sync_fn, group), _computed=None)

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
            saved = attributes.saved_states(self, [name for name, wanted in self._persistent.items() if wanted])
            destination.update({prefix + name: state for name, state in saved.items()})

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, state in attributes.states_of(self).items() if self._keeps_attributes else ():
            if prefix + name in state_dict:
                saved = attributes.mapped(Tensor.clone, state_dict.pop(prefix + name))
                saved = attributes.beside(state, saved, self)
                if isinstance(self._defaults[name], list):
                    saved = attributes.items_of(saved)  # it was one tensor if it was saved after `sync`
                elif isinstance(saved, Tensor) and isinstance(state, Tensor):
                    saved = saved.to(torch.promote_types(saved.dtype, state.dtype))
                vars(self).update({name: saved}, _computed=None, _has_other_data=True)
        super()._load_from_state_dict(state_dict, prefix, *args)


def syncs_as_usual(metric: Any) -> bool:
    """Whether its next `compute` will gather its `add_state` states from other ranks, and in our own way."""
    if not isinstance(metric, Compatible) or not (metric._keeps_attributes and attributes.states_of(metric)):
        return False
    steps, holder = ("_wrap_compute", *overrides.SYNC_STEPS), metric._holder
    ours = all(getattr(type(metric), step) is getattr(Compatible, step) for step in steps)
    return ours and holder.gather is None and holder.available is None and holder.has_peers() and not holder.synced


def _updates_of_statistic(metric: Any) -> int:
    statistic = metric._holder.statistic
    return max(statistic.updates, int(statistic.seen)) if metric._holder.loan() else statistic.updates  # a call's batch


_WITHOUT_DATA = {"_update_count": 0, "_has_other_data": False, "_computed": None, "_forward_cache": None}

# What an instance gives for these names, unless it has an attribute of its own.
_STAND_INS: dict[str, Callable[[Any], Any]] = {
    PARCEL: views.parcel_of,
    "_update_count": _updates_of_statistic,
    "_update_called": lambda metric: metric.update_called,
    "_update_signature": lambda metric: inspect.signature(metric.update),
    "_device": lambda metric: metric._holder.statistic.device,
    "_dtype": lambda metric: metric.dtype,
    "_final_state": lambda metric: (
        lambda: tuple(utilities.dim_zero_cat(getattr(metric, name)) for name in ("tp", "fp", "tn", "fn"))
    ),
}
