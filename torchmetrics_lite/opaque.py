"""The opaque lane: for metrics that can only be run, not looked into.

Those are a subclass with an `update` or a `compute` of its own, an `add_state` subclass, a wrapper, and a metric of
torchmetrics. Each is taken as a tree of metrics whose state is in statistics or in attributes. Whatever it is, that
state can be put back after an error, set aside for a while, and merged.

Where all of it is in statistics, `update` runs once, on the real state. For a call's own value, what that adds is
overheard, and `compute` then runs with statistics of just those batches lent in place of the real ones.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from torch import nn
from torch.compiler import is_compiling

from torchmetrics_lite.compat import attributes
from torchmetrics_lite.compat.attributes import States, has_attributes, is_theirs
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import group_size
from torchmetrics_lite.scopes import Scope, within
from torchmetrics_lite.tensors.commit import Write

T = TypeVar("T")

_NO_METRICS = frozenset([*vars(nn.Module()), "_defaults", "_reductions", "_persistent"])


class Tree(NamedTuple):
    """Where the state of some metrics is, with that of the metrics that they hold."""

    holders: list[Holder]
    keepers: list[Any]  # the metrics that keep it in attributes


def tree_of(roots: Iterable[nn.Module]) -> Tree:
    """The state of these modules, and of all the metrics that they hold."""
    metrics = {id(metric): metric for root in roots for metric in metrics_in(root).values()}.values()
    holders = [metric._holder for metric in metrics if not is_theirs(metric) and metric._holder.own is not None]
    return Tree(sharing.distinct(holders), [metric for metric in metrics if has_attributes(metric)])


def call(holders: Sequence[Holder], update: Callable[[], None], value: Callable[[], T]) -> T:
    """Run `update`, and return the `value` of what it added alone."""
    return undone_on_error(Tree([*holders], []), lambda _: lending(holders, _overheard(holders, update), value))


def evaluate(holders: Sequence[Holder], update: Callable[[], None], value: Callable[[], T]) -> T:
    """The `value` of what `update` would add to empty state."""
    return lending(holders, lending(holders, _empty(holders), lambda: _overheard(holders, update)), value)


def lending(holders: Sequence[Holder], statistics: Sequence[Statistic], job: Callable[[], T]) -> T:
    """Run `job` with each holder on another statistic, in this thread and this process alone."""
    loans = zip(holders, statistics, strict=True)
    return within([Scope(holder, statistic=statistic, sync=False) for holder, statistic in loans], job)


def apart(tree: Tree, job: Callable[[], T], keep_graph: bool = False) -> T:
    """Run `job` on empty state. The real state is as it was afterwards."""
    real: list[tuple[Any, States]] = []
    try:
        real += ((metric, attributes.set_aside(metric, keep_graph)) for metric in tree.keepers)
        loans = zip(tree.holders, _empty(tree.holders), strict=True)
        return within([Scope(holder, statistic=statistic) for holder, statistic in loans], job)
    finally:
        for metric, states in real:
            vars(metric).update(states)


def undone_on_error(tree: Tree, job: Callable[[list[Write]], T]) -> T:
    """Run `job`, and put the state back if it raises before it has committed the writes that it is given."""
    if is_compiling():
        return job([])  # an error stops the trace, before any state has changed
    undo: list[Callable[[], None]] = [attributes.kept(metric) for metric in tree.keepers]
    undo += [partial(sharing.replace, g, g[0].statistic.copy()) for g in sharing.by_statistic(tree.holders)]
    try:
        return job([partial(undo.clear)])
    except BaseException:
        for put_back in undo:
            put_back()
        raise


def with_sync(roots: Iterable[nn.Module], sync: bool | None, job: Callable[[], T]) -> T:
    """Run `job` with `sync` in place of every metric's `sync_on_compute`, unless it is None.

    torchmetrics keeps a value until its own rank's next update, so one rank could answer from that while the others
    wait for it. Among ranks, its metrics are therefore always computed afresh.
    """
    if sync is None and (is_compiling() or group_size() == 1):
        return job()
    metrics = [metric for root in roots for metric in metrics_in(root).values()]
    theirs = [(metric, metric._to_sync) for metric in metrics if is_theirs(metric)]
    ours = [] if sync is None else [Scope(metric._holder, sync=sync) for metric in metrics if not is_theirs(metric)]
    try:
        for metric, before in theirs:
            vars(metric).update(_to_sync=before if sync is None else sync, _computed=None)
        return within(ours, job)
    finally:
        for metric, before in theirs:
            vars(metric).update(_to_sync=before, _computed=None)


def added_states(root: nn.Module, beside: nn.Module | None = None) -> dict[str, States]:
    """The states that are kept in attributes, with the number of updates behind them, under each metric's path.

    An inner metric that is also in the tree `beside` it counts as empty, so that a merge does not double it.
    """
    found, others = {}, {} if beside is None else metrics_in(beside)
    for path, metric in metrics_in(root).items():
        if has_attributes(metric):
            shared = path and others.get(path) is metric
            states = attributes.starting(metric) if shared else attributes.states_of(metric)
            found[path] = {**states, "_update_count": 0 if shared else metric._update_count}
    return found


def merging_attributes(root: nn.Module, others: Sequence[dict[str, States]], in_front: bool = False) -> list[Write]:
    """What adds results of `added_states` to the root's. Their rows come after its own, or `in_front`."""
    writes: list[Write] = []
    metrics, own = metrics_in(root), added_states(root)
    if any(other.keys() != own.keys() or any(other[p].keys() != own[p].keys() for p in own) for other in others):
        raise ValueError(f"{type(root).__name__} cannot merge that: it needs the same members, with the same states.")
    for path, total in own.items():
        metric, updates = metrics[path], total.pop("_update_count")
        for other in others:
            theirs = dict(other[path])
            more = theirs.pop("_update_count")
            theirs = {name: attributes.beside(total[name], state, metric) for name, state in theirs.items()}
            share = more / (updates + more) if updates + more else 0.5
            pair = (theirs, total, 1 - share) if in_front else (total, theirs, share)
            total, updates = attributes.merged(metric, *pair), updates + more
        writes.append(partial(vars(metric).update, total, _computed=None, _has_other_data=True))
    return writes


