"""Stretches of code in which one thread sees a metric differently.

A subclass's own `compute` may have to read one batch's statistic, and its own `update` may have to be overheard. Both
use the metric as ever, so the difference cannot be passed as an argument. Other threads see nothing of it.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Scope:
    """What differs for one holder.

    Args:
        statistic: lent in place of its own.
        sync: in place of its `sync_on_compute`.
        record: gets a passing statistic of each batch that is added.
    """

    def __init__(
        self, holder: Any, *, statistic: Any = None, sync: bool | None = None, record: list[Any] | None = None
    ) -> None:
        self.holder, self.statistic, self.sync, self.record = holder, statistic, sync, record


class _Thread(threading.local):
    def __init__(self) -> None:
        self.scopes: list[Scope] = []  # the innermost first


_here = _Thread()


def within(scopes: Sequence[Scope], job: Callable[[], T]) -> T:
    """Run `job` with these scopes in force for this thread."""
    outer = list(_here.scopes)
    for scope in scopes:
        scope.holder.scoped = True
    # Ctrl-C could cut a context manager's exit, or a `finally`, short. Here that would take a second one.
    try:
        _here.scopes[:] = [*scopes, *outer]
        result = job()
        _here.scopes[:] = outer
    except BaseException:
        _here.scopes[:] = outer
        raise
    return result


def scopes_of(holder: Any) -> list[Scope]:
    return [scope for scope in _here.scopes if _identical(scope.holder, holder)]


def records_of(statistic: Any) -> list[list[Any]]:
    """The records of all who overhear the statistic in this thread."""
    overhearing = [scope for scope in _here.scopes if _identical(scope.holder.statistic, statistic)]
    return [scope.record for scope in overhearing if scope.record is not None]


def _identical(first: Any, second: Any) -> bool:
    """torch.compile guards on an `id`, but in 2.11 not on `is`: code compiled for one metric would serve another."""
    return id(first) == id(second)
