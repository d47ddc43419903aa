"""Holders, and which of them hold one statistic between them.

Sharing never shows in a value: only empty statistics are joined, and holders that write to a statistic which others
also hold first take a copy of their own.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from torchmetrics_lite import scopes
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.groups import GroupHandle, group_size
from torchmetrics_lite.options import covers


class Holder:
    """One metric's hold on a statistic: all that feeding, sharing, saving and synchronising know of a metric.

    Args:
        statistic: None for a metric that keeps its state in attributes, or in the metrics that it wraps.
        name: the metric's, for messages.
        detailed: the statistic's detail that it wants.
        alone: whether it sees other data than its neighbours, and so never shares.
        differentiable: whether a call's value carries a gradient.
        sync: whether `compute` merges the `ranks`.
    """

    scoped = False  # whether it has ever been in a scope; if not, none is looked for

    # What few metrics choose. A pickle keeps those that are set.
    CHOICES = ("result_dtype", "on_cpu", "on_step", "gather", "available", "synced", "can_do_without")
    result_dtype: torch.dtype | None = None
    on_cpu = False  # stored rows stay on the CPU
    on_step = False  # a call's value is that of all ranks' batches
    gather: Callable[..., Any] | None = None  # in place of our own collective calls
    available: Callable[[], bool] | None = None  # whether there are ranks to gather from
    synced = False  # until `unsync`, the state is that of all ranks
    can_do_without = False  # it keeps the detail only for a view, and so takes plain state too

    def __init__(
        self,
        statistic: Any,
        *,
        name: str,
        detailed: int,
        alone: bool,
        differentiable: bool,
        sync: bool,
        ranks: GroupHandle,
    ) -> None:
        self.own: Statistic = statistic  # whatever may have been lent to it
        self._sync, self.ranks = sync, ranks
        self.name, self.detailed, self.alone, self.differentiable = name, detailed, alone, differentiable

    @property
    def statistic(self) -> Statistic:
        loan = self.loan() if self.scoped else None
        return self.own if loan is None else loan.statistic

    @statistic.setter
    def statistic(self, statistic: Statistic) -> None:
        if (loan := self.loan()) is None:
            self.own = statistic
        else:
            loan.statistic = statistic

    @property
    def sync(self) -> bool:
        chosen = [scope.sync for scope in scopes.scopes_of(self) if scope.sync is not None] if self.scoped else []
        return chosen[0] if chosen else self._sync

    @sync.setter
    def sync(self, sync: bool) -> None:
        self._sync = sync

    def loan(self) -> scopes.Scope | None:
        """The scope in which this thread has lent it another statistic, if there is one."""
        loans = [scope for scope in scopes.scopes_of(self) if scope.statistic is not None] if self.scoped else []
        return loans[0] if loans else None

    def merges_ranks(self, sync: bool | None) -> bool:
        """Whether a `compute` with this argument does."""
        return not self.synced and bool(self.sync if sync is None or self.loan() else sync)

    def needs_detail(self) -> int:
        """The detail that state must have for it to be loaded or merged in."""
        return 0 if self.can_do_without else self.detailed

    def keeps_to_itself(self) -> bool:
        return self.alone or self.on_cpu or self.synced

    def pinned(self) -> bool:
        """Whether its state stays on the CPU, wherever the model and the batches are."""
        return self.on_cpu and self.own is not None and self.own.stores_rows

    def has_peers(self) -> bool:
        """Whether `compute` would wait for other ranks."""
        return self.sync and group_size(self.ranks.get()) > 1


Group = list[Holder]


def wants_detail(group: Group) -> int:
    """The union of the detail that the holders want."""
    wanted = 0
    for holder in group:
        wanted |= holder.detailed
    return wanted


def assign(group: Group, statistic: Statistic) -> None:
    """Make the group hold this statistic."""
    # In this order an interrupt can only leave a count too high, which costs no more than a copy.
    statistic.holders += len(group)
    for holder in group:
        before = holder.statistic
        holder.statistic = statistic
        before.holders -= 1


def replace(group: Group, statistic: Statistic) -> None:
    """Give the group other data. If a CUDA graph adds to its statistic, they go into that."""
    current = group[0].statistic
    for holder in group:
        holder.detailed &= statistic.detailed
    if (
        current.captured
        and len(by_statistic(group)) == 1
        and _is_owned(group)
        and current.detailed == statistic.detailed
    ):
        current.clear()
        current.add(statistic.state)
    else:
        assign(group, statistic)


def clear(group: Group) -> None:
    """Forget the group's data, and leave that of any other holder of its statistic."""
    if _is_owned(group):
        group[0].statistic.clear()
    else:
        assign(group, group[0].statistic.fresh(wants_detail(group)))


def own(group: Group) -> Statistic:
    """The group's statistic, after making it the group's own."""
    if not _is_owned(group):
        assign(group, group[0].statistic.copy(wants_detail(group)))
    return group[0].statistic


def _is_owned(group: Group) -> bool:
    """Whether no holder outside the group holds its statistic, and that has no detail kept for one."""
    statistic = group[0].statistic
    return statistic.holders == len(group) and covers(wants_detail(group), statistic.detailed)


def by_options(holders: Iterable[Holder]) -> list[Group]:
    """The groups that could share."""
    groups: list[Group] = []
    for holder in holders:
        open_to_it = [] if holder.keeps_to_itself() else [g for g in groups if not g[0].keeps_to_itself()]
        fits = (g for g in open_to_it if g[0].statistic.can_share(holder.statistic))
        group = next(fits, None)
        if group is None:
            groups.append([holder])
        else:
            group.append(holder)
    return groups


def by_statistic(holders: Iterable[Holder]) -> list[Group]:
    """The groups that do share. Each holder is in them once."""
    groups: dict[int, Group] = {}
    for holder in distinct(holders):
        groups.setdefault(id(holder.statistic), []).append(holder)
    return list(groups.values())


def distinct(holders: Iterable[Holder]) -> list[Holder]:
    """Each holder once: a metric may be a member under two names, or beside its wrapper."""
    return list({id(holder): holder for holder in holders}.values())


def share(holders: Iterable[Holder]) -> None:
    """Give one statistic to each group of empty holders that can share it."""
    for group in by_options(holder for holder in holders if not holder.statistic.seen):
        if len(by_statistic(group)) > 1:
            assign(group, group[0].statistic.fresh(wants_detail(group)))
