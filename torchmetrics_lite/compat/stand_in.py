"""Running a subclass's own `update` and `compute` so that nothing reaches a tally until both have returned.

Such methods use their metrics as ever, so nothing can be passed to them as an argument. Each tally is replaced for the
time by a stand-in, which checks the batches and keeps them for the step.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.batch import Batch, batch_of
from torchmetrics_lite.core.parts import merged
from torchmetrics_lite.core.state import State
from torchmetrics_lite.core.statistic import Statistic
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.tensors.commit import Write, locked


class StandIn:
    """Has the interface of a tally. While it is open, the lock of the `real` one is held by the thread that opened it.

    Another thread that comes upon it waits for that lock, finds it closed, and is passed on to the real tally.

    Attributes:
        base: the data before the batches: the real tally, unless the methods have reset or replaced it.
        batches: to be added to the base.
        own: the totals of each batch, if the call's value is wanted.
        shows_own: whether it has only those to show, as it has to the `compute` of a call.
    """

    def __init__(self, real: Any, base: Any, valued: bool) -> None:
        self.real, self.base, self.valued, self.lock = real, base, valued, real.lock
        self.statistic, self.readers, self.correction = base.statistic, real.readers, base.correction
        self.batches: list[Batch] = []
        self.own: list[Totals] = []
        self.pending, self.shows_own, self.open = 0, False, True

    def is_open(self) -> bool:
        if is_dynamo_compiling():
            return self.open
        with self.lock:
            return self.open

    def take(self, metric: Any, args: Sequence[Any], kwargs: dict[str, Any], valued: bool) -> Batch:
        if not self.is_open():
            return self.real.take(metric, args, kwargs, valued)
        return self.base.take(metric, args, kwargs, valued or self.valued)

    def add(self, batch: Batch) -> None:
        self._keep(batch) if self.is_open() else self.real.add(batch)

    def write(self, batch: Batch) -> Write:
        return partial(self._keep, batch) if self.open else self.real.write(batch)

    def _keep(self, batch: Batch) -> None:
        if batch.copies is None:
            batch = self._apart_from_inputs(batch)
        self.batches.append(batch)
        self.pending += batch.updates
        if self.valued:
            self.own.append(batch.totals)

    def _apart_from_inputs(self, batch: Batch) -> Batch:
        """Parts may lie in the memory of the inputs, which the method may still write to."""
        device = batch.totals.device if hasattr(batch, "totals") else self.state.device
        kept = batch_of(merged(self.statistic, [batch.parts], device), batch.updates, batch.kind)
        kept.totals = Totals(self.statistic, kept.parts, device, True, self.warned, partial(self.ever, None))
        return kept

    def as_one_batch(self, batches: list[Batch]) -> Batch:
        return self.base.as_one_batch(batches)

    def ever(self, *args: Any) -> Any:
        return self.base.ever(*args)

    def totals(self) -> Totals:
        if not self.is_open():
            return self.real.totals()
        if not self.shows_own:
            return (self._caught_up() if self.batches else self.base).totals()
        if len(self.own) == 1 and self.own[0].follows is not None:
            return self.own[0]
        device = next((totals.device for totals in self.own if totals.device.type != "cpu"), self.state.device)
        parts = merged(self.statistic, [totals.narrowed(self.statistic).parts for totals in self.own], device)
        return Totals(self.statistic, parts, device, bool(self.own), self.warned, partial(self.ever, None))

    def _caught_up(self) -> Any:
        """A copy of the base with the batches added."""
        tally = self.base.copy()
        for batch in self.batches:
            tally.add(batch)
        tally.correction, tally.warned = self.correction, self.warned
        return tally

    def copy(self, statistic: Statistic | None = None) -> Any:
        if not self.is_open():
            return self.real.copy(statistic)
        other = StandIn(self, self._caught_up().copy(statistic), self.valued)
        other.readers, other.own, other.shows_own = 0, list(self.own), self.shows_own
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return (self._caught_up() if self.is_open() else self.real).__deepcopy__(memo)

    def replace(self, other: Tally) -> None:
        if not self.is_open():
            return self.real.replace(other)
        self.own = [other.totals()] if other.seen else []
        self.base, self.statistic, self.correction, self.batches = other, other.statistic, other.correction, []
        self.pending = 0

    def move(self, device: torch.device) -> None:
        (self.base if self.is_open() else self.real).move(device)

    @property
    def state(self) -> State:
        return self.base.state

    @property
    def warned(self) -> set[str]:
        return self.base.warned

    @property
    def damaged(self) -> bool:
        return self.base.damaged

    @property
    def seen(self) -> bool:
        if not self.is_open():
            return self.real.seen
        return bool(self.own) if self.shows_own else bool(self.batches) or self.base.seen

    @property
    def updates(self) -> int:
        if not self.open:
            return self.real.updates
        if self.shows_own:
            return int(bool(self.own))
        return self.base.updates - self.base.correction + self.correction + self.pending


def shows_a_batch(metric: Any) -> bool:
    """Whether, for this thread, the metric's data is that of one call."""
    return type(tally := metric._tally) is StandIn and tally.shows_own and tally.is_open()


