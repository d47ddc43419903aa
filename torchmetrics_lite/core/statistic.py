"""A statistic is what a metric accumulates. Here its state is read, added to, copied and saved.

What a subclass writes is in `definition.py`, and its options are in `options.py`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling
from typing_extensions import Self

from torchmetrics_lite import scopes
from torchmetrics_lite.backlog import Backlog, Entry, Kind, joined
from torchmetrics_lite.core.columns import Batch
from torchmetrics_lite.core.state import Layout, State
from torchmetrics_lite.definition import Definition
from torchmetrics_lite.distributed.groups import group_size, rank_and_size, warn_if_displaced
from torchmetrics_lite.kernels.arrays import parts_from
from torchmetrics_lite.kernels.dispatch import has_twins
from torchmetrics_lite.options import covers
from torchmetrics_lite.saving.versions import FORMAT_VERSION, check_version
from torchmetrics_lite.tensors.commit import Write, commit, locked, new_lock
from torchmetrics_lite.tensors.devices import Constants, capturing, send
from torchmetrics_lite.tensors.parts import FAULTS, Parts
from torchmetrics_lite.tensors.tiles import TILE, lean_in_backward, tiles

T = TypeVar("T")

DAMAGED = "the state is damaged, since an error came while a batch was being added. Call reset(), or load saved state."

_NO_BACKLOG = Backlog()  # of every passing statistic


class Statistic(Definition):
    """Declare the options as annotated attributes, the state in `fields`, and what a batch adds in `measure`.

    Every statistic has the option `validate_args`: whether a Fault raises, or its samples are left out with a warning.

    >>> from torchmetrics_lite import Sum
    >>> class Closeness(Statistic):
    ...     tolerance: float
    ...     def fields(self):
    ...         return {"close": Sum(), "total": Sum()}
    ...     def measure(self, preds, target):
    ...         close = (preds - target).abs() <= self.tolerance
    ...         return {"close": close.sum(), "total": torch.ones_like(close).sum()}
    >>> closeness = Closeness(0.5)
    >>> closeness.add(closeness.measure(torch.tensor([1.0, 2.0]), torch.tensor([1.2, 3.0])))
    >>> closeness["close"], closeness["total"]
    (tensor(1), tensor(2))
    """

    validate_args: bool = dataclasses.field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self.layout = self.fields()
        self.holders = 0  # how many metrics read this object; one that writes to it alone first takes a copy
        self.warned: set[str] = set()
        self._constants = Constants()
        self._state = State(Layout(self.layout), torch.device("cpu"), self._constants).allocated()
        self.backlog, self.lock = Backlog(), new_lock()
        self._memo: dict[Any, Any] | None = None  # only a statistic that no longer changes has one
        # For the statistic of one call: that of the batches before, and this batch as it will wait in its backlog.
        self.follows: tuple[Statistic, Entry | None] | None = None

    # Reading

    @property
    def device(self) -> torch.device:
        """Where the state is."""
        return self._state.device

    @property
    def seen(self) -> bool:
        """Whether any data has been added since it was empty."""
        return self._state.seen

    @seen.setter
    def seen(self, seen: bool) -> None:
        self._state.seen = seen

    @property
    def updates(self) -> int:
        """How many batches have been added. Merged and loaded data do not count."""
        return locked([self.lock], lambda: self._state.all_updates() + len(self.backlog.batches))

    @updates.setter
    def updates(self, count: int) -> None:
        self._state.updates += count - self.updates

    @property
    def stores_rows(self) -> bool:
        """Whether it has a `Rows` field, and so grows with the data."""
        return bool(self._state.layout.rows)

    @property
    def on_cpu(self) -> bool:
        """Whether the state is on the CPU."""
        return self._state.on_cpu

    @property
    def captured(self) -> bool:
        """Whether a CUDA graph adds to it."""
        return self._state.captured

    @property
    def damaged(self) -> bool:
        """Whether an error came in the middle of a write. It can then only be cleared or replaced."""
        return locked([self.lock], lambda: self._state.damaged)

    @property
    def state(self) -> dict[str, Any]:
        """Each field's tensor, or list of chunks."""
        return self._reading(State.as_parts)

    def __getitem__(self, name: str) -> Tensor:
        """A field's state, not to be written to. Rows come as one table."""
        return self._state.read(name) if self._memo is not None else self._reading(lambda state: state.read(name))

    def measured(self, name: str) -> Tensor:
        """A field without what waits in the backlog, as a compiled or captured graph can read it."""
        return self._state.read(name)

    def has(self, name: str) -> bool:
        """False if a field is known to be empty, without a look at it."""
        return name in self._state.tensors or name in self._state.arrays

    def array(self, name: str) -> np.ndarray | None:
        """A field of a result of `of_repeated`, and else None. On so few numbers NumPy is several times quicker."""
        return self._state.arrays.get(name)

    def once(self, derive: Callable[..., T], *args: Any) -> T:
        """Call one of our own methods, once for all members of a collection that are being read together."""
        if self._memo is None:
            return derive(*args)
        key = (derive.__name__, *args)
        if key not in self._memo:
            self._memo[key] = derive(*args)
        return self._memo[key]

    def faults(self, parts: Parts | None = None) -> list[str]:
        """Descriptions of the bad input in the state, or in `parts` if those can be read without a wait."""
        if parts is None:
            table = self._reading(lambda state: state.held(FAULTS) if state.may_have_faults else None)
        else:
            table = self._state.found_in(parts) if self._state.readable_faults_in(parts) else None
        return [] if table is None else self._state.layout.describe(table)

    @property
    def may_have_faults(self) -> bool:
        """For a result of `of_batch`: False if it is known to have none."""
        return self._state.may_have_faults

    def faultless(self) -> Tensor:
        """For a result of `of_batch`: a scalar that says whether it has none, without a wait."""
        return self._state.faultless()

    def handed_out(self, result: Tensor) -> Tensor:
        """For a snapshot: the result, or a copy if the state or an earlier result would change with it."""
        return self._state.handed_out(result)

    def scalar_like(self, value: float, like: Tensor) -> Tensor:
        """A scalar with the type and the device of `like`, made only once."""
        return self._constants.get(value, like.dtype, like.device)

    def _reading(self, read: Callable[[State], T]) -> T:
        """Run `read` on the state under the lock, once the backlog has been measured."""

        def settled() -> T:
            if self._state.damaged:
                raise RuntimeError(DAMAGED)
            self._catch_up()
            return read(self._state)

        return locked([self.lock], settled)

    # Adding

    def in_tiles(
        self, measure: Callable[..., Parts], tensors: Sequence[Any], size: int = TILE, whole: int | None = None
    ) -> Parts:
        """`measure(*tensors)`, taken over `tiles` of them, so that its temporaries stay small at any size."""
        if is_compiling() or tensors[0].numel() <= size:
            return measure(*tensors)
        measure, total = lean_in_backward(measure, tensors), self._state.blank(tensors[0].device)
        for tile in tiles(tensors, size, whole):
            total.absorb(measure(*tile))
        return total.as_parts()

    def check(self, parts: Parts) -> None:
        """Raise if the parts do not fit, so that `add` cannot fail halfway."""
        self._state.check(parts)

    def add(self, parts: Parts) -> None:
        """Merge checked parts in. State on the CPU moves to a part's accelerator; otherwise the part moves."""
        locked([self.lock], lambda: commit(self.writes(parts, None, counted=False)))
        for record in scopes.records_of(self):
            record.append(self.of_batch(parts).following(self, None))

    def add_all(self, many: Sequence[Parts]) -> None:
        """Merge in the tensors of several states, which may each lack some fields."""
        for name, field in self.layout.items():
            tables = [parts[name] for parts in many if name in parts and parts[name].numel()]
            tables = [send(table, tables[-1].device) for table in tables]
            for table in field.fewer(tables) if len(tables) > 1 else tables:
                self.check({name: table})
                self.add({name: table})

    def writes(self, parts: Parts | None, entry: Entry | None, counted: bool = True) -> list[Write]:
        """Under the lock: what adds one batch, given as its parts, or condensed if the backlog expects its kind.

        Given as both, it is the first of a new kind.
        """
        backlog, state = self.backlog, self._state
        if parts is None:
            assert entry is not None
            if entry.kind == backlog.kind:
                if backlog.room <= 0:
                    self._catch_up()
                return backlog.appending(entry)
            parts = self._measure_joined([entry.columns], entry.kind)  # the kind has changed meanwhile
        backlog.recalled = None
        if entry is not None or state.layout.rows:  # the backlog is of one kind, and rows keep their order
            if is_compiling() and backlog.batches:
                return backlog.followed_by(state.of(parts).as_parts()) + (state.counting() if counted else [])
            self._catch_up()
        writes = state.as_one(state.writes(parts)) + (state.counting() if counted else [])
        return writes if entry is None else writes + backlog.expecting(entry)

    def _catch_up(self) -> None:
        """Measure and add all that waits in the backlog. The caller holds the lock."""
        backlog = self.backlog
        if not backlog.batches:
            return
        if is_compiling():
            torch.compiler.disable(self._catch_up)()
            return
        if not self._state.on_cpu and capturing():
            raise RuntimeError("A metric's state cannot be read while a CUDA graph is captured.")
        waiting = [self._measure_joined(backlog.batches, backlog.kind or []), *backlog.measured]
        writes = [write for parts in waiting for write in self._state.writes(parts)]
        writes.append(partial(setattr, self._state, "updates", self._state.updates + len(backlog.batches)))
        commit(self._state.as_one(writes + backlog.emptying()))

    def _measure_joined(self, batches: list[list[Any]], kind: Kind) -> Parts:
        columns = joined(batches, kind)
        if isinstance(columns[0], Tensor):
            return self.measure_condensed(*columns)
        tensors = [None if column is None else torch.from_numpy(column) for column in columns]
        arrays = self.measure_arrays(*columns) if has_twins(tensors[0]) else None  # type: ignore[arg-type]
        return self.measure_condensed(*tensors) if arrays is None else parts_from(arrays)

    def clear(self) -> None:
        """Forget all data."""
        state = self._state
        emptied = state.emptying() if state.captured else [partial(setattr, self, "_state", state.blank().allocated())]
        rest = [partial(setattr, self, "backlog", Backlog()), partial(setattr, self, "warned", set())]
        locked([self.lock], lambda: commit(emptied + rest))

    def to(self, device: torch.device) -> None:
        """Move the state to `device`, in place."""

        def move() -> None:
            self._catch_up()
            moved = self._state.copy(device)
            commit([partial(setattr, self, "_state", moved), partial(setattr, self, "backlog", Backlog())])

        locked([self.lock], move)

    # Others with the same options

    def fresh(self, detailed: int | None = None) -> Self:
        """An empty statistic with the same options, on the same device."""
        other = self.passing(detailed)
        return other._with(other._state.allocated(), Backlog())

    def passing(self, detailed: int | None = None) -> Self:
        """As `fresh`, but only to measure with: it has no memory to add to."""
        other = self.of_batch({})
        other.seen, other.warned, other.follows = False, set(), None
        if self.detail is not None and detailed not in (None, self.detailed):
            setattr(other, self.detail, type(self.detailed)(detailed or 0))
            other.layout = other.fields()
            other._state = State(Layout(other.layout), self.device, self._constants)
        return other

    def of_batch(self, parts: Parts) -> Self:
        """A statistic of these parts alone, for reading only. It keeps their derivatives."""
        return self._viewing(self._state.of(parts))

    def following(self, whole: "Statistic", entry: Entry | None) -> Self:
        """Mark this as the statistic of one call, which comes after the data of `whole`. Returns itself."""
        self.follows = whole, entry
        return self

    def of_repeated(self, batch: Batch) -> Self | None:
        """As `of_batch`, for a result of `condensing.repeated`; None if the batch must be measured in the usual way."""
        parts = self.measure_arrays(*batch) if self._state.on_cpu else None
        return None if parts is None else self._viewing(self._state.of_arrays(parts))

    def of_batches(self, batches: Sequence["Statistic"], detailed: int) -> "Statistic":
        """Any number of results of `of_batch`, as one."""
        if len(batches) == 1:
            return batches[0]
        total = self.passing(detailed)
        total.warned, total.follows = self.warned, (self, None)
        for batch in batches:
            total._state.absorb(batch.parts(detailed))
        return total

    def parts(self, detailed: int) -> Parts:
        """The state, as parts for the form with that detail."""
        return self.state if covers(detailed, self.detailed) else self.simplified(detailed)

    def copy(self, detailed: int | None = None) -> Self:
        """An independent statistic with the same data, and with only the detail `detailed` if that is given."""
        if self.detail is None or detailed in (None, self.detailed):
            return locked([self.lock], lambda: self._with(self._state.copy(), self.backlog.copy()))
        other = self.fresh(detailed)
        if self.seen:
            other.add(self.snapshot().simplified(other.detailed))
        other.warned, other.updates = set(self.warned), self.updates
        return other

    def snapshot(self) -> Self:
        """A copy to read a value from, which later updates do not touch. Taking it changes no sum by a digit."""

        def with_rows_joined(state: State) -> None:  # here and now, or they would be held twice while they are read
            for name in state.layout.rows:
                state.read(name)

        if self._memo is not None:
            return self
        if self._state.layout.rows:
            self._reading(with_rows_joined)
        other = self.copy()
        other._reading(with_rows_joined)
        other.warned, other._memo = self.warned, {}
        return other

    def narrowed(self, detailed: int) -> Self:
        """This statistic, or a copy without the detail that is not wanted. It is for reading only."""
        return self if self.detailed == detailed else self.copy(detailed)

    def _viewing(self, state: State) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, holders=0, _state=state, backlog=_NO_BACKLOG, _memo={})
        return other

    def _with(self, state: State, backlog: Backlog) -> Self:
        other = object.__new__(type(self))
        own = {"_state": state, "backlog": backlog, "lock": new_lock(), "_memo": None, "warned": set(self.warned)}
        vars(other).update(vars(self), holders=0, follows=None, **own)
        return other

    # Saving

    def restore(self, saved: dict[str, Any]) -> None:
        """Add each field's saved tensor or chunks, after checking that they are whole. It copies them."""
        self.check({name: saved[name] for name in self.layout})
        whole = self.of_batch({name: saved[name] for name in self.layout})
        tables = {name: whole[name] for name in self.layout}
        if whole.device.type != "meta":
            self.check_saved(tables)
        self.add({name: table for name, table in tables.items() if table.numel()})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = self.copy()
        other.holders, other.warned = self.holders, set()
        return other

    def __getstate__(self) -> dict[str, Any]:
        # A copy, since `multiprocessing` moves the tensors that it pickles into memory that it shares.
        kept = {"state": self.snapshot().state, "seen": self.seen, "holders": self.holders, "updates": self.updates}
        return {"format_version": FORMAT_VERSION, "options": self.options(), "rank_and_size": rank_and_size(), **kept}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_version(saved["format_version"])
        if saved["seen"] and group_size() > 1:
            warn_if_displaced(saved["rank_and_size"], rank_and_size())
        self.__init__(**saved["options"])  # type: ignore[misc]
        self.holders = saved["holders"]
        if saved["seen"]:
            self.restore(saved["state"])
            self.updates = saved.get("updates", 0)
        else:  # `map_location` may have moved the tensors
            self.to(self.of_batch(saved["state"]).device)
