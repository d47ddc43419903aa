"""Members that can only be run: subclasses with methods of their own, `add_state` metrics, and those of torchmetrics.

What such a member adds to tallies goes through stand-ins into the step. What it keeps in attributes changes at once,
and the step puts that back if it fails.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import attributes, gather, trees, undeclared
from torchmetrics_lite.compat.attributes import is_their_collection, is_theirs
from torchmetrics_lite.compat.overrides import SYNC_STEPS, with_sync
from torchmetrics_lite.compat.stand_in import showing, with_stand_ins
from torchmetrics_lite.compat.trees import Tree, tree_of
from torchmetrics_lite.core.accumulator import AllTotals, Keywords, Presented, Reader, keywords_of
from torchmetrics_lite.core.metric import nan_if_faulty, remembered
from torchmetrics_lite.core.routes import Route, route_of
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.totals import Totals
from torchmetrics_lite.distributed.groups import group_size

T = TypeVar("T")


def handler_of(member: Any) -> Any:
    """What gives a metric or a collection of either library its batches and its value, as the core asks for them."""
    if not hasattr(type(member), "_tallied"):
        return Foreign(member)
    return OwnMethods(member) if member._has_own_methods else member


def route_to(metric: Any) -> Route:
    """The route of a metric of either library."""
    return route_of(metric, lambda inner: handler_of(inner)._presented_metrics())


def source_of(metric: Any) -> Any:
    """The one metric that takes this one's batches. Where several do, it is the metric itself."""
    first, *others = route_to(metric).sources().values()
    return metric if others else first


