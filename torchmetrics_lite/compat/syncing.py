"""torchmetrics' ways to merge ranks: `sync` and `unsync`, `dist_sync_fn`, and `dist_sync_on_step`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from torchmetrics_lite.compat import attributes, gather, views
from torchmetrics_lite.compat.accumulator import WithAttributes
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.compat.overrides import chosen_sync
from torchmetrics_lite.compat.stand_in import shows_a_batch
from torchmetrics_lite.compat.utilities import TorchMetricsUserError, gather_all_tensors
from torchmetrics_lite.compat.views import PARCEL
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.accumulator import AllTotals, Reader, snapshots
from torchmetrics_lite.core.metric import Metric
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.distributed.groups import group_size, in_a_process_group
from torchmetrics_lite.distributed.merging import MetricOverRanks
from torchmetrics_lite.distributed.sync import Exchange


class Syncing(WithAttributes, MetricOverRanks):
    """A metric whose ranks may also be merged by a user's functions."""

    dist_sync_on_step = False
    dist_sync_fn: gather.Gather | None = None

    _available_fn: Callable[[], bool] | None = None
    _own_sync = False  # whether a subclass has overridden a step of `sync`
    _is_synced = False  # until `unsync`, the state is that of all ranks
    _cache: States | None = None  # this rank's state, from `sync` to `unsync`
    _should_unsync = True

    @property
    def distributed_available_fn(self) -> Callable[[], bool]:
        """Says whether there are ranks."""
        return self._available_fn or in_a_process_group

    @distributed_available_fn.setter
    def distributed_available_fn(self, function: Callable[[], bool] | None) -> None:
        self._available_fn = function

    @property
    def _to_sync(self) -> bool:
        return self.sync_on_compute if (chosen := chosen_sync()) is None else chosen

    @_to_sync.setter
    def _to_sync(self, sync: bool) -> None:
        self.sync_on_compute = sync

    def _merges_ranks(self, sync: bool | None) -> bool:
        return not self._is_synced and bool(self._to_sync if sync is None else sync)

    def _has_all_ranks(self) -> bool:
        return self._is_synced

    def _has_functions(self) -> bool:
        """Whether a user's functions take the place of our own collective calls."""
        return self.dist_sync_fn is not None or self._available_fn is not None

    def _value_of_all_data(self, *, sync: bool | None = None) -> Any:
        if self._tally is None:
            return super()._value_of_all_data(sync=sync)
        return self._final_value(self._all_totals(sync))

    def _tally_readers(self, sync: bool | None) -> list[Reader]:
        apart = self._own_sync or self._has_functions() or shows_a_batch(self)
        return [] if apart else super()._tally_readers(sync)

    def _value_from(self, totals: AllTotals, sync: bool | None) -> Any:
        return self._final_value(totals[id(self)] if id(self) in totals else self._all_totals(sync))

    def _all_totals(self, sync: bool | None) -> Totals:
        if shows_a_batch(self):
            # What holds this metric may have chosen for it, by its own `dist_sync_on_step`.
            batch, chosen = self._tally.totals(), chosen_sync()
            on_step = self.dist_sync_on_step if chosen is None else chosen
            return self._gathered(batch) if on_step and not self._is_synced else batch
        if self._own_sync and self._merges_ranks(sync):
            with self.sync_context(dist_sync_fn=self.dist_sync_fn, should_sync=True, should_unsync=True):
                return super()._all_totals(False)
        if not self._has_functions():
            return super()._all_totals(sync)
        local = super()._all_totals(False)
        return self._gathered(local) if self._merges_ranks(sync) else local

    def _final_value(self, totals: Totals) -> Any:
        """To a subclass's own `compute` in a call, ours gives the value of the batch: a copy, free to write to."""
        views.check_unwritten(self)
        if totals.follows is None:
            return super()._final_value(totals)
        return map_tensors(Tensor.clone, Metric._batch_value(self, totals))

    def _gathered(self, totals: Totals) -> Totals:
        """The totals of all ranks, by the way of `dist_sync_fn` and `distributed_available_fn`."""
        if not self.distributed_available_fn():
            return totals
        by = self.dist_sync_fn or gather_all_tensors
        return gather.totals_over_ranks(totals, self._statistic, by, self.process_group)

    def sync(
        self,
        dist_sync_fn: gather.Gather | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> None:
        """Replace the state by that of all ranks, until `unsync` or `reset`. Every rank must call it.

        `dist_sync_fn`, `process_group` and `distributed_available` take the place of the metric's own options. Without
        `should_sync` it does nothing.
        """
        if not should_sync:
            return
        if self._is_synced:
            raise TorchMetricsUserError(f"{type(self).__name__} has already been synced. Call unsync() first.")
        local = attributes.states_of(self)
        if not (distributed_available or self.distributed_available_fn)():
            vars(self)["_cache"] = {}
            return
        # An override of `_sync_dist` may reduce in place.
        vars(self).update({name: attributes.unshared(state) for name, state in local.items()})
        if self._tally is not None:
            local[PARCEL] = sharing.own([self])
            sharing.hold([self], self._tally.copy())
        vars(self).update(_cache=local, _computed=None)
        try:
            self._sync_dist(dist_sync_fn or self.dist_sync_fn or gather_all_tensors, process_group=process_group)
        except BaseException:
            Syncing.unsync(self)
            raise
        self._is_synced = True

    def unsync(self, should_unsync: bool = True) -> None:
        """Go back to this rank's own state, after `sync`. Without `should_unsync` it does nothing."""
        if not should_unsync:
            return
        if self._cache is None:
            raise TorchMetricsUserError(f"{type(self).__name__} has already been un-synced. Call sync() first.")
        local = dict(self._cache)
        if PARCEL in local:
            sharing.hold([self], local.pop(PARCEL))
        vars(self).update(local, _cache=None, _computed=None)
        self._is_synced = False

    @contextmanager
    def sync_context(
        self,
        dist_sync_fn: gather.Gather | None = None,
        process_group: Any = None,
        should_sync: bool = True,
        should_unsync: bool = True,
        distributed_available: Callable[[], bool] | None = None,
    ) -> Iterator[None]:
        """A context in which the state is that of all ranks. The arguments are those of `sync` and `unsync`."""
        self.sync(
            dist_sync_fn=dist_sync_fn,
            process_group=process_group,
            should_sync=should_sync,
            distributed_available=distributed_available,
        )
        try:
            yield
        finally:
            self.unsync(should_unsync=should_unsync and self._cache is not None)

    def _sync_dist(self, dist_sync_fn: gather.Gather = gather_all_tensors, process_group: Any = None) -> None:
        """Replace the state by that of all ranks, for good."""
        group = self.process_group if process_group is None else process_group
        if self._tally is not None:
            if dist_sync_fn is gather_all_tensors and group_size(group) > 1:
                readers = [Reader("", self, self._tally, True)]
                totals = Exchange(group, readers, snapshots(readers)).merged()[id(self)]
            else:
                totals = gather.totals_over_ranks(self._tally.totals(), self._statistic, dist_sync_fn, group)
            whole = Tally(self._statistic, totals.device)
            whole.merge(totals)
            whole.correction, whole.warned = self._tally.updates, set(totals.warned)
            sharing.give([self], whole)
        if attributes.states_of(self):
            vars(self).update(gather.states_over_ranks(self, dist_sync_fn, group), _computed=None)

    def _after_reset(self) -> None:
        super()._after_reset()
        if self._cache is not None or self._is_synced:
            self._cache, self._is_synced = None, False
