"""Merging the totals of all ranks, in at most three collective calls.

1. A header of constant size is reduced. It shows every rank whether all are configured alike, before any call whose
   size depends on the configuration.
2. With state of fixed size only: a maximum, then a sum. Neither grows with the number of ranks.
   With stored rows: a sum, which also carries each rank's byte count, then one gather of all that is not a plain sum.

Which calls are made depends only on options and on what earlier calls returned, never on what one rank holds.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import Reader
from torchmetrics_lite.core.fields import Rows, Sum
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.core.statistic import detail_of
from torchmetrics_lite.core.tally import DAMAGED, Tally
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.distributed.groups import message_device, rank_and_size
from torchmetrics_lite.distributed.reductions import reduction
from torchmetrics_lite.distributed.wire import gather_padded, pack
from torchmetrics_lite.tensors.devices import send

# Header slots for members whose width the data decides. A collection with more of them gathers those fields.
_WIDTH_SLOTS = 13


class _Header(NamedTuple):
    """What a rank tells the others. Each number is reduced to its maximum, so a minimum travels negated."""

    digest: float
    negated_digest: float
    damaged: float
    borrowed: float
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


class Exchange:
    """One merge of the readers' totals. `snapshots` has each under its metric's id, or None if it is damaged."""

    def __init__(self, process_group: Any, readers: list[Reader], snapshots: Mapping[int, Totals | None]) -> None:
        self.group, self.readers = process_group, sorted(readers, key=lambda reader: reader.name)
        self.rank, self.size = rank_and_size(process_group)
        self.metrics = list({id(reader.metric): reader.metric for reader in self.readers}.values())
        self.damaged = any(snapshots[id(metric)] is None for metric in self.metrics)
        self.ours = {id(m): snapshots[id(m)] or Totals(m._statistic, {}, m._tally.state.device) for m in self.metrics}
        self.device = message_device(process_group, [totals.device for totals in self.ours.values()])

    def merged(self) -> dict[int, Totals]:
        """The totals of all ranks, under the metrics' ids. Local state is left alone."""
        groups = sharing.by_options(self.metrics)
        apart, widths = self._agree(groups)
        if apart:
            groups = [[metric] for metric in self.metrics]
        local = [self.ours[id(group[0])].narrowed(sharing.union_of(group)) for group in groups]
        merged = [Tally(ours.statistic, ours.device) for ours in local]
        if widths is None or any(total.state.rows for total in merged):
            seen = self._sum_and_gather(local, merged)
        else:
            seen = self._reduce(local, merged, [max(widths.get(id(m), 0) for m in group) for group in groups])
        result = {}
        for group, ours, total, any_seen in zip(groups, local, merged, seen, strict=True):
            total.state.seen, total.warned = any_seen, ours.warned
            result.update(dict.fromkeys(map(id, group), total.totals()))
        return result

    def _agree(self, groups: list[sharing.Group]) -> tuple[bool, dict[int, int] | None]:
        """Whether some rank holds apart what could be shared, and the widths that the data has decided."""
        settings = [(reader.name, _settings(reader.metric)) for reader in self.readers]
        text = json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else None)
        digest = int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big")
        held = [(metric, widths) for metric in self.metrics if (widths := _widths(self.ours[id(metric)], metric))]
        fits = len(held) <= _WIDTH_SLOTS and all(len(widths) == 1 for _, widths in held)
        slots: list[float] = [max(widths) for _, widths in held] if fits else []
        slots += [0] * (_WIDTH_SLOTS - len(slots))
        ours = _Header(
            digest=digest,
            negated_digest=-digest,
            damaged=self.damaged,
            borrowed=any(reader.tally.borrowed for reader in self.readers),
            apart=any(len({id(self.ours[id(metric)]) for metric in group}) > 1 for group in groups),
            crowded=not fits,
            widths=slots,
            negated_widths=[-(width or math.inf) for width in slots],  # a rank with no data has no say in a width
        )
        agreed = _Header.unpacked(*self._all_reduce([ours.packed()], dist.ReduceOp.MAX))
        if agreed.digest != -agreed.negated_digest:
            mine = "; ".join(f"{name}{': ' * bool(name)}{metric!r}" for name, metric, *_ in self.readers)
            raise ValueError(
                f"The ranks' metrics or options differ. Build the same on each. Rank {self.rank} has {mine}"
            )
        if agreed.damaged:
            raise RuntimeError(f"On {'this' if self.damaged else 'another'} rank {DAMAGED}")
        if agreed.borrowed:
            raise ValueError(
                "A rank has loaded the metric state of another, so samples could be lost or counted twice. Save with "
                "state_dict(sync=True) to resume anywhere; or call reset(), or compute(sync=False)."
            )
        for (metric, _), widest, negated in zip(held, agreed.widths, agreed.negated_widths, strict=False):
            if widest and widest != -negated:
                raise ValueError(
                    f"{type(metric).__name__}: the ranks' data has from {-negated:g} to {widest:g} columns."
                )
        decided = {id(metric): int(width) for (metric, _), width in zip(held, agreed.widths, strict=False)}
        return bool(agreed.apart), None if agreed.crowded else decided

    def _reduce(self, local: list[Totals], merged: list[Tally], widths: list[int]) -> list[bool]:
        """Fill `merged` by a maximum and a sum. Returns whether any rank has data, for each statistic."""
        fields = []
        for ours, total, width in zip(local, merged, widths, strict=True):
            for name, field in ours.statistic.layout.items():
                state = ours[name] if ours[name].numel() else field.empty(ours.device, width)
                fields.append((total, name, reduction(field, self._here(state))))
        maxima = self._all_reduce([next(steps) for *_, steps in fields], dist.ReduceOp.MAX)
        to_sum = [steps.send(peak) for (*_, steps), peak in zip(fields, maxima, strict=True)]
        seen, *sums = self._all_reduce([torch.tensor([ours.seen for ours in local]), *to_sum], dist.ReduceOp.SUM)
        for (total, name, steps), summed in zip(fields, sums, strict=True):
            _add(total, name, steps.send(summed))
        return seen.bool().tolist()

    def _sum_and_gather(self, local: list[Totals], merged: list[Tally]) -> list[bool]:
        """As `_reduce`, by a sum of the plain sums and a gather of all other fields."""
        plain, others = [], {}
        for index, ours in enumerate(local):
            for name, field in ours.statistic.layout.items():
                if isinstance(field, Sum) and not field.open:
                    plain.append((merged[index], name, reduction(field, self._here(ours[name]))))
                elif len(ours[name]) if isinstance(field, Rows) else ours[name].numel():
                    others[f"{index}.{name}"] = ours[name]
        message = pack(others, self.device)
        sizes = torch.tensor([len(message) * (rank == self.rank) for rank in range(self.size)])
        to_sum = [steps.send(next(steps)) for *_, steps in plain]  # a sum needs no maxima
        any_data = torch.tensor([ours.seen for ours in local])
        seen, sizes, *sums = self._all_reduce([any_data, sizes, *to_sum], dist.ReduceOp.SUM)
        for (total, name, steps), summed in zip(plain, sums, strict=True):
            _add(total, name, steps.send(summed))

        for theirs in gather_padded(message, int(sizes.max()), self.group):
            for key, tensor in theirs.items():
                position, _, name = key.partition(".")
                _add(merged[int(position)], name, tensor)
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


def _add(total: Tally, name: str, tensor: Tensor) -> None:
    tensor = send(tensor, device := total.state.device)
    total.merge(Totals(total.statistic, {name: [tensor] if name in total.state.rows else tensor}, device))


def _settings(metric: Metric) -> list[Any]:
    """What must be equal on all ranks."""
    metrics = [inner for inner in metric.modules() if isinstance(inner, Metric)]
    return [(type(m).__name__, m._shown_settings(), m._statistic and detail_of(m._statistic)) for m in metrics]


def _widths(totals: Totals, metric: Metric) -> set[int]:
    """The sizes of the dimensions that the data decides; 0 before any data."""
    names = [name for name, field in metric._statistic.layout.items() if field.open]
    totals = totals.narrowed(metric._statistic) if names else totals
    return {totals[name].shape[-1] for name in names}
