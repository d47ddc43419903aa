"""What happens around a subclass's own `update` and `compute`, and how an `add_state` subclass is called."""

from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite import opaque
from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import attributes, views
from torchmetrics_lite.compat.utilities import TorchMetricsUserError
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.core.results import chosen_dtype, is_chosen
from torchmetrics_lite.distributed.groups import group_size
from torchmetrics_lite.feeding import SYNCED, keywords_of
from torchmetrics_lite.tensors.devices import capturing

T = TypeVar("T")

Method = Callable[..., Any]

SYNC_STEPS = ("sync_context", "sync", "_sync_dist")


def note_and_wrap(cls: Any, root: type) -> None:
    """Put our steps around the methods that a class overrides. They run once, however many `super()` calls follow."""
    cls._own_update, cls._own_compute = _overrides(cls, root, "update"), _overrides(cls, root, "compute")
    own_steps = [getattr(cls, step) for step in SYNC_STEPS if getattr(cls, step) is not getattr(root, step)]
    # A subclass may have been using such a name for something else.
    cls._own_sync = any(callable(s) and "dist_sync_fn" in (keywords_of(s) or ["dist_sync_fn"]) for s in own_steps)
    steps = {"update": (cls._own_update, _around_update), "compute": (cls._own_compute, _around_compute)}
    for name, (overridden, around) in steps.items():
        owner = next(base for base in cls.__mro__ if name in vars(base))
        method = vars(owner)[name]
        # A parent that is a metric has had its own wrapped already.
        if overridden and isinstance(method, FunctionType) and (owner is cls or not hasattr(owner, "_holders")):
            setattr(cls, name, around(method if owner is cls else _inherited(cls, method, name)))


def _overrides(cls: type, root: type, name: str) -> bool:
    """Whether the class has a method of its own. A user's mixin counts, also behind one that is only `declared`."""
    general = getattr(root, name).__code__
    for base in cls.__mro__[: cls.__mro__.index(root)]:
        if name in vars(base) and getattr(vars(base)[name], "__code__", None) is not general:
            if getattr(getattr(cls, name), "__code__", None) is not general:
                return True
            if not is_ours(base):
                setattr(cls, name, vars(base)[name])
                return True
    return False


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
            if a_users and not (is_compiling() or capturing() or "_update_count" in vars(self)):
                return _counted_once(self, partial(update, self, *args, **kwargs))
        return update(self, *args, **kwargs)

    return outermost


def _counted_once(metric: Any, update: Callable[[], T]) -> T:
    """It is one update, however many batches it gives to the statistic, unless it changes the count itself."""
    own = vars(metric)
    try:
        own["_update_count"] = metric._holder.statistic.updates + 1
        result = update()
    finally:
        count = own.pop("_update_count", None)
    if count is not None:
        metric._update_count = count
    return result


def _around_compute(compute: Method) -> Method:
    takes_sync = "sync" in (keywords_of(compute) or ["sync"])

    @wraps(compute)
    def outermost(self: Any, *args: Any, **kwargs: Any) -> Any:
        if type(self).compute is not outermost:
            return compute(self, *args, **kwargs)
        sync = None if takes_sync else kwargs.pop("sync", None)
        own: Method = partial(compute, self)
        if self._holder.own is not None and not is_compiling():
            own = partial(views.computing, self, own)
        job = partial(self._wrap_compute(own) if self._keeps_attributes else own, *args, **kwargs)
        value, dtype = opaque.with_sync([self], sync, job), self._holder.result_dtype
        if not is_chosen(dtype):
            return value
        return attributes.mapped(lambda t: t.to(chosen_dtype(dtype, t.device)) if t.is_floating_point() else t, value)

    return outermost