class Foreign:
    """A metric or a collection of torchmetrics, which has only its public methods."""

    def __init__(self, member: Any) -> None:
        self.member = member

    def _take_into(self, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        method = self.member if step.valued else self.member.update
        return undoable(step, tree_of(self.member), partial(method, *args, **kwargs))

    def _value_from(self, totals: AllTotals, sync: bool | None) -> Any:
        return with_sync(self.member, sync, self.member.compute)

    def _tally_readers(self, sync: bool | None) -> list[Reader]:
        return []

    def _tallied(self, inner: bool = False) -> dict[str, Any]:
        return trees.tallied_in(self.member) if inner else {}

    def _update_keywords(self) -> Keywords:
        return None if is_their_collection(self.member) else keywords_of(self.member.update)

    def _can_share(self) -> bool:
        return False

    def _presented_metrics(self) -> Presented:
        return (), None


class OwnMethods(Foreign):
    """One of ours whose class has overridden a public method. The others still take the core's way."""

    def _take_into(self, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        member = self.member
        if (member._own_forward or tree_of(member).keepers) if step.valued else member._own_update:
            return super()._take_into(step, args, kwargs)
        return (member._call_into if step.valued else member._take_into)(step, args, kwargs)

    def _value_from(self, totals: AllTotals, sync: bool | None) -> Any:
        return super()._value_from(totals, sync) if self.member._own_compute else self.member._value_from(totals, sync)

    def _tally_readers(self, sync: bool | None) -> list[Reader]:
        return [] if self.member._own_compute else self.member._tally_readers(sync)

    def _tallied(self, inner: bool = False) -> dict[str, Any]:
        return self.member._tallied(inner)

    def _update_keywords(self) -> Keywords:
        return self.member._update_keywords()

    def _can_share(self) -> bool:
        return self.member._can_share()

    def _after_reset(self) -> None:
        self.member.reset() if self.member._own_reset else self.member._after_reset()


def undoable(step: Step, tree: Tree, update: Callable[[], Any], value: Callable[[], Any] | None = None) -> Any:
    """Run `update` as a part of the step. The result is its own, or the `value` of what it has added to tallies."""
    if tree.keepers and not is_compiling():  # there an error stops the trace, before any state has changed
        step.undo += [attributes.kept(metric) for metric in tree.keepers]
    return with_stand_ins(tree, step, update, value) if tree.tallied or value else update()


def call(metric: Any, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Give a batch to the metric's `update` as a part of the step, and return its `compute` of that batch alone."""
    tree, update = tree_of(metric), partial(metric.update, *args, **kwargs)
    if not tree.keepers:
        return remembered(metric, with_stand_ins(tree, step, update, partial(_computed, metric)))
    value = partial(with_sync, metric, metric.dist_sync_on_step, metric.compute)
    adds_up = _adds_up(metric)
    if adds_up and not tree.tallied and len(tree.keepers) == 1 and not undeclared.has_state(metric):
        return remembered(metric, _merged_in(metric, partial(_after_own_reset, metric, update), value, keep_graph=True))
    # Its other state takes the batch as in any update, and the value takes a second run.
    undoable(step, tree, partial(_merged_in, metric, update, lambda: None, False) if adds_up else update)
    return remembered(metric, alone(metric, tree, update, value))


def alone(root: Any, tree: Tree, update: Callable[[], None], value: Callable[[], T]) -> T:
    """The `value` of what `update` would add to empty state. The real state is as it was afterwards."""
    taken: attributes.States = {}

    def from_empty() -> None:
        if root._own_reset and tree.keepers:
            taken.update(undeclared.reset_apart(root))
        with_sync(root, False, update)

    try:
        job = partial(with_stand_ins, tree, None, from_empty, value)
        return trees.with_empty_attributes(tree.keepers, job, keep_graph=True)
    finally:
        if taken:
            vars(root).update(taken)


def gathering_ahead(members: Iterable[Any], sync: bool | None, job: Callable[[], T]) -> T:
    """Run a `job` that computes the members. The `add_state` states of them all are gathered first, in two calls."""
    if group_size() == 1:
        return job()
    return gather.ahead([*{id(member): member for member in members if _gathers(member, sync)}.values()], job)


def _gathers(metric: Any, sync: bool | None) -> bool:
    """Whether its next `compute` will gather its `add_state` states from other ranks, and in our own way."""
    if is_theirs(metric) or not (trees.is_metric(metric) and metric._own_compute and attributes.states_of(metric)):
        return False
    ours = all(is_ours(getattr(type(metric), name)) for name in SYNC_STEPS) and metric._gathers_states()
    return ours and metric._merges_ranks(sync) and group_size(metric.process_group) > 1


def computed_of(metric: Any, batch: Totals) -> Any:
    """The metric's own `compute` of a batch that has been taken."""
    return _spoilt(metric, batch, showing(metric, batch, metric.compute))


def _computed(metric: Any) -> Any:
    """The value of a metric whose stand-ins show a call's batch."""
    if metric._tally is None:
        return metric.compute()
    batch = metric._tally.totals()
    return _spoilt(metric, batch, metric.compute()) if metric._own_compute else metric._batch_value(batch)


def _spoilt(metric: Any, batch: Totals, value: Any) -> Any:
    """The value, or NaN if the batch has bad samples that cannot be raised yet."""
    doubtful = batch.findings is not None and metric._statistic.validate_args
    return attributes.mapped(partial(nan_if_faulty, batch), value) if doubtful else value


def _after_own_reset(metric: Any, update: Callable[[], None]) -> None:
    if metric._own_reset:
        metric.reset()
    update()


def _adds_up(metric: Any) -> bool:
    """Whether a batch's own `add_state` states are to be merged into the real ones."""
    if metric.full_state_update is not False or metric.dist_sync_on_step or not metric._keeps_attributes:
        return False
    states = attributes.states_of(metric)
    return all(metric._reductions[name] is not None or isinstance(metric._defaults[name], list) for name in states)


def _merged_in(metric: Any, update: Callable[[], None], value: Callable[[], T], keep_graph: bool) -> T:
    """Run `update` on empty `add_state` states, take their `value`, and merge them into the real ones."""
    real, count = attributes.states_of(metric), metric._update_count + 1
    lists = {name: state for name, state in real.items() if isinstance(state, list)}
    totals: attributes.States = {}
    tails: attributes.States = {}

    def job() -> T:
        update()
        batch = attributes.mapped(Tensor.detach, attributes.states_of(metric))  # before `compute` can change them
        tails.update({name: attributes.items_of(batch[name]) for name in lists})
        totals.update(attributes.merged(metric, {n: s for n, s in real.items() if n not in lists}, batch, 1 / count))
        return value()

    result = trees.with_empty_attributes([metric], job, keep_graph)
    for name, tail in (attributes.mapped(Tensor.cpu, tails) if metric.compute_on_cpu else tails).items():
        lists[name].extend(tail)
    vars(metric).update(totals, _update_count=count, _computed=None)
    return result
