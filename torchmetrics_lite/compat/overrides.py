"""What happens around a subclass's own `update` and `compute`."""

import inspect
import threading
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import attributes, trees, views
from torchmetrics_lite.compat.attributes import is_theirs
from torchmetrics_lite.compat.utilities import TorchMetricsUserError
from torchmetrics_lite.core.accumulator import Accumulator, keywords_of
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.results import chosen_dtype, is_chosen
from torchmetrics_lite.distributed.groups import group_size, in_a_process_group
from torchmetrics_lite.tensors.streams import capturing

T = TypeVar("T")

Method = Callable[..., Any]

SYNC_STEPS = ("sync_context", "sync", "_sync_dist")
SYNCED = "its state is that of all ranks, and a batch added to that would be lost. Call unsync() first."

# A built-in class may repeat one of these methods under a signature of its own.
_GENERAL = (Accumulator.update.__code__, Metric.update.__code__, Accumulator.compute.__code__)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.syncs: list[bool | None] = [None]


_here = _Thread()


def chosen_sync() -> bool | None:
    """What this thread has put in place of every metric's `sync_on_compute`, if anything."""
    return _here.syncs[0]


def with_sync(root: Any, sync: bool | None, job: Callable[[], T]) -> T:
    """Run a `job` that computes the root, with `sync` in place of every `sync_on_compute` unless it is None.

    torchmetrics keeps a value until its own rank's next update, so one rank could answer from that while the others
    wait for it. Among ranks, its metrics are therefore always computed afresh.
    """
    if sync is None and (is_dynamo_compiling() or not in_a_process_group()):
        return job()
    theirs = [(metric, metric._to_sync) for metric in trees.metrics_in(root).values() if is_theirs(metric)]
    outer = chosen_sync()
    try:
        for metric, before in theirs:
            vars(metric).update(_to_sync=before if sync is None else sync, _computed=None)
        _here.syncs[:] = [outer if sync is None else sync]
        result = job()
        _here.syncs[:] = [outer]  # Ctrl-C could cut a `finally` short
        return result
    finally:
        _here.syncs[:] = [outer]
        for metric, before in theirs:
            vars(metric).update(_to_sync=before, _computed=None)


def note_and_wrap(cls: Any, root: type) -> None:
    """Put our steps around the methods that a class overrides. They run once, however many `super()` calls follow."""
    cls._own_update, cls._own_compute = _overrides(cls, root, "update"), _overrides(cls, root, "compute")
    own_steps = [getattr(cls, step) for step in SYNC_STEPS if not _is_ours_or_no_function(getattr(cls, step))]
    # A subclass may have been using such a name for something else.
    cls._own_sync = any("dist_sync_fn" in (keywords_of(step) or ["dist_sync_fn"]) for step in own_steps)
    cls._own_forward, cls._own_reset = not is_ours(cls.forward), not is_ours(cls.reset)
    cls._has_own_methods = cls._own_update or cls._own_compute or cls._own_forward or cls._own_reset
    steps = {"update": (cls._own_update, _around_update), "compute": (cls._own_compute, _around_compute)}
    for name, (overridden, around) in steps.items():
        owner = next(base for base in cls.__mro__ if name in vars(base))
        method = vars(owner)[name]
        # A parent that is a metric has had its own wrapped already.
        if overridden and isinstance(method, FunctionType) and (owner is cls or not hasattr(owner, "_tallied")):
            setattr(cls, name, around(method if owner is cls else _inherited(cls, method, name)))


def _is_ours_or_no_function(value: Any) -> bool:
    return not callable(value) or is_ours(value)


def _overrides(cls: type, root: type, name: str) -> bool:
    """Whether the class has a method of its own.

    A built-in's method is only `declared`, and calls no `super()`. So a user's mixin behind it is put in front, if it
    builds on that method. One that does not, such as a placeholder that raises, stays hidden as in torchmetrics.
    """
    for base in cls.__mro__[: cls.__mro__.index(root)]:
        if name in vars(base) and getattr(vars(base)[name], "__code__", None) not in _GENERAL:
            if getattr(getattr(cls, name), "__code__", None) not in _GENERAL:
                return True
            if not is_ours(base) and _builds_on(vars(base)[name]):
                setattr(cls, name, vars(base)[name])
                return True
    return False


def _builds_on(method: Method) -> bool:
    code = getattr(inspect.unwrap(method), "__code__", None)
    return code is None or not {"super", "formula", "checked_statistic", "statistic"}.isdisjoint(code.co_names)


def _inherited(cls: Any, method: Method, name: str) -> Method:
    """A mixin's method. Which one comes next is decided by the instance's class."""

    @wraps(method)
    def next_in_line(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(cls, self), name)(*args, **kwargs)

    return next_in_line


