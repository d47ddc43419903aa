"""How the members of a collection or a wrapper get a batch, and give their values.

A *pure* member is a statistic and a formula. Such members share, are measured first, and are added to all at once. An
*opaque* one has an `update` of its own, which runs on its real state and is undone if any member raises.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from torchmetrics_lite import feeding, opaque
from torchmetrics_lite.compat import gather
from torchmetrics_lite.compat.attributes import is_theirs
from torchmetrics_lite.compat.base import syncs_as_usual
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.distributed.sync import synchronised
from torchmetrics_lite.feeding import Arguments, keywords_of
from torchmetrics_lite.metric import Metric
from torchmetrics_lite.tensors.commit import Write

Keywords = list[str] | None  # None for any


class Pure(NamedTuple):
    """A statistic, the holders that share it, and the keywords that its `measure` takes."""

    statistic: Statistic
    group: sharing.Group
    keywords: Keywords


class Opaque(NamedTuple):
    """A member that must be run, the keywords that its `update` takes, and whether it `calls_itself`."""

    member: Any  # a metric, or a collection
    keywords: Keywords
    calls_itself: bool


class Lanes:
    """A collection's members, sorted into the two lanes. If they may `share`, empty pure ones are joined here."""

    def __init__(self, pure: Sequence[Holder], others: list[Opaque], share: bool) -> None:
        holders = sharing.distinct(pure)
        if share:
            sharing.share(holders)
        groups = sharing.by_statistic(holders) if share else [[holder] for holder in holders]
        self.pure = [Pure(sharing.own(group), group, keywords_of(group[0].statistic.measure)) for group in groups]
        self.opaque = others
        taken = [lane.keywords for lane in self.pure] + [lane.keywords for lane in others]
        self._named = {name for keywords in taken for name in keywords or ()} - {"sample_weight"}
        self._some_take_any = any(lane.keywords is None and lane.calls_itself for lane in others)

    def is_current(self) -> bool:
        """Not so once a member has been used on its own, and has left its group."""
        for statistic, group, _ in self.pure:
            if statistic.holders != len(group):
                return False
            for holder in group:
                if holder.statistic is not statistic:
                    return False
        return True

    def take(self, args: Sequence[Any], kwargs: dict[str, Any], called: bool) -> list[feeding.Intake]:
        """The batch, checked for each statistic of the pure lane."""
        return [
            feeding.take(group[0], statistic, args, self._given(keywords, kwargs), called)
            for statistic, group, keywords in self.pure
        ]

    def update(self, args: Sequence[Any], kwargs: dict[str, Any], but_called: bool = False) -> None:
        """Add a batch to every member, or with `but_called` to all but those that `call` serves."""
        intakes = self.take(args, kwargs, False)
        if not self.opaque:
            feeding.add(intakes)
            return
        others = [lane for lane in self.opaque if not (but_called and lane.calls_itself)]

        def both_lanes(for_good: "list[Write]") -> None:
            for member, keywords, _ in others:
                member.update(*args, **self._given(keywords, kwargs))
            feeding.add(intakes, for_good)

        opaque.undone_on_error(opaque.tree_of([lane.member for lane in others]), both_lanes)

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[int, Any]:
        """Call each member that calls itself. Their values are under their ids."""
        return {id(o.member): o.member(*args, **self._given(o.keywords, kwargs)) for o in self.opaque if o.calls_itself}

    def _given(self, taken: Keywords, kwargs: dict[str, Any]) -> dict[str, Any]:
        """A keyword goes to the members that take it. Weights go to all, lest some value be silently unweighted."""
        if taken is None or not kwargs:
            return kwargs
        unclaimed = {"sample_weight"} if self._some_take_any else kwargs.keys() - self._named
        return {name: value for name, value in kwargs.items() if name in taken or name in unclaimed}


def calls_itself(metric: Any) -> bool:
    """Whether only its own `forward` can give a batch's value. That of the others is read from their statistics."""
    if is_theirs(metric) or type(metric).forward is not Metric.forward:
        return True
    return metric._is_opaque() and bool(opaque.tree_of([metric]).keepers)


def keywords_for(metric: Any) -> Keywords:
    """The keywords that a metric of either library takes in `update`; None for any."""
    if not is_theirs(metric):
        return metric._update_keywords() if opaque.is_metric(metric) else None
    return keywords_of(metric.update)


def is_pure(member: Any) -> bool:
    """Whether it is just a statistic and a formula."""
    return isinstance(member, Metric) and not member._is_opaque() and type(member).forward is Metric.forward


def feed_each(members: Sequence[Any], batches: Iterable[Arguments | None]) -> None:
    """Add to each metric or collection its own batch or, if one raises, add none."""

    def both_lanes(for_good: "list[Write]") -> None:
        intakes = []
        for member, batch in zip(members, batches, strict=True):
            if batch is not None and is_pure(member):
                intakes.append(feeding.take(member._holder, sharing.own([member._holder]), *batch))
            elif batch is not None:
                member.update(*batch[0], **batch[1])
        feeding.add(intakes, for_good)

    opaque.undone_on_error(opaque.tree_of([member for member in members if not is_pure(member)]), both_lanes)


def values_of(members: Mapping[str, Any], sync: bool | None) -> dict[str, Any]:
    """Each member's `compute`. All statistics share three collective calls, and all `add_state` states two."""
    plain = {name: member._holder for name, member in members.items() if _is_plain(member)}
    statistics = synchronised(plain, sync, lambda name: members[name]._describe(""))
    # Those with a `compute` of their own must meet their twins on other ranks.
    others = {name: members[name] for name in sorted(members) if name not in plain}

    def own_values() -> dict[str, Any]:
        usual = {id(member): member for member in others.values() if syncs_as_usual(member)}
        return gather.ahead([*usual.values()], lambda: {name: member.compute() for name, member in others.items()})

    found = opaque.with_sync(others.values(), sync, own_values) if others else {}
    return {
        name: member._final_value(statistics[name]) if name in plain else found[name]
        for name, member in members.items()
    }


def _is_plain(member: Any) -> bool:
    if not isinstance(member, Metric) or member._own_compute or member._own_sync:
        return False
    return member._holder.own is not None and member._holder.gather is None and member._holder.available is None
