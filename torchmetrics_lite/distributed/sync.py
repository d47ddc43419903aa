"""Merging the statistics of all ranks, in at most three collective calls.

1. A header of constant size is reduced. It shows every rank whether all are configured alike, before any call whose
   size depends on the configuration.
2. With state of fixed size only: a maximum, then a sum. Neither grows with the number of ranks.
   With stored rows: a sum, which also carries each rank's byte count, then one gather of all that is not a plain sum.

Which calls are made depends only on options and on what earlier calls returned, never on what one rank holds.
"""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.fields import Rows, Sum
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import DAMAGED, Statistic
from torchmetrics_lite.distributed.groups import group_size, message_device, rank_and_size
from torchmetrics_lite.distributed.wire import gather_padded, pack
from torchmetrics_lite.tensors.commit import locked
from torchmetrics_lite.tensors.devices import send

# Header slots for members whose width the data decides. A collection with more of them gathers those fields.
_WIDTH_SLOTS = 13


class Description(NamedTuple):
    """A metric, as the ranks compare it."""

    settings: Any  # what must be equal on all ranks, for JSON
    shown: Any  # whose repr goes into the message if it is not


class _Header(NamedTuple):
    """What a rank tells the others. Each number is reduced to its maximum, so a minimum travels negated."""

    digest: float
    negated_digest: float
    damaged: float
    apart: float  # it holds apart what could be shared
    crowded: float  # the widths do not fit their slots
    widths: list[float]
    negated_widths: list[float]

    def packed(self) -> Tensor:
        *single, widths, negated_widths = self
        return torch.tensor([*single, *widths, *negated_widths], dtype=torch.float64, device="cpu")

    @classmethod
    def unpacked(cls, packed: Tensor) -> "_Header":
        single, widths, negated_widths = packed.split([len(packed) - 2 * _WIDTH_SLOTS, _WIDTH_SLOTS, _WIDTH_SLOTS])
        return cls._make([*single.tolist(), widths.tolist(), negated_widths.tolist()])


def synchronised(
    holders: Mapping[str, Holder], sync: bool | None, describe: Callable[[str], Description]
) -> dict[str, Statistic]:
    """A snapshot of each holder's statistic, over the ranks of its process group. Local state is left alone."""
    held = {name: holder.statistic for name, holder in holders.items()}
    distinct = {id(statistic): statistic for statistic in held.values()}
    snapshots = locked(
        [statistic.lock for statistic in distinct.values()],
        lambda: {key: None if statistic.damaged else statistic.snapshot() for key, statistic in distinct.items()},
    )
    statistics: dict[str, Any] = {name: snapshots[id(statistic)] for name, statistic in held.items()}
    by_group: dict[Any, list[str]] = {}
    for name in sorted(holders):
        holder = holders[name]
        if holder.merges_ranks(sync) and group_size(holder.ranks.get()) > 1:
            by_group.setdefault(holder.ranks.get(), []).append(name)
    for process_group, names in by_group.items():
        local = {holders[name]: statistics[name] for name in names}
        merged = _Exchange(process_group, local).merge({name: describe(name) for name in names})
        statistics.update({name: merged[holders[name]] for name in names})
    for name, statistic in statistics.items():
        if statistic is None:
            raise RuntimeError(f"{holders[name].name}: {DAMAGED}")
    return statistics