def showing(metric: Any, batch: Totals, job: Callable[[], Any]) -> Any:
    """Run `job` with nothing but that batch as the metric's data."""

    def shown() -> Any:
        stand_in = StandIn(metric._tally, metric._tally, True)
        stand_in.own, stand_in.shows_own = [batch], True
        return _swapped([(metric, stand_in)], job)

    return locked([metric._tally.lock], shown)


def with_stand_ins(
    metrics: Sequence[Any], step: Step | None, update: Callable[[], Any], value: Callable[[], Any] | None = None
) -> Any:
    """Run `update`, and put what it has added to the metrics into the step. With no step it starts from no data.

    If there is a `value`, that is then run on those batches alone, and gives the result in place of `update`.
    """
    outcomes = []

    def job() -> Any:
        result = update()
        for group in [metrics] if len(metrics) == 1 else sharing.by_tally(metrics):
            tally = group[0]._tally
            is_stand_in = type(tally) is StandIn
            outcomes.append(
                (group, tally.base if is_stand_in else tally, [*tally.batches] if is_stand_in else [], tally.correction)
            )
            if is_stand_in:
                tally.shows_own = value is not None
        return result if value is None else value()

    def with_locks() -> Any:
        made, pairs = {}, []
        for metric in metrics:
            real = metric._tally
            if id(real) not in made:
                base = real if step is not None else Tally(real.statistic, real.state.device)
                made[id(real)] = StandIn(real, base, value is not None or (type(real) is StandIn and real.valued))
            pairs.append((metric, made[id(real)]))
        result = _swapped(pairs, job)
        for outcome in outcomes if step is not None else ():
            _hand_over(step, *outcome)
        return result

    return locked([metric._tally.lock for metric in metrics], with_locks)


def _swapped(pairs: list[tuple[Any, StandIn]], job: Callable[[], Any]) -> Any:
    """Run `job` with each metric on its stand-in."""
    # Ctrl-C could cut a `finally` short. To leave a stand-in in place here would take a second one.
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
        metric.__dict__["_tally"], stand_in.open = stand_in.real, False


def _hand_over(step: Any, group: sharing.Group, base: Any, batches: list[Batch], correction: int) -> None:
    if group[0]._tally is not base or (
        len(group) > 1 and any(metric._tally is not base for metric in group)
    ):  # it has been reset, or has left others that it shared with
        step.undo += [partial(sharing.hold, [metric], metric._tally) for metric in group]
        receiver = group[0]._tally
        if isinstance(receiver, StandIn):  # of an outer method, whose value must go on seeing the batches
            receiver = receiver.copy()
            receiver.base, receiver.statistic, receiver.correction = base, base.statistic, base.correction
            base = receiver
        sharing.hold(group, base)
    for batch in batches:
        step.include(base, batch)
    if correction != base.correction:
        step.writes.append(partial(setattr, base, "correction", correction))