def _around_update(update: Method) -> Method:
    a_users = not is_ours(update)

    @wraps(update)
    def outermost(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self).update is outermost:
            if self._keeps_attributes:
                return self._wrap_update(partial(update, self))(*args, **kwargs)
            if a_users and not (is_dynamo_compiling() or "_update_count" in self.__dict__ or _cannot_count(self)):
                return _counted_once(self, update, args, kwargs)
        return update(self, *args, **kwargs)

    return outermost


def _cannot_count(metric: Any) -> bool:
    return metric._tally is None or (not metric._tally.state.on_cpu and capturing())


def _counted_once(metric: Any, update: Method, args: Any, kwargs: Any) -> Any:
    """It is one update, however many batches it gives to the tally, unless it changes the count itself."""
    own = metric.__dict__
    try:
        own["_update_count"] = metric._tally.updates + 1
        result = update(metric, *args, **kwargs)
    finally:
        count = own.pop("_update_count", None)
    if count is not None and count != metric._tally.updates:
        metric._update_count = count
    return result


def _around_compute(compute: Method) -> Method:
    takes_sync = "sync" in (keywords_of(compute) or ["sync"])

    @wraps(compute)
    def outermost(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self).compute is not outermost:
            return compute(self, *args, **kwargs)
        sync = None if takes_sync else kwargs.pop("sync", None)
        has_views = self._tally is not None and not is_dynamo_compiling()
        own: Method = partial(views.computing, self, compute, self) if has_views else partial(compute, self)
        own = self._wrap_compute(own) if self._keeps_attributes else own
        job = partial(own, *args, **kwargs) if args or kwargs else own
        value, dtype = with_sync(self, sync, job), self._result_dtype
        if not is_chosen(dtype):
            return value
        return attributes.mapped(lambda t: t.to(chosen_dtype(dtype, t.device)) if t.is_floating_point() else t, value)

    return outermost


def counted_update(metric: Any, update: Method, /, *args: Any, **kwargs: Any) -> None:
    """Run the `update` of an `add_state` subclass, with no gradient unless a call wants its value."""
    if metric._is_synced:
        raise TorchMetricsUserError(f"{type(metric).__name__}: {SYNCED}")
    own, states = vars(metric), attributes.states_of(metric)
    for name, state in states.items() if not is_dynamo_compiling() else ():
        # Outside inference mode, what was made in it cannot be written to.
        if isinstance(state, Tensor) and state.is_inference() and not torch.is_inference_mode_enabled():
            own[name] = state.clone()
    to_cpu = metric.compute_on_cpu and not own["_enable_grad"]
    lengths = {name: len(state) for name, state in states.items() if isinstance(state, list)} if to_cpu else {}
    count = own["_update_count"]
    own["_computed"], own["_update_count"] = None, count + 1
    was_updating, own["_updating"] = own.get("_updating", False), True
    try:
        with torch.set_grad_enabled(own["_enable_grad"] and torch.is_grad_enabled()):
            update(*args, **kwargs)
    except Exception:
        own["_update_count"] = min(count, own["_update_count"])  # it may have lowered the count itself
        raise
    finally:
        own["_updating"] = was_updating
    for name, length in lengths.items():
        if isinstance(state := own[name], list):
            start = max(min(length, len(state) - 1), 0) if state is states[name] else 0
            state[start:] = attributes.mapped(Tensor.cpu, state[start:])


def synchronised_compute(metric: Any, compute: Method, /, *args: Any, **kwargs: Any) -> Any:
    """Run the `compute` of an `add_state` subclass on the states of all ranks.

    Its value is kept until the metric changes, since such a `compute` may use up or reset the state. But a rank cannot
    know whether the others have changed, so a value that takes communication is never reused.
    """
    own, was_synced = vars(metric), metric._is_synced
    should_sync = bool(metric._to_sync) and not was_synced
    shared = should_sync and metric.distributed_available_fn()
    shared = shared and (group_size(metric.process_group) > 1 or metric.dist_sync_fn is not None)
    reusable = not (shared or args or kwargs or own["_enable_grad"]) and len(trees.metrics_in(metric)) == 1
    if reusable and own["_computed"] is not None and own["_computed_locally"]:
        return attributes.mapped(Tensor.clone, own["_computed"])
    if not (own["_update_count"] or own["_has_other_data"] or shared or was_synced or metric._tallied()):
        warn(f"{type(metric).__name__}: compute() was called before any update, so its value is of no data.")
    with metric.sync_context(dist_sync_fn=metric.dist_sync_fn, should_sync=should_sync, should_unsync=not was_synced):
        value = attributes.mapped(Tensor.clone, attributes.squeezed(compute(*args, **kwargs)))
    if metric.compute_with_cache and not own["_enable_grad"]:
        own["_computed"], own["_computed_locally"] = attributes.mapped(Tensor.clone, value), reusable
    return value
