"""The opaque lane: for a subclass's own `update` or `compute`, which can only be run, not looked into.

Its `update` runs once, on its real state. For a call's own value, what that adds is overheard, also in the metrics that
it holds. Its `compute` then runs with statistics of just those batches lent in place of the real ones.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from torch import nn
from torch.compiler import is_compiling

from torchmetrics_lite import sharing
from torchmetrics_lite.scopes import Scope, within
from torchmetrics_lite.sharing import Holder
from torchmetrics_lite.statistic import Statistic
from torchmetrics_lite.writes import Write

__all__ = ["call", "evaluate", "inner_holders", "lending", "undone_on_error"]

T = TypeVar("T")


def call(holders: Sequence[Holder], update: Callable[[], None], value: Callable[[], T]) -> T:
    """Run `update`, and return the `value` of what it added alone."""
    return undone_on_error(holders, lambda _: lending(holders, _overheard(holders, update), value))


def evaluate(holders: Sequence[Holder], update: Callable[[], None], value: Callable[[], T]) -> T:
    """The `value` of what `update` would add to empty state."""
    empty = [holder.statistic.fresh(holder.detailed) for holder in holders]
    for statistic in empty:
        statistic.holders = 1
    return lending(holders, lending(holders, empty, lambda: _overheard(holders, update)), value)


def lending(holders: Sequence[Holder], statistics: Sequence[Statistic], job: Callable[[], T]) -> T:
    """Run `job` with each holder on another statistic, in this thread and this process alone."""
    loans = zip(holders, statistics, strict=True)
    return within([Scope(holder, statistic=statistic, sync=False) for holder, statistic in loans], job)


def undone_on_error(holders: Sequence[Holder], job: Callable[[list[Write]], T]) -> T:
    """Run `job`, and put the holders' state back if it raises before it has committed the writes that it is given."""
    if is_compiling():
        return job([])  # an error stops the trace, before any state has changed
    before = [(group, group[0].statistic.copy()) for group in sharing.by_statistic(holders)]
    try:
        return job([partial(before.clear)])
    except BaseException:
        for group, statistic in before:
            sharing.replace(group, statistic)
        raise


def _overheard(holders: Sequence[Holder], update: Callable[[], None]) -> list[Statistic]:
    """For each holder, a statistic of what `update` added to it. Holders that shared each batch share the result."""
    scopes = [Scope(holder, record=[]) for holder in holders]
    within(scopes, update)
    return [scope.holder.statistic.of_batches(scope.record or [], scope.holder.detailed) for scope in scopes]


def inner_holders(metric: nn.Module) -> dict[str, Holder]:
    """The holders of the metrics that this one holds, at any depth, each under its path."""
    found: dict[str, Holder] = {}
    visited, pending = {id(metric)}, [("", metric)]
    while pending:
        path, module = pending.pop(0)
        for name, child in _children(module):
            if id(child) not in visited:
                visited.add(id(child))
                pending.append((f"{path} > {name}", child))
                if "_holder" in vars(child):
                    found[f"{path} > {name}"] = child._holder  # type: ignore[assignment]
    return found


def _children(module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Its submodules, and the metrics in a plain list, tuple or dict of metrics, which torch does not register."""
    yield from ((name, child) for name, child in module._modules.items() if child is not None)
    for name, held in vars(module).items() if _is_metric(module) else ():
        if name != "_modules" and isinstance(held, (list, tuple, dict)):
            for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                if not _is_metric(item):
                    break
                yield f"{name}.{key}", item


def _is_metric(value: Any) -> bool:
    return isinstance(value, nn.Module) and hasattr(type(value), "_holders")
