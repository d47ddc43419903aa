"""A tally holds the data of one statistic."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

from torchmetrics_lite.core.batch import BACKLOG_BYTES, Batch, Kind, batch_of, batch_to_wait, joined, measured
from torchmetrics_lite.core.columns import detached, plain_arguments
from torchmetrics_lite.core.parts import as_named, check_fit, device_for, from_named, merged
from torchmetrics_lite.core.state import State
from torchmetrics_lite.core.statistic import Statistic, detail_of
from torchmetrics_lite.core.totals import CPU, Flag, Totals, known
from torchmetrics_lite.kernels.dispatch import loops, uses_loops, wants_gradient
from torchmetrics_lite.tensors.commit import Write, as_one, commit, locked, new_lock
from torchmetrics_lite.tensors.compiled import address_of, hand_over, outside_graphs
from torchmetrics_lite.tensors.devices import send
from torchmetrics_lite.tensors.parts import Parts
from torchmetrics_lite.tensors.streams import capturing

DAMAGED = "the state is damaged, since an error came while a batch was being added. Call reset(), or load saved state."

merge_parts = loops.merge_parts  # adds a twin's parts and counts the update in one call, or declines and does neither


class Tally:
    """State, and a backlog of small batches of one kind that have not been measured yet.

    A batch of another kind than the last is measured at once, and only then may its like wait. By then all that the
    kind decides is settled: the state's device, type and width, and whether such a batch is refused.

    Attributes:
        readers: how many metrics read it. One that writes to it while others read it first takes a copy.
        warned: the names of the warnings that have been given about this data.
        correction: added to the count of `updates`, so that a copy of the data or a subclass can set that count.
        borrowed: whether it was loaded with the share of another rank, which to merge the ranks could count twice.
    """

    def __init__(self, statistic: Statistic, device: torch.device = CPU, state: State | None = None) -> None:
        self.statistic, self.state = statistic, state or State(statistic, device)
        self.readers, self.lock = 0, new_lock()
        self.warned: set[str] = set()
        self.correction = self._added = 0
        self.borrowed = False
        self._kind: Kind = []
        self._waiting: list[Any] = []
        self._filled = 0
        self._behind: list[Parts] = []  # from compiled code: see `receive`
        self._address = address_of(self) if self.state.tensors and not is_dynamo_compiling() else None
        self._recalled: tuple[Any, Flag] | None = None  # see `ever`

    @classmethod
    def blank(cls, statistic: Statistic, device: torch.device = CPU) -> "Tally":
        """One with no tensors, for a function, which takes a batch and never adds it."""
        return cls(statistic, state=State(statistic, device, {}))

    def take(self, metric: Any, args: Sequence[Any], kwargs: dict[str, Any], valued: bool) -> Batch:
        """Make every check of a `metric`'s batch, and change nothing. A `valued` batch gets its own totals."""
        statistic, state = self.statistic, self.state
        if metric._before_batch is not None:
            args, kwargs = metric._before_batch(metric, (args, kwargs))
        try:
            for value in (*args, *kwargs.values()) if kwargs else args:
                if type(value) is not Tensor:
                    args, kwargs = plain_arguments(statistic, args, kwargs)
                    break
            grad = valued and metric.is_differentiable and wants_gradient((*args, *kwargs.values()) if kwargs else args)
            if state.on_cpu and not grad and (twin := statistic._twin) is not None and uses_loops():
                batch = Batch()
                batch.from_twin, batch.parts = True, twin(*args, **kwargs) if kwargs else twin(*args)
                if batch.parts is not NotImplemented:  # so it has no fault, and moves no state
                    if statistic._is_open and not self._would_merge(batch):
                        check_fit(statistic, batch.parts, state.tensors)
                    if valued or not state.tensors:
                        batch.totals = Totals(statistic, batch.parts, CPU, True, self.warned, self.ever, True)
                    return batch
            batch = self._by_definition(args, kwargs, valued, grad)
            if batch.copies is None:
                check_fit(statistic, batch.parts, {} if state.rows and is_compiling() else state.tensors)
        except (TypeError, ValueError) as error:
            raise metric._named_error(error) from error.__cause__
        if valued or batch.copies is None:
            device = state.device if batch.copies else device_for(batch.parts, state.device)
            batch.totals = Totals(
                statistic, batch.parts, device, True, self.warned, partial(self.ever, of=batch.copies)
            )
            if (findings := batch.totals.findings) is not None and findings.readable and metric._raises_at_once():
                metric._raise_faults(batch.totals)
        return batch

    def _by_definition(self, args: Sequence[Any], kwargs: dict[str, Any], valued: bool, grad: bool) -> Batch:
        statistic = self.statistic
        if not grad:
            args, kwargs = [*map(detached, args)], kwargs and {name: detached(value) for name, value in kwargs.items()}
        if statistic.prepare is None:
            return batch_of(statistic.measure(*args, **kwargs))
        columns = statistic.prepare(*args, **kwargs)
        batch = batch_to_wait(statistic, columns, self._kind)
        if batch.copies is None or valued:
            batch.parts = measured(statistic, columns)
        return batch

    def add(self, batch: Batch) -> None:
        """Add a batch in one step."""
        if not batch.from_twin and is_compiling():  # compiled code has neither threads nor interrupts
            self.write(batch)()
            return
        with self.lock:
            state, merges = self.state, self.statistic._merges
            quick = batch.from_twin and state.seen  # then the merge is made as `write` would, without its trial
            if not quick or merge_parts(state.tensors, state.addresses, merges, batch.parts, self) is NotImplemented:
                self.write(batch)()

    def write(self, batch: Batch) -> Write:
        """The write that adds a batch. The caller holds the lock until it has run."""
        if batch.from_twin and self._would_merge(batch):
            state = self.state
            return partial(merge_parts, state.tensors, state.addresses, self.statistic._merges, batch.parts, self)
        if not self.state.on_cpu:
            self._follow()
        if batch.kind is self._kind:  # as it was when the batch was taken, unless another thread has changed it
            if self._filled + batch.size > BACKLOG_BYTES:
                self._catch_up()
            self._filled += batch.size
            return partial(self._waiting.append, batch.copies)
        state, parts, self._recalled = self.state, self._parts_of(batch), None
        if is_dynamo_compiling() and self._address is not None and not (state.settled and state.takes_in_place(parts)):
            if state.settled:  # an assignment is made after the graph has run, and so after `receive`
                state.settled = False
            named = as_named(merged(self.statistic, [parts], device_for(parts, state.device)))
            return partial(hand_over, self._address, named, batch.updates)
        if batch.kind is not None or state.rows:  # the backlog is of one kind, and rows keep their order
            self._catch_up()
        writes = state.guarded(state.writes(parts))
        if is_compiling() or (state.captured and capturing()):
            writes += state.counting(batch.updates)
        else:
            writes.append(partial(setattr, self, "_added", self._added + batch.updates))
        return as_one(writes if batch.kind is None else [*writes, partial(setattr, self, "_kind", [*batch.kind])])

    def receive(self, named: list[tuple[str, Tensor]], updates: int) -> None:
        """Add the parts that compiled code hands over, as it does with rows and with whatever needs new state.

        A graph that was compiled for settled state may be writing to that right now. Its parts wait for the next step.
        """
        parts = from_named(self.statistic, named)
        with self.lock:
            check_fit(self.statistic, parts, self.state.tensors)
            self._follow()
            commit([partial(self._behind.append, parts), partial(setattr, self, "_added", self._added + updates)])
            if not self.state.settled:
                self._catch_up()
                if not self.state.rows:
                    self.state.settle()

    def as_one_batch(self, batches: list[Batch]) -> Batch:
        """Several batches that were taken before any was added. Each `write` must see the state that it changes."""
        many, device = [self._parts_of(batch) for batch in batches], self.state.device
        for parts in many:
            device = device_for(parts, device)
        return batch_of(merged(self.statistic, many, device), sum(batch.updates for batch in batches))

    def merge(self, totals: Totals) -> None:
        """Add data that was counted elsewhere, with at least this statistic's detail. It counts as no update."""
        if totals.seen:
            parts = totals.narrowed(self.statistic).parts
            check_fit(self.statistic, parts, self.state.tensors)
            self.add(batch_of(parts, 0))

    @outside_graphs
    def totals(self) -> Totals:
        """A snapshot of all the data.

        The backlog is measured in a copy, so that to read changes no sum by a digit. Rows have no such rounding.
        """

        def copied() -> Tally:
            if self.state.damaged:
                raise RuntimeError(DAMAGED)
            if self.state.rows:
                self._follow()
                self._catch_up()
                self.state.join_rows()
            return self.copy()

        other = locked([self.lock], copied)
        other._catch_up()
        return Totals(self.statistic, other.state.parts(), other.state.device, other.state.seen, self.warned)

    @property
    def seen(self) -> bool:
        """Whether it has any data."""
        return self.state.seen

    @property
    def damaged(self) -> bool:
        """Whether an error came in the middle of a write. The data can then only be replaced."""
        return self.state.damaged

    @property
    def updates(self) -> int:
        """How many batches have been added. Merged and loaded data do not count."""
        added, waiting, state = self._added, self._waiting, self.state
        if state.counts_graphs:
            locked([self.lock], self._follow)
        return added + len(waiting) + self.correction + (state.graph_updates() if state.counts_graphs else 0)

    def ever(self, name: str, own: Flag, of: list[Any] | None = None) -> Flag:
        """Whether a scalar Sum is above 0 in the data so far, or in a call's `own` batch. `of` has its copies.

        To measure the backlog at every call would undo what it saves. So each call leaves its answer here, and the next
        one takes that if nothing else has been added since.
        """
        if own is True and of is None:
            return True
        if own is False and of is None and not (self._waiting or self._behind):  # there is nothing to spare
            return known(self.state.tensors[name]) if self.state.seen else False
        state, recalled, last = self.state, self._recalled, self._waiting[-1:]
        if not state.on_cpu:
            locked([self.lock], self._follow)
        in_a_graph = is_compiling() or state.captured or (not state.on_cpu and capturing())
        if own is True or not state.seen:
            earlier: Flag = False
        elif not in_a_graph and recalled is not None and last and last[0] is recalled[0]:
            earlier = recalled[1]
        else:
            if not (in_a_graph or state.damaged):
                locked([self.lock], self._catch_up)
            earlier = known(state.tensors[name])
        if isinstance(own, Tensor) and isinstance(earlier, Tensor):
            answer: Flag = torch.logical_or(own, send(earlier, own.device))
        else:
            settled, other = (own, earlier) if isinstance(own, bool) else (earlier, own)
            answer = True if settled else other if isinstance(other, bool) else other.bool()
        if not in_a_graph:
            self._recalled = of, answer
        return answer

    @outside_graphs
    def copy(self, statistic: Statistic | None = None) -> "Tally":
        """An independent tally with the same data, perhaps for a `statistic` with less detail."""
        if statistic is not None and detail_of(statistic) != detail_of(self.statistic):
            other = Tally(statistic, self.state.device)
            other.merge(self.totals())
            other.correction, other.warned, other.borrowed = self.updates, set(self.warned), self.borrowed
            return other

        def copied() -> Tally:
            self._follow()
            other = Tally(statistic or self.statistic, state=self.state.copy())
            other._waiting, other._behind, other.warned = list(self._waiting), list(self._behind), set(self.warned)
            other._kind, other._filled, other._added = self._kind, self._filled, self._added
            other.correction, other.borrowed = self.correction, self.borrowed
            return other

        return locked([self.lock], copied)

    @outside_graphs
    def move(self, device: torch.device) -> None:
        """Move the state to `device`."""

        def moving() -> None:
            self._follow()
            self._catch_up()
            commit([partial(setattr, self, "state", self.state.copy(device)), partial(setattr, self, "_kind", [])])

        locked([self.lock], moving)

    @outside_graphs
    def replace(self, other: "Tally") -> None:
        """Hold the data of a new tally in place of ours. If a CUDA graph adds to our tensors, it goes into those."""

        def replacing() -> None:
            self._follow()
            other._follow()
            if other.state.device == self.state.device:
                other.state.spare = self.state.tensors if self.state.settled else self.state.spare
            if self.state.captured and detail_of(other.statistic) == detail_of(self.statistic):
                other._catch_up()
                commit(self.state.emptying())
                commit(self.state.writes(other.state.parts()) if other.seen else [])
                other.state, other._kind = self.state, []
            data = {name: value for name, value in vars(other).items() if name not in ("readers", "lock", "_address")}
            commit([partial(setattr, self, name, value) for name, value in data.items()])

        locked([self.lock], replacing)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tally":
        other = self.copy()
        other.warned = set()
        return other

    def _would_merge(self, batch: Batch) -> bool:
        """Whether `merge_parts` would add a twin's batch. Its sums then have the sizes of the state's."""
        state = self.state
        return state.seen and (
            merge_parts(state.tensors, state.addresses, self.statistic._merges, batch.parts, None) is None
        )

    def _parts_of(self, batch: Any) -> Parts:
        """A batch that was to wait has no parts yet."""
        return measured(self.statistic, joined([batch.copies], batch.kind)) if batch.parts is None else batch.parts

    def _follow(self) -> None:
        """Queue what comes next after all that other streams do with the data. The caller holds the lock."""
        if not is_compiling():
            self.state.order.follow(self._held)

    def _held(self) -> list[Tensor]:
        waiting = [column for copies in self._waiting for column in copies]
        behind = [tensor for parts in self._behind for _, tensor in as_named(parts)]
        others = [*waiting, *behind, self._recalled and self._recalled[1]]
        return [*self.state.held(), *(held for held in others if isinstance(held, Tensor) and not held.is_cpu)]

    def _catch_up(self) -> None:
        """Measure and add all that waits. The caller holds the lock."""
        if not (self._waiting or self._behind):
            return
        if not self.state.on_cpu and capturing():
            raise RuntimeError("A metric's state cannot be read while a CUDA graph is captured.")
        many = [measured(self.statistic, joined(self._waiting, self._kind))] if self._waiting else []
        many += self._behind
        parts = many[0] if len(many) == 1 else merged(self.statistic, many, device_for(many[-1], self.state.device))
        emptied = {"_added": self._added + len(self._waiting), "_waiting": [], "_behind": [], "_filled": 0}
        commit(self.state.guarded([*self.state.writes(parts), partial(vars(self).update, emptied)]))


def totals_of(statistic: Statistic, *args: Any) -> Totals:
    """The totals of these arguments of `update` alone. Faults are counted, and not raised."""
    args, _ = plain_arguments(statistic, [*map(detached, args)], {})  # type: ignore[assignment]
    parts = statistic.measure(*args) if statistic.prepare is None else measured(statistic, statistic.prepare(*args))
    return Totals(statistic, parts, device_for(parts, CPU))
