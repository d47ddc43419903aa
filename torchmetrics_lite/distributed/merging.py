"""What makes `compute` merge the ranks."""

from typing import Any

from torchmetrics_lite.core.accumulator import Accumulator, AllTotals, Reader, snapshots, undamaged
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.distributed.groups import GroupHandle, group_size
from torchmetrics_lite.distributed.sync import Exchange


class OverRanks(Accumulator):
    """Its readers get the totals of all ranks, in one exchange for each process group."""

    def _totals_for(self, readers: list[Reader]) -> AllTotals:
        totals = snapshots(readers)
        by_group: dict[Any, list[Reader]] = {}
        for reader in sorted(readers, key=lambda reader: reader.name):
            if reader.metric._merges_ranks(reader.sync) and group_size(reader.metric.process_group) > 1:
                by_group.setdefault(reader.metric.process_group, []).append(reader)
        for process_group, merging in by_group.items():
            totals.update(Exchange(process_group, merging, totals).merged())
        return undamaged(readers, totals)


class MetricOverRanks(OverRanks, Metric):
    """A metric that says whether it merges ranks, and which."""

    sync_on_compute = True
    _process_group = GroupHandle(None)

    @property
    def process_group(self) -> Any:
        """The ranks that `compute()` merges; None for all."""
        return self._process_group.get()

    @process_group.setter
    def process_group(self, group: Any) -> None:
        self._process_group = GroupHandle(group)

    def _merges_ranks(self, sync: bool | None) -> bool:
        """Whether a `compute` with this argument does."""
        return bool(self.sync_on_compute if sync is None else sync)

    def _has_all_ranks(self) -> bool:
        """Whether its own tally holds the data of all ranks."""
        return False

    def _has_peers(self) -> bool:
        """Whether `compute` would wait for other ranks."""
        return self._merges_ranks(None) and group_size(self.process_group) > 1

    def _raises_at_once(self) -> bool:
        # A rank that raised in `update` alone would leave the others waiting in `compute`.
        return super()._raises_at_once() and not self._has_peers()
