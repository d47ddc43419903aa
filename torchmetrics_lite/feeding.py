"""The pure lane: a batch is first taken for every statistic, which changes nothing, and then added to all at once."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite import scopes
from torchmetrics_lite.backlog import Entry
from torchmetrics_lite.condensing import condensed, postpone, repeated
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.columns import Batch
from torchmetrics_lite.core.results import map_tensors
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.core.statistic import Parts, Statistic
from torchmetrics_lite.tensors.commit import Write, commit, locked
from torchmetrics_lite.tensors.devices import any_derivative
from torchmetrics_lite.tensors.inputs import as_tensor, is_masked

T = TypeVar("T")

SYNCED = "its state is that of all ranks, and a batch added to that would be lost. Call unsync() first."

Arguments = tuple[Sequence[Any], dict[str, Any]]  # of an `update`


class Intake(NamedTuple):
    """A batch that has been checked for a statistic."""

    statistic: Statistic
    parts: Parts | None  # None if it waits in the backlog
    entry: Entry | None  # if it can be condensed
    alone: Statistic | None = None  # of this batch alone, if anyone wants its value
    records: Sequence[list[Any]] = ()  # of those who overhear it


def update(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Add a batch to one holder's statistic, after making that its own."""
    statistic = holder.own
    if holder.scoped or holder.synced or statistic.holders != 1:
        add([take(holder, sharing.own([holder]), args, kwargs)])
    elif repeated(statistic, args, kwargs, True) is None:
        add([_take_new(holder, sharing.own([holder]), args, kwargs, False)])


def call(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any], value_of: Callable[[Any], T]) -> T:
    """Add a batch, unless its value raises, and return that."""
    statistic = holder.own
    if holder.scoped or holder.synced or statistic.holders != 1:
        intake = take(holder, sharing.own([holder]), args, kwargs, called=True)
    elif batch := repeated(statistic, args, kwargs):
        entry = Entry.of(batch)
        value = value_of(_alone(holder, statistic, batch, (args, kwargs)).following(statistic, entry))
        postpone(statistic, entry)
        return value
    else:
        intake = _take_new(holder, sharing.own([holder]), args, kwargs, True)
    value = value_of(intake.alone)
    add([intake])
    return value


def take(
    holder: Holder, statistic: Statistic, args: Sequence[Any], kwargs: dict[str, Any], called: bool = False
) -> Intake:
    """Condense or measure a batch. A `called` metric's own value is never taken through the backlog."""
    if holder.synced:
        raise RuntimeError(f"{holder.name}: {SYNCED}")
    records = scopes.records_of(statistic) if holder.scoped else ()
    called = called or bool(records)
    if batch := repeated(statistic, args, kwargs):
        entry = Entry.of(batch)
        alone = _alone(holder, statistic, batch, (args, kwargs)).following(statistic, entry) if called else None
        return Intake(statistic, None, entry, alone, records)
    return _take_new(holder, statistic, args, kwargs, called, records)


def _take_new(
    holder: Holder,
    statistic: Statistic,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    called: bool,
    records: Sequence[list[Any]] = (),
) -> Intake:
    """As `take`, for a batch that is not `repeated`."""
    arguments = _prepared(holder, args, kwargs, called and holder.differentiable)
    batch, entry = condensed(statistic, *arguments) or (None, None)
    waits = entry is not None and entry.kind == statistic.backlog.kind
    if waits and not called:
        return Intake(statistic, None, entry)
    if waits and batch is not None and isinstance(batch[0], Tensor):
        parts = statistic.measure_condensed(*batch)  # its faults are counted later, with the whole backlog's
    else:
        parts = _measured(holder, statistic, arguments)
    alone = statistic.of_batch(parts).following(statistic, entry) if called else None
    return Intake(statistic, None if waits else parts, entry, alone, records)


def add(intakes: Sequence[Intake], also: Sequence[Write] = ()) -> None:
    """Add all of the intakes, or none."""

    def together() -> None:
        writes = []
        for intake in intakes:
            writes += intake.statistic.writes(intake.parts, intake.entry)
        commit([*writes, *also])

    locked([intake.statistic.lock for intake in intakes], together)
    for intake in intakes:
        for record in intake.records:
            record.append(intake.alone)


def measure_alone(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any], for_later: bool = False) -> Statistic:
    """A statistic of these inputs alone. If it is `for_later`, bad samples may wait for `compute` as in an update."""
    blank = holder.statistic.passing(holder.detailed)
    arguments = _prepared(holder, args, kwargs, holder.differentiable)
    return blank.of_batch(_measured(holder, blank, arguments, alone=not for_later))


def keywords_of(function: Callable[..., Any]) -> list[str] | None:
    """The keywords that a function takes; None for any."""
    parameters = inspect.signature(function).parameters
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else list(parameters)


def _alone(holder: Holder, statistic: Statistic, batch: Batch, arguments: Arguments) -> Statistic:
    """The statistic of a repeated batch alone, which is known to be good."""
    args, kwargs = arguments
    graph = holder.differentiable and any_derivative([*args, *kwargs.values()] if kwargs else args)
    if not graph and (alone := statistic.of_repeated(batch)) is not None:
        return alone
    args, kwargs = _prepared(holder, args, kwargs, graph)
    return statistic.of_batch(statistic.measure(*args, **kwargs))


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


def _prepared(holder: Holder, args: Sequence[Any], kwargs: dict[str, Any], graph: bool) -> Arguments:
    """The arguments with arrays as tensors, and detached unless their `graph` is wanted."""
    if holder.on_cpu and holder.pinned():
        args, kwargs = map_tensors(Tensor.cpu, (args, kwargs))
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is not Tensor or value.requires_grad:
            break
    else:
        return args, kwargs
    if not is_compiling() and any(map(is_masked, (*args, *kwargs.values()))):
        try:
            args, kwargs = holder.statistic.unmasked(*args, **kwargs), {}
        except ValueError as error:
            raise ValueError(f"{holder.name}: {error}") from error.__cause__
    return [_argument(value, graph) for value in args], {name: _argument(v, graph) for name, v in kwargs.items()}


def _argument(value: Any, graph: bool) -> Any:
    if isinstance(value, Tensor):
        return value.detach() if value.requires_grad and not graph else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return as_tensor(value, "an array argument")
    return value
