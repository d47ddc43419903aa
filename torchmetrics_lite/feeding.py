"""The pure lane: a batch is first taken for every statistic, which changes nothing, and then added to all at once."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torchmetrics_lite import scopes, sharing
from torchmetrics_lite.backlog import Batch
from torchmetrics_lite.inputs import as_tensor
from torchmetrics_lite.sharing import Holder
from torchmetrics_lite.statistic import Parts, Statistic
from torchmetrics_lite.writes import Write, commit, locked

__all__ = ["Intake", "add", "keywords_of", "measure_alone", "take", "update"]

Arguments = tuple[Sequence[Any], dict[str, Any]]


class Intake(NamedTuple):
    """A batch that has been checked for a statistic."""

    statistic: Statistic
    parts: Parts | None  # None if it waits in the backlog, and nobody needs its own value
    batch: Batch | None  # condensed, if it can be
    waits: bool  # whether it is added through the backlog
    records: Sequence[list[Statistic]] = ()  # of those who overhear it


def update(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """`add([take(...)])`, by a shorter way for a batch that can wait."""
    statistic = sharing.own([holder])
    if holder.scoped:
        add([take(holder, statistic, args, kwargs)])
        return
    args, kwargs = _prepared(args, kwargs, False)
    batch = statistic.condensed(args, kwargs)
    if batch is None or not statistic.postpone(batch):
        add([Intake(statistic, _measured(holder, statistic, (args, kwargs)), batch, False)])


def take(
    holder: Holder, statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any], called: bool = False
) -> Intake:
    """Condense or measure a batch. If the metric is `called`, there are parts for the batch's own value."""
    records = scopes.records_of(statistic) if holder.scoped else ()
    called = called or bool(records)
    graph = called and holder.differentiable
    arguments = _prepared(args, kwargs, graph)
    # On the CPU, parts that are at hand are added at once. On an accelerator, counting their faults would cost more.
    batch = None if called and statistic.on_cpu else statistic.condensed(*arguments)
    waits = batch is not None and statistic.expects(batch)
    if waits and not called:
        return Intake(statistic, None, batch, True)
    if batch is not None and waits and isinstance(batch[0], Tensor):
        parts = statistic.measure_condensed(*batch)
    else:
        parts = _measured(holder, statistic, arguments)
    if graph and batch is not None:
        batch = tuple([column.detach() if isinstance(column, Tensor) else column for column in batch])
    return Intake(statistic, parts, batch, waits, records)


def add(intakes: Sequence[Intake], also: Sequence[Write] = ()) -> None:
    """Add all of the intakes, or none."""

    def together() -> None:
        writes = []
        for statistic, parts, batch, waits, _ in intakes:
            writes += statistic.writes(None if waits else parts, batch)
        commit([*writes, *also])

    locked([intake.statistic.lock for intake in intakes], together)
    for statistic, parts, _, _, records in intakes:
        if records:
            statistic.tell(records, parts or {})


def measure_alone(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any]) -> Statistic:
    """A statistic of these inputs alone."""
    blank = holder.statistic.passing(holder.detailed)
    return blank.of_batch(_measured(holder, blank, _prepared(args, kwargs, holder.differentiable), alone=True))


def keywords_of(function: Callable[..., Any]) -> list[str] | None:
    """The keywords that a function takes; None for any."""
    parameters = inspect.signature(function).parameters
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else list(parameters)


def _measured(holder: Holder, statistic: Statistic, arguments: Arguments, alone: bool = False) -> Parts:
    try:
        parts = statistic.measure(*arguments[0], **arguments[1])
        statistic.check(parts)
    except ValueError as error:
        raise ValueError(f"{holder.name}: {error}") from error.__cause__
    except TypeError as error:
        if "measure()" not in str(error):
            raise
        taken = ", ".join(inspect.signature(statistic.measure).parameters)
        raise TypeError(f"{holder.name} takes ({taken}): {str(error).partition('measure() ')[2]}") from None
    faults = statistic.faults(parts)
    # A rank that raised here alone would leave the others waiting in `compute`.
    if faults and statistic.validate_args and (alone or not holder.has_peers()):
        raise ValueError(f"{holder.name}: {' '.join(faults)}")
    return parts


def _prepared(args: Sequence[Any], kwargs: dict[str, Any], graph: bool) -> Arguments:
    """The arguments with arrays as tensors, and detached unless their `graph` is wanted."""
    for value in args:
        if type(value) is not Tensor or value.requires_grad:
            args = [_argument(value, graph) for value in args]
            break
    return args, {name: _argument(value, graph) for name, value in kwargs.items()} if kwargs else kwargs


def _argument(value: Any, graph: bool) -> Any:
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad and not graph else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return as_tensor(value, "an array argument")
    return value
