"""The groups' data as bytes, which is the form in which it is saved, merged and sent to other ranks.

A record is its length in eight bytes, and then what `torch.save` makes of a list with a dict for each group: its
"group", its "size", and by each inner metric's path the "fields" of its tally and its `add_state` "states". Records
merge by being joined, and are added up by group when they are read.
"""

import copyreg
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchmetrics_lite.comparison.members import Members, Taken
from torchmetrics_lite.compat import attributes, trees, undeclared
from torchmetrics_lite.compat.accumulator import as_bytes, from_bytes
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Reader, snapshots, undamaged
from torchmetrics_lite.core.fields import Field, Rows
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.distributed.wire import bytes_of, tensor_of
from torchmetrics_lite.saving.state_dict import restored
from torchmetrics_lite.tensors.commit import Write, as_one, locked
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.wrappers.keys import check_count


class GroupRecords(Statistic):
    """Records of groups, end to end."""

    def fields(self) -> dict[str, Field]:
        return {"records": Rows(dtype=torch.uint8)}

    def measure(self, record: Tensor) -> Parts:
        return {"records": [record]}

    def check_saved(self, saved: Parts) -> None:
        for _ in _entries_in(saved["records"]):
            pass


class GroupTally(Tally):
    """A tally whose latest data is in `members`, and becomes a record only when its totals are read."""

    members: Members | None = None

    @classmethod
    def of(cls, tally: Tally) -> "GroupTally":
        """That very tally, as one of these."""
        tally.__class__ = cls
        return tally  # type: ignore[return-value]

    def live(self, template: Any) -> Members:
        """The members, after they have taken in any stored records. The caller holds the lock."""
        if self.members is None or self.state.seen:
            members = members_from(self.totals()["records"], template, self.lock)
            vars(self).update(members=members, state=Tally(self.statistic).state)
        return self.members  # type: ignore[return-value]

    @property
    def seen(self) -> bool:
        return self.state.seen or self._has_members()

    def totals(self) -> Totals:
        def read() -> Totals:
            stored = Tally.totals(Tally.copy(self))
            if not self._has_members():
                return Totals(self.statistic, stored.parts, CPU, stored.seen, self.warned)
            records = [record_of(self.members), *stored.parts["records"]]  # type: ignore[arg-type]
            return Totals(self.statistic, {"records": records}, CPU, True, self.warned)

        return locked([self.lock], read)

    def write(self, batch: Any) -> Write:
        if type(batch) is not Taken:
            return super().write(batch)
        return as_one([*batch.members.writes(batch), partial(setattr, self, "_added", self._added + 1)])

    def copy(self, statistic: Statistic | None = None) -> "GroupTally":
        def copied() -> GroupTally:
            other = GroupTally.of(Tally.copy(self, statistic))
            other.members = None if self.members is None else self.members.copy(other.lock)
            return other

        return locked([self.lock], copied)

    def replace(self, other: Tally) -> None:
        data = Tally.copy(other)
        members = getattr(other, "members", None)
        vars(data)["members"] = None if members is None else members.copy(self.lock)
        super().replace(data)

    def _has_members(self) -> bool:
        return self.members is not None and bool(self.members.sizes or self.members.waiting)


copyreg.pickle(GroupTally, copyreg.dispatch_table[Tally])  # it comes back as a plain one, with a record


def record_of(members: Members) -> Tensor:
    members.catch_up()
    entries = [
        {"group": group, "size": size, **_state_of(members.metrics[group])} for group, size in members.sizes.items()
    ]
    raw = as_bytes(attributes.mapped(lambda tensor: tensor.detach().cpu(), entries))
    return torch.cat([tensor_of(len(raw).to_bytes(8, "little")), raw])


def members_from(records: Tensor, template: Any, lock: Any) -> Members:
    """Members with the data of all the records."""
    by_group = defaultdict(list)
    for entry in _entries_in(records):
        by_group[entry["group"]].append(entry)
    check_count(len(by_group), "group")
    members = Members(template, lock)
    metrics = {group: _filled(members.fresh(), entries) for group, entries in by_group.items()}
    members.adopt(metrics, {group: sum(entry["size"] for entry in entries) for group, entries in by_group.items()})
    return members


def _state_of(root: Any) -> dict[str, Any]:
    for metric in trees.tree_of(root).keepers:
        if not attributes.is_theirs(metric) and undeclared.has_state(metric):
            raise ValueError(
                f"Grouped cannot save or merge what {type(metric).__name__} keeps in plain attributes. Declare all "
                "that its `reset` clears with `add_state`."
            )
    readers = [Reader(path, metric, metric._tally, False) for path, metric in trees.tallied_in(root).items()]
    totals, fields = undamaged(readers, snapshots(readers)), {}
    for path, metric, *_ in readers:
        if (own := totals[id(metric)].narrowed(metric._statistic)).seen:
            fields[path] = {name: own[name] for name in own.statistic.layout}
    return {"fields": fields, "states": trees.added_states(root)}


def _filled(root: Any, entries: list[dict[str, Any]]) -> Any:
    """An empty metric, given the state of the entries. Those of `add_state` are reduced as they are over ranks."""
    tallied, keepers = trees.tallied_in(root), trees.added_states(root)
    for entry in entries:
        theirs = {path: states.keys() for path, states in entry["states"].items()}
        if entry["fields"].keys() - tallied.keys() or theirs != {path: own.keys() for path, own in keepers.items()}:
            raise ValueError("Grouped: the other state is of another metric. It needs the same members and states.")
        for path, fields in entry["fields"].items():
            metric = tallied[path]
            sharing.own([metric]).merge(restored(metric._statistic, fields, metric.device).totals())
    for path, metric in trees.metrics_in(root).items():
        for name in keepers.get(path, ()):
            states = [attributes.beside(keepers[path][name], entry["states"][path][name], metric) for entry in entries]
            vars(metric)[name] = sum(states) if name == "_update_count" else _reduced(metric._reductions[name], states)
    return root


def _reduced(reduction: Any, states: list[Any]) -> Any:
    if len(states) == 1:
        return states[0]
    if any(isinstance(state, list) for state in states):
        return [item for state in states for item in attributes.items_of(state)]
    return attributes.combined(reduction, states)


def _entries_in(records: Tensor) -> Iterator[dict[str, Any]]:
    while len(records):
        end = 8 + int.from_bytes(bytes_of(records[:8]), "little")
        try:
            yield from from_bytes(records[8:end])
        except Exception as error:  # whatever the unpickler makes of bad bytes
            raise ValueError("the saved state is damaged, or holds objects other than tensors and numbers.") from error
        records = records[end:]
