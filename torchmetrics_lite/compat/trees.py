"""A metric with all the metrics that it holds, ours or torchmetrics'. Their state is in tallies or in attributes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from torch import nn

from torchmetrics_lite.compat import attributes
from torchmetrics_lite.compat.attributes import States, has_attributes
from torchmetrics_lite.tensors.commit import Write

T = TypeVar("T")

_NO_METRICS = {*vars(nn.Module()), "_defaults", "_reductions", "_persistent", "_persistent_states", "_forward_cache"}


class Tree(NamedTuple):
    """Where the state of a module and of all that it holds is."""

    tallied: list[Any]  # the metrics that have a tally
    keepers: list[Any]  # those that keep state in attributes

    def locks(self) -> list[Any]:
        """All that its metrics may ask for. Whoever holds one of them while they run must hold them all."""
        locks = [metric._tally.lock for metric in self.tallied]
        for metric in self.keepers:
            locks += [metric._state_lock()] if hasattr(type(metric), "_state_lock") else []
        return locks


def tree_of(root: Any) -> Tree:
    holds_nothing = not root._modules and not _containers(root)  # as is usual, and this is asked at every step
    tree = Tree([], [])
    for metric in [root] if holds_nothing and is_metric(root) else metrics_in(root).values():
        if has_tally(metric):
            tree.tallied.append(metric)
        if has_attributes(metric):
            tree.keepers.append(metric)
    return tree


def has_tally(metric: Any) -> bool:
    return metric.__dict__.get("_tally") is not None and hasattr(type(metric), "_tallied")


def with_empty_attributes(keepers: Sequence[Any], job: Callable[[], T], keep_graph: bool = False) -> T:
    """Run `job` with the metrics' attributes as they are before any data. They are put back afterwards."""
    real: list[tuple[Any, States]] = []
    try:
        real += ((metric, attributes.set_aside(metric, keep_graph)) for metric in keepers)
        return job()
    finally:
        for metric, states in real:
            vars(metric).update(states)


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


def tallied_in(root: nn.Module) -> dict[str, Any]:
    """The metrics in its tree that have a tally, under the paths that saved state has."""
    return {path: metric for path, metric in metrics_in(root).items() if has_tally(metric)}


def _children(module: nn.Module) -> list[tuple[str, nn.Module]]:
    """Its submodules, and the metrics in a plain list, tuple or dict of metrics, which torch does not register."""
    children = [(name, child) for name, child in module._modules.items() if child is not None]
    for name in _containers(module) if _accumulates(module) else ():
        held = vars(module)[name]
        for key, item in held.items() if isinstance(held, dict) else enumerate(held):
            if not _accumulates(item):
                break
            children.append((f"{name}.{key}", item))
    return children


def _containers(module: nn.Module) -> list[str]:
    own = module.__dict__.copy()  # to which another thread's call may add
    return [name for name in own if name not in _NO_METRICS and isinstance(own[name], (list, tuple, dict))]


def _accumulates(value: Any) -> bool:
    return isinstance(value, nn.Module) and (hasattr(type(value), "_tallied") or is_metric(value))