def counted_update(metric: Any, update: Method, /, *args: Any, **kwargs: Any) -> None:
    """Run the `update` of an `add_state` subclass, with no gradient unless a call wants its value."""
    if metric._holder.synced:
        raise TorchMetricsUserError(f"{type(metric).__name__}: {SYNCED}")
    own, states = vars(metric), attributes.states_of(metric)
    if not is_compiling() and not torch.is_inference_mode_enabled():  # where what was made in it cannot be written to
        own.update(
            {n: state.clone() for n, state in states.items() if isinstance(state, Tensor) and state.is_inference()}
        )
    to_cpu = metric._holder.on_cpu and not own["_enable_grad"]
    lengths = {name: len(state) for name, state in states.items() if isinstance(state, list)} if to_cpu else {}
    own["_computed"], own["_update_count"] = None, own["_update_count"] + 1
    was_updating, own["_updating"] = own.get("_updating", False), True
    try:
        with torch.set_grad_enabled(own["_enable_grad"] and torch.is_grad_enabled()):
            update(*args, **kwargs)
    except Exception:
        own["_update_count"] -= 1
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
    reusable = not (shared or args or kwargs or own["_enable_grad"]) and len(opaque.metrics_in(metric)) == 1
    if reusable and own["_computed"] is not None and own["_computed_locally"]:
        return attributes.mapped(Tensor.clone, own["_computed"])
    if not (own["_update_count"] or own["_has_other_data"] or shared or was_synced or metric._holders()):
        warn(f"{type(metric).__name__}: compute() was called before any update, so its value is of no data.")
    with metric.sync_context(dist_sync_fn=metric.dist_sync_fn, should_sync=should_sync, should_unsync=not was_synced):
        value = attributes.mapped(Tensor.clone, attributes.squeezed(compute(*args, **kwargs)))
    if metric.compute_with_cache and not own["_enable_grad"]:
        own["_computed"], own["_computed_locally"] = attributes.mapped(Tensor.clone, value), reusable
    return value


def call(metric: Any, tree: opaque.Tree, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Add a batch to a metric with state in attributes, and give that batch's own value. An error loses nothing."""
    update = partial(metric.update, *args, **kwargs)
    value = partial(opaque.with_sync, [metric], metric._holder.on_step, metric.compute)
    adds_up, itself = _adds_up(metric), opaque.Tree([], [metric])
    if adds_up and tree == itself and not _has_undeclared_state(metric, tree):
        return _merged_in(metric, partial(_after_own_reset, metric, update), value, keep_graph=True)

    def twice(_: Any) -> Any:
        if adds_up:  # its other state takes the batch as in any update
            _merged_in(metric, update, lambda: None, keep_graph=False)
        else:
            update()
        return alone(metric, tree, update, value)

    return opaque.undone_on_error(tree, twice)


def alone(root: Any, tree: opaque.Tree, update: Callable[[], None], value: Callable[[], T]) -> T:
    """The `value` of what `update` would add to empty state."""
    taken: attributes.States = {}

    def job() -> T:
        if _has_own_reset(root):
            taken.update(attributes.reset_apart(root))
        return opaque.evaluate(tree.holders, lambda: opaque.with_sync([root], False, update), value)

    try:
        return opaque.apart(tree, job, keep_graph=True)
    finally:
        vars(root).update(taken)


def _has_own_reset(metric: Any) -> bool:
    return not is_ours(type(metric).reset)


def _has_undeclared_state(metric: Any, tree: opaque.Tree) -> bool:
    """Whether its own `reset` takes something from a plain attribute."""
    taken = opaque.apart(tree, partial(attributes.reset_apart, metric)) if _has_own_reset(metric) else {}
    vars(metric).update(taken)
    return bool(taken)


def _after_own_reset(metric: Any, update: Callable[[], None]) -> None:
    if _has_own_reset(metric):
        metric.reset()
    update()


def _adds_up(metric: Any) -> bool:
    """Whether a batch's own `add_state` states are to be merged into the real ones."""
    if metric.full_state_update is not False or metric._holder.on_step or not metric._keeps_attributes:
        return False
    states = attributes.states_of(metric)
    return all(metric._reductions[name] is not None or isinstance(metric._defaults[name], list) for name in states)


def _merged_in(metric: Any, update: Callable[[], None], value: Callable[[], T], keep_graph: bool) -> T:
    """Run `update` on empty `add_state` states, take their `value`, and merge them into the real ones."""
    real, count = attributes.states_of(metric), metric._update_count + 1
    lists = {name: state for name, state in real.items() if isinstance(state, list)}
    totals: attributes.States = {}
    tails: attributes.States = {}

    def job() -> T:
        update()
        batch = attributes.mapped(Tensor.detach, attributes.states_of(metric))  # before `compute` can change them
        tails.update({name: attributes.items_of(batch[name]) for name in lists})
        totals.update(attributes.merged(metric, {n: s for n, s in real.items() if n not in lists}, batch, 1 / count))
        return value()

    result = opaque.apart(opaque.Tree([], [metric]), job, keep_graph)
    for name, tail in (attributes.mapped(Tensor.cpu, tails) if metric._holder.on_cpu else tails).items():
        lists[name].extend(tail)
    vars(metric).update(totals, _update_count=count, _computed=None)
    return result
