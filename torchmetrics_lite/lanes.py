"""How a collection's members get a batch.

A *pure* member is a statistic and a formula. Such members share, are measured first, and are added to all at once. An
*opaque* one has an `update` of its own, which runs on its real state and is undone if any member raises.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torchmetrics_lite import feeding, opaque, sharing
from torchmetrics_lite.feeding import keywords_of
from torchmetrics_lite.sharing import Holder
from torchmetrics_lite.statistic import Statistic
from torchmetrics_lite.writes import Write

__all__ = ["Lanes", "Opaque"]

Keywords = list[str] | None  # None for any


class Pure(NamedTuple):
    statistic: Statistic
    group: sharing.Group
    keywords: Keywords


class Opaque(NamedTuple):
    member: Any  # a metric, or a collection
    keywords: Keywords


class Lanes:
    def __init__(self, pure: Sequence[Holder], others: list[Opaque], share: bool) -> None:
        holders = sharing.distinct(pure)
        if share:
            sharing.share(holders)
        groups = sharing.by_statistic(holders) if share else [[holder] for holder in holders]
        self.pure = [Pure(sharing.own(group), group, keywords_of(group[0].statistic.measure)) for group in groups]
        self.opaque = others
        taken = [lane.keywords for lane in self.pure] + [lane.keywords for lane in others]
        self._named = {name for keywords in taken for name in keywords or ()} - {"sample_weight"}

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

    def update(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        intakes = self.take(args, kwargs, False)
        if not self.opaque:
            feeding.add(intakes)
            return

        def both_lanes(for_good: "list[Write]") -> None:
            for member, keywords in self.opaque:
                member.update(*args, **self._given(keywords, kwargs))
            feeding.add(intakes, for_good)

        holders = [holder for member, _ in self.opaque for holder in member._holders(inner=True).values()]
        opaque.undone_on_error(holders, both_lanes)

    def _given(self, taken: Keywords, kwargs: dict[str, Any]) -> dict[str, Any]:
        """A keyword goes to the members that take it. Weights go to all, lest some value be silently unweighted."""
        if taken is None or not kwargs:
            return kwargs
        return {name: value for name, value in kwargs.items() if name in taken or name not in self._named}