def _empty(holders: Sequence[Holder]) -> list[Statistic]:
    statistics = [holder.statistic.fresh(holder.detailed) for holder in holders]
    for statistic in statistics:
        statistic.holders = 1
    return statistics


def _overheard(holders: Sequence[Holder], update: Callable[[], None]) -> list[Statistic]:
    """For each holder, a statistic of what `update` added to it. Holders that shared each batch share the result."""
    scopes = [Scope(holder, record=[]) for holder in holders]
    within(scopes, update)
    return [scope.holder.statistic.of_batches(scope.record or [], scope.holder.detailed) for scope in scopes]


def is_metric(value: Any) -> bool:
    """Whether it is a metric of either library. A collection is not."""
    return isinstance(value, nn.Module) and hasattr(type(value), "add_state")


def metrics_in(root: nn.Module) -> dict[str, Any]:
    """The root, under "", and the metrics that it holds at any depth, each under its path."""
    found: dict[str, Any] = {"": root} if is_metric(root) else {}
    visited, pending = {id(root)}, [("", root)]
    for path, module in pending:
        for name, child in _children(module):
            if id(child) not in visited:
                visited.add(id(child))
                pending.append((f"{path} > {name}", child))
                if is_metric(child):
                    found[f"{path} > {name}"] = child
    return found


def inner_holders(root: nn.Module) -> dict[str, Holder]:
    """The holders of the statistics in its tree, under the paths that saved state has."""
    found: dict[str, Holder] = {}
    for path, metric in metrics_in(root).items():
        if not is_theirs(metric) and "_holder" in vars(metric) and metric._holder.own is not None:
            found[path] = metric._holder
    return found


def _children(module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Its submodules, and the metrics in a plain list, tuple or dict of metrics, which torch does not register."""
    yield from ((name, child) for name, child in module._modules.items() if child is not None)
    for name, held in vars(module).items() if _accumulates(module) else ():
        if name not in _NO_METRICS and isinstance(held, (list, tuple, dict)) and held:
            for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                if not _accumulates(item):
                    break
                yield f"{name}.{key}", item


def _accumulates(value: Any) -> bool:
    return isinstance(value, nn.Module) and (hasattr(type(value), "_holders") or is_metric(value))
