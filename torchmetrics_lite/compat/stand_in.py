"""Running a subclass's own `update` and `compute` so that nothing reaches a tally until both have returned.

Such methods use their metrics as ever, so nothing can be passed to them as an argument. Each tally is replaced for the
time by a stand-in, which checks the batches and keeps them for the step.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite.compat.trees import Tree
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.batch import Batch, batch_of
from torchmetrics_lite.core.parts import device_for, merged
from torchmetrics_lite.core.state import State
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import CPU, Totals
from torchmetrics_lite.tensors.commit import Write, locked
from torchmetrics_lite.tensors.parts import Parts


class StandIn:
    """Takes the place of a `real` tally, whose lock is held for as long as this is open.

    Another thread that comes upon it waits for that lock, and then finds that it passes everything on to the real one.

    Attributes:
        base: the data before the batches: the real tally, unless the methods have reset or replaced it.
        batches: to be added to the base.
        own: the totals of each batch, if it is `valued`, as it is in a call.
        shows_own: whether it has only those to show, as it has to the `compute` of a call.
    """

    def __init__(self, real: Any, base: Any, valued: bool) -> None:
        self.real, self.base, self.valued, self.lock = real, base, valued, real.lock
        self.statistic, self.readers, self.correction = base.statistic, real.readers, base.correction
        self.batches: list[Batch] = []
        self.own: list[Totals] = []
        self.shows_own, self.open = False, True

    def close(self) -> None:
        self.base, self.batches, self.valued, self.shows_own, self.open = self.real, [], False, False, False

    def is_open(self) -> bool:
        if is_dynamo_compiling():
            return self.open
        with self.lock:
            return self.open

    def take(self, metric: Any, args: Sequence[Any], kwargs: dict[str, Any], valued: bool) -> Batch:
        return self.base.take(metric, args, kwargs, (self.is_open() and self.valued) or valued)

    def write(self, batch: Batch) -> Write:
        return partial(self.add, batch) if self.open else self.real.write(batch)

    def add(self, batch: Batch) -> None:
        if not self.is_open():
            return self.real.add(batch)
        if batch.copies is None:  # its parts may lie in the memory of the inputs, which the method may still write to
            device = device_for(batch.parts, self.state.device)
            batch = batch_of(merged(self.statistic, [batch.parts], device), batch.updates, batch.kind)
            batch.totals = self._of_this_call(batch.parts, device, True)
        self.batches.append(batch)
        if self.valued:
            self.own.append(batch.totals)

    def totals(self) -> Totals:
        if not (self.is_open() and self.shows_own):
            return (self._caught_up() if self.batches else self.base).totals()
        if len(self.own) == 1 and self.own[0].follows is not None:
            return self.own[0]
        device = next((totals.device for totals in self.own if totals.device != CPU), self.state.device)
        parts = merged(self.statistic, [totals.narrowed(self.statistic).parts for totals in self.own], device)
        return self._of_this_call(parts, device, bool(self.own))

    def copy(self, statistic: Statistic | None = None) -> Any:
        if not self.is_open():
            return self.real.copy(statistic)
        other = StandIn(self, self._caught_up().copy(statistic), self.valued)
        other.readers, other.own, other.shows_own = 0, list(self.own), self.shows_own
        return other

    def replace(self, other: Tally) -> None:
        if not self.is_open():
            return self.real.replace(other)
        self.own = [other.totals()] if other.seen else []
        self.base, self.statistic, self.correction, self.batches = other, other.statistic, other.correction, []

    @property
    def state(self) -> State:
        return self.base.state

    @property
    def seen(self) -> bool:
        return bool(self.own) if self.is_open() and self.shows_own else bool(self.batches) or self.base.seen

    @property
    def updates(self) -> int:
        count = self.base.updates - self.base.correction + self.correction
        for batch in self.batches:
            count += batch.updates
        return int(bool(self.own)) if self.shows_own else count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._caught_up() if name == "__deepcopy__" else self.base, name)

    def _of_this_call(self, parts: Parts, device: torch.device, seen: bool) -> Totals:
        return Totals(self.statistic, parts, device, seen, self.base.warned, self.base.ever)

    def _caught_up(self) -> Any:
        """A copy of the base with the batches added."""
        tally = self.base.copy()
        for batch in self.batches:
            tally.add(batch)
        tally.correction, tally.warned = self.correction, self.base.warned
        return tally


def shows_a_batch(metric: Any) -> bool:
    """Whether, for this thread, the metric's data is that of one call."""
    return type(tally := metric._tally) is StandIn and tally.is_open() and tally.shows_own


def showing(metric: Any, batch: Totals, job: Callable[[], Any]) -> Any:
    """Run `job` with nothing but that batch as the metric's data."""

    def shown() -> Any:
        stand_in = StandIn(metric._tally, metric._tally, True)
        stand_in.own, stand_in.shows_own = [batch], True
        return _swapped([(metric, stand_in)], job)

    return locked([metric._tally.lock], shown)


def with_stand_ins(tree: Tree, step: Step | None, update: Callable[[], Any], value: Any = None) -> Any:
    """Run `update`, and put what it has added to tallies into the step. With no step it starts from no data.

    If there is a function `value`, that is then run on those batches alone, and gives the result in place of `update`.
    """
    metrics, outcomes = tree.tallied, []

    def job() -> Any:
        result = update()
        for group in [metrics] if len(metrics) == 1 else sharing.by_tally(metrics):
            stand_in = group[0]._tally
            outcomes.append((group, stand_in.base, [*stand_in.batches], stand_in.correction))
            stand_in.shows_own = value is not None
        return result if value is None else value()

    def with_locks() -> Any:
        made, pairs = {}, []
        for metric in metrics:
            if id(real := metric._tally) not in made:
                base = real if step is not None else Tally(real.statistic, real.state.device)
                made[id(real)] = StandIn(real, base, value is not None or (type(real) is StandIn and real.valued))
            pairs.append((metric, made[id(real)]))
        result = _swapped(pairs, job)
        for outcome in outcomes if step is not None else ():
            _hand_over(step, *outcome)
        return result

    return locked(tree.locks(), with_locks)


def _swapped(pairs: list[tuple[Any, StandIn]], job: Callable[[], Any]) -> Any:
    """Run `job` with each metric on its stand-in. To leave one in place would take a second Ctrl-C."""
    try:
        for metric, stand_in in pairs:
            metric.__dict__["_tally"] = stand_in
        result = job()
        _put_back(pairs)
    except BaseException:
        _put_back(pairs)
        raise
    return result


def _put_back(pairs: list[tuple[Any, StandIn]]) -> None:
    for metric, stand_in in pairs:
        metric.__dict__["_tally"] = stand_in.real
        stand_in.close()


def _hand_over(step: Any, group: sharing.Group, base: Any, batches: list[Batch], correction: int) -> None:
    if (real := group[0]._tally) is not base:  # it has been reset, or has left others that it shared with
        step.undo += [partial(sharing.hold, [metric], metric._tally) for metric in group]
        if type(real) is StandIn and type(base) is not StandIn:  # of an outer method, which must see the batches too
            base = StandIn(real, base, real.valued)
            base.readers = 0
        sharing.hold(group, base)
    for batch in batches:
        step.include(base, batch)
    if correction != base.correction:
        step.writes.append(partial(setattr, base, "correction", correction))