class _Exchange:
    """One merge. `snapshots` has each holder's, or None if its state is damaged."""

    def __init__(self, process_group: Any, snapshots: dict[Holder, Statistic | None]) -> None:
        self.group, self.damaged = process_group, None in snapshots.values()
        self.rank, self.size = rank_and_size(process_group)
        self.snapshots = {holder: snapshot or holder.statistic.fresh() for holder, snapshot in snapshots.items()}
        self.device = message_device(process_group, [snapshot.device for snapshot in self.snapshots.values()])

    def merge(self, descriptions: dict[str, Description]) -> dict[Holder, Statistic]:
        groups = sharing.by_options(self.snapshots)
        apart, widths = self._agree(descriptions, groups)
        if apart:
            groups = [[holder] for holder in self.snapshots]
        local = [self.snapshots[group[0]].narrowed(sharing.wants_detail(group)) for group in groups]
        merged = [statistic.fresh() for statistic in local]
        has_rows = any(isinstance(field, Rows) for statistic in local for field in statistic.layout.values())
        if has_rows or widths is None:
            seen = self._sum_and_gather(local, merged)
        else:
            seen = self._reduce(local, merged, [max(widths.get(holder, 0) for holder in group) for group in groups])
        result = {}
        for group, statistic, any_seen in zip(groups, merged, seen, strict=True):
            statistic.seen, statistic.warned = any_seen, group[0].statistic.warned
            result.update(dict.fromkeys(group, statistic.snapshot()))
        return result

    def _agree(
        self, descriptions: dict[str, Description], groups: list[sharing.Group]
    ) -> tuple[bool, dict[Holder, int] | None]:
        """Whether some rank holds apart what could be shared, and the widths that the data has decided."""
        settings = [(name, description.settings) for name, description in descriptions.items()]
        text = json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else None)
        digest = int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big")
        held = {holder: widths for holder, ours in self.snapshots.items() if (widths := _widths(ours, holder.detailed))}
        fits = len(held) <= _WIDTH_SLOTS and all(len(widths) == 1 for widths in held.values())
        slots: list[float] = [max(widths) for widths in held.values()] if fits else []
        slots += [0] * (_WIDTH_SLOTS - len(slots))
        ours = _Header(
            digest=digest,
            negated_digest=-digest,
            damaged=self.damaged,
            apart=any(len({id(self.snapshots[holder]) for holder in group}) > 1 for group in groups),
            crowded=not fits,
            widths=slots,
            negated_widths=[-(width or math.inf) for width in slots],  # a rank with no data has no say in a width
        )
        agreed = _Header.unpacked(*self._all_reduce([ours.packed()], dist.ReduceOp.MAX))
        if agreed.digest != -agreed.negated_digest:
            mine = "; ".join(f"{name}{': ' * bool(name)}{one.shown!r}" for name, one in descriptions.items())
            raise ValueError(
                f"The ranks' metrics or options differ. Build the same on each. Rank {self.rank} has {mine}"
            )
        if agreed.damaged:
            raise RuntimeError(f"On {'this' if self.damaged else 'another'} rank {DAMAGED}")
        for holder, widest, negated in zip(held, agreed.widths, agreed.negated_widths, strict=False):
            if widest and widest != -negated:
                raise ValueError(f"{holder.name}: the ranks' data has from {-negated:g} to {widest:g} columns.")
        return bool(agreed.apart), None if agreed.crowded else dict(zip(held, map(int, agreed.widths), strict=False))

    def _reduce(self, local: list[Statistic], merged: list[Statistic], widths: list[int]) -> list[bool]:
        """Fill `merged` by a maximum and a sum. Returns whether any rank has data, for each statistic."""
        fields = [
            (total, name, field, self._here(ours[name]) if ours[name].numel() else field.empty(self.device, width))
            for ours, total, width in zip(local, merged, widths, strict=True)
            for name, field in ours.layout.items()
        ]
        maxima = self._all_reduce([field.to_maximise(state) for *_, field, state in fields], dist.ReduceOp.MAX)
        to_sum = [field.to_sum(state, peak) for (*_, field, state), peak in zip(fields, maxima, strict=True)]
        seen, *sums = self._all_reduce([torch.tensor([ours.seen for ours in local]), *to_sum], dist.ReduceOp.SUM)
        for (total, name, field, state), peak, summed in zip(fields, maxima, sums, strict=True):
            total.add({name: send(field.from_reduced(peak, summed).view(state.shape), total.device)})
        return seen.bool().tolist()

    def _sum_and_gather(self, local: list[Statistic], merged: list[Statistic]) -> list[bool]:
        """As `_reduce`, by a sum of the plain sums and a gather of all other fields."""
        plain, others = [], {}
        for index, ours in enumerate(local):
            for name, field in ours.layout.items():
                if isinstance(field, Sum) and not field.open:
                    plain.append((merged[index], name, field, self._here(ours[name])))
                elif len(ours[name]) if isinstance(field, Rows) else ours[name].numel():
                    others[f"{index}.{name}"] = ours[name]
        message = pack(others, self.device)
        sizes = torch.tensor([len(message) * (rank == self.rank) for rank in range(self.size)])
        to_sum = [field.to_sum(state, state) for *_, field, state in plain]
        seen, sizes, *sums = self._all_reduce(
            [torch.tensor([s.seen for s in local]), sizes, *to_sum], dist.ReduceOp.SUM
        )
        for (total, name, field, state), summed in zip(plain, sums, strict=True):
            total.add({name: send(field.from_reduced(summed, summed).view(state.shape), total.device)})

        for theirs in gather_padded(message, int(sizes.max()), self.group):
            for key, tensor in theirs.items():
                position, _, name = key.partition(".")
                total = merged[int(position)]
                tensor = send(tensor, total.device)
                part = {name: [tensor] if isinstance(total.layout[name], Rows) else tensor}
                total.check(part)
                total.add(part)
        return seen.bool().tolist()

    def _all_reduce(self, tensors: list[Tensor], op: Any) -> list[Tensor]:
        """Each tensor, flat and float64, reduced over the ranks in one call."""
        flat = torch.cat([self._here(tensor).double().flatten() for tensor in tensors])
        if len(flat):
            dist.all_reduce(flat, op, group=self.group)
        return list(flat.split([tensor.numel() for tensor in tensors]))

    def _here(self, tensor: Tensor) -> Tensor:
        """The tensor where the messages are. That device has float64, even if the state's has none."""
        tensor = send(tensor, self.device)
        return tensor.double() if tensor.is_floating_point() else tensor


def _widths(statistic: Statistic, detailed: int) -> set[int]:
    """The sizes of the dimensions that the data decides; 0 before any data."""
    names = [name for name, field in statistic.passing(detailed).layout.items() if field.open]
    statistic = statistic.narrowed(detailed) if names else statistic
    return {statistic[name].shape[-1] for name in names}
