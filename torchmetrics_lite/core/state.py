"""The tensors of one statistic, and how parts get into them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from torchmetrics_lite.core.fields import Fault, Field, Rows, Sum
from torchmetrics_lite.tensors.commit import Write
from torchmetrics_lite.tensors.devices import Constants, any_derivative, capturing, on_host, send, wide, widen
from torchmetrics_lite.tensors.parts import FAULTS, Cells, Findings, Parts, fault_table

T = TypeVar("T")

_CPU = torch.device("cpu")
_TALLY = "(updates)"  # counts those of compiled and captured code, where a Python number cannot change


class Layout:
    """A statistic's fields, sorted by how they are held."""

    def __init__(self, fields: dict[str, Field]) -> None:
        self.faults = {name: field for name, field in fields.items() if isinstance(field, Fault)}
        self.others = {name: field for name, field in fields.items() if name not in self.faults}
        self.names = list(fields)
        self.rows = [name for name, field in fields.items() if isinstance(field, Rows)]

    def describe(self, table: Tensor) -> list[str]:
        """The faults that a table of them has counted."""
        found = zip(self.faults.values(), *table.tolist(), strict=True)
        return [fault.describe(count, example) for fault, count, example in found if count]


class State:
    """A tensor or a list of chunks for each field, and under FAULTS one table for all the Fault fields.

    State that accumulates is changed only by committing its `writes`, in place. The passing state of one batch or of
    some tiles is built by `of` or `absorb` instead. It keeps derivatives, and makes no tensor that nobody reads.
    """

    seen = False
    damaged = False  # a write failed after another had been made
    captured = False  # a CUDA graph writes to these tensors, so they must not be replaced
    updates = 0
    tallied = False  # whether there are more on the tally
    findings: Findings | None = None  # of a single batch, until its table is needed
    _given: tuple[str, ...] = ()

    def __init__(self, layout: Layout, device: torch.device, constants: Constants) -> None:
        self.layout, self.device, self.constants = layout, device, constants
        self.on_cpu = device == _CPU
        self.tensors: dict[str, Any] = {}
        self.arrays: dict[str, np.ndarray] = {}  # of a single batch on the CPU, until their tensors are needed

    def blank(self, device: torch.device | None = None) -> "State":
        """Passing state with no data."""
        return State(self.layout, device or self.device, self.constants)

    def allocated(self) -> "State":
        """Make every tensor now, as state that accumulates needs."""
        _outside_inference(lambda: [self.held(name) for name in (*self.layout.others, FAULTS, _TALLY)])
        return self

    def held(self, name: str) -> Any:
        """The tensor or the list of chunks under a key."""
        if name not in self.tensors:
            if name in self.arrays:
                self.tensors[name] = self.layout.others[name].alone(torch.from_numpy(self.arrays[name]), self.device)
            elif name != FAULTS:
                self.tensors[name] = self.layout.others.get(name, Sum()).empty(self.device)
            elif self.findings is not None:
                self.tensors[name] = send(self.findings.table(list(self.layout.faults)), self.device)
            else:
                self.tensors[name] = Fault.empty_table(len(self.layout.faults), self.device)
        return self.tensors[name]

    def read(self, name: str) -> Tensor:
        """A field as one tensor."""
        if name in self.layout.faults:
            return self.held(FAULTS)[:, list(self.layout.faults).index(name)]
        held = self.held(name)
        if not isinstance(held, list):
            return held
        if not held:
            field: Any = self.layout.others[name]
            dtype = wide(self.device) if field.dtype == torch.float64 else field.dtype
            return torch.empty(0, *field.sized(0), dtype=dtype, device=self.device)
        if len(held) > 1:
            held[:] = [torch.cat(held)]
        return held[0]

    def as_parts(self) -> Parts:
        return {name: self.held(name) if name in self.layout.others else self.read(name) for name in self.layout.names}

    @property
    def may_have_faults(self) -> bool:
        return bool(self.layout.faults) and (self.findings is not None or FAULTS in self.tensors)

    def faultless(self) -> Tensor:
        """A scalar that says whether there are no faults."""
        return send(self.findings.none(), self.device) if self.findings else self.held(FAULTS)[0].sum() == 0

    def handed_out(self, result: Tensor) -> Tensor:
        """The result, or a clone if it lies in memory that someone else has.

        A snapshot shares only its stored rows with the real state. So each of its other tensors can be given away once.
        """
        for name in self.tensors:
            own = self.read(name) if name in self.layout.rows else self.tensors[name]
            if own.untyped_storage() is result.untyped_storage():
                taken, self._given = name in self.layout.rows or name in self._given, (*self._given, name)
                return result.clone() if taken else result
        return result

    def found_in(self, parts: Parts) -> Tensor | None:
        """The table of the faults among parts; None if they name none."""
        if (findings := parts.get(FAULTS)) is not None:
            return findings.table(list(self.layout.faults))
        named = {name: parts[name] for name in self.layout.faults if parts.get(name) is not None}
        if not named:
            return None
        counts, examples = ({name: part[row] for name, part in named.items()} for row in (0, 1))
        device = next(iter(named.values())).device
        return fault_table(list(self.layout.faults), counts, examples, self.constants, device)

    def readable_faults_in(self, parts: Parts) -> bool:
        """Whether parts name faults that can be read without a wait."""
        if FAULTS in parts:
            return parts[FAULTS].readable
        return any(on_host(part) for name, part in parts.items() if part is not None and name in self.layout.faults)

    def check(self, parts: Parts) -> None:
        """Raise if the parts do not fit, so that no write can fail."""
        for name, part in parts.items():
            if part is None or name == FAULTS or isinstance(part, Cells):
                continue
            field = self.layout.others.get(name) or self.layout.faults[name]
            held = self.tensors.get(name)
            if isinstance(field, Rows):
                known = held[0].shape[1:] if held else None
                shapes = [chunk.shape[1:] for chunk in (part if isinstance(part, list) else [part])]
            elif part.shape == field.shape or (field.open and not part.numel()):
                continue
            else:
                known, shapes = held.shape if held is not None and held.numel() else None, [part.shape]
            for shape in shapes:
                expected = field.sized(shape[-1] if shape else 1) if known is None else known
                if shape != expected:
                    raise ValueError(
                        f"the data so far has {expected[-1]} column(s), and this has {shape[-1]}. Call reset() first."
                        if field.open and len(shape) == len(expected)
                        else f"the part for {name!r} has shape {tuple(shape)}, but its field has {tuple(expected)}."
                    )

    def of(self, parts: Parts) -> "State":
        """The passing state of these parts alone. It may share their memory."""
        alone = self.blank(self._device_for(parts))
        for name, field, part in alone._arrived(parts):
            alone.tensors[name] = field.alone(part, alone.device)
        alone.seen, alone.findings = True, parts.get(FAULTS)
        if alone.findings is None and (found := self.found_in(parts)) is not None:
            alone.tensors[FAULTS] = send(found, alone.device)
        return alone

    def of_arrays(self, parts: dict[str, np.ndarray]) -> "State":
        """As `of`, for parts with no faults, as NumPy arrays of their fields' own types."""
        alone = State(self.layout, self.device, self.constants)
        alone.arrays, alone.seen = parts, True
        return alone

    def absorb(self, parts: Parts) -> None:
        """Merge parts into passing state."""
        self._move(self._device_for(parts))
        for name, field, part in self._arrived(parts):
            self.tensors[name] = field.merge(self._sized(name, part), part)
        if (found := self.found_in(parts)) is not None:
            for write in Fault.table_writes(self.held(FAULTS), send(found, self.device)):
                write()
        self.seen = True

    def writes(self, parts: Parts) -> list[Write]:
        """What adds checked parts. State on the CPU first moves to a part's accelerator; otherwise the part moves."""
        device = self._device_for(parts)
        if (not self.on_cpu or device != self.device) and capturing():
            self._start_capture(device)
        self._move(device)
        writes: list[Write] = []
        for name, field, part in self._arrived(parts):
            if any_derivative(part if isinstance(part, list) else [part]):
                part = _each(part, Tensor.detach)
            state = self.tensors[name]
            if isinstance(state, Tensor):
                state = self._fitted(name, self._sized(name, part), part, writes)
                if state.dtype == torch.float32 and isinstance(field, Sum):
                    writes += field.compensated_writes(state, self._lost(name, state), part)
                    continue
            writes += field.writes(state, part)
        if (found := self.found_in(parts)) is not None:
            writes += Fault.table_writes(self.tensors[FAULTS], send(found, self.device))
        if not self.seen:
            writes.append(partial(setattr, self, "seen", True))
        return writes

    def counting(self) -> list[Write]:
        """What counts one more update."""
        if is_compiling() or (self.captured and capturing()):
            return [partial(Tensor.add_, self.tensors[_TALLY], 1), partial(setattr, self, "tallied", True)]
        return [partial(setattr, self, "updates", self.updates + 1)]

    def all_updates(self) -> int:
        """The count of updates, with those of compiled and captured code."""
        return self.updates + (int(self.tensors[_TALLY]) if self.tallied else 0)

    def as_one(self, writes: list[Write]) -> list[Write]:
        """The writes, such that the state counts as damaged if some are made and others fail."""
        if len(writes) < 2 or self.damaged or is_compiling():
            return writes
        return [partial(setattr, self, "damaged", True), *writes, partial(setattr, self, "damaged", False)]

    def emptying(self) -> list[Write]:
        """What forgets all data and keeps the memory. A graph adds to it unobserved, so it stays `seen`."""
        writes = [partial(Tensor.copy_, self.tensors[FAULTS], self.blank().held(FAULTS))]
        for name, state in self.tensors.items():
            if name in self.layout.others:
                empty = self.layout.others[name].empty(self.device, state.shape[-1] if state.ndim else 0)
                writes.append(partial(Tensor.copy_, state, empty))
            elif name != FAULTS:
                writes.append(partial(Tensor.zero_, state))
        return [*writes, partial(setattr, self, "damaged", False), partial(setattr, self, "updates", 0)]

    def copy(self, device: torch.device | None = None) -> "State":
        """State with the same data, here or on another device, that shares only stored chunks with this."""
        other = self.blank(device)

        def copied(state: Any) -> Any:
            if other.device != self.device:
                moved = _each(state, lambda tensor: send(tensor.detach(), other.device))
                return widen(moved) if isinstance(moved, Tensor) and moved.is_floating_point() else moved
            return list(state) if isinstance(state, list) else state.detach().clone()

        if self.seen:
            self.allocated()
            other.tensors = _outside_inference(lambda: {name: copied(state) for name, state in self.tensors.items()})
        other.seen, other.damaged, other.updates, other.tallied = self.seen, self.damaged, self.updates, self.tallied
        return other.allocated()

    def _device_for(self, parts: Parts) -> torch.device:
        if self.on_cpu:
            for part in parts.values():
                sample = part[0] if isinstance(part, list) and part else part
                if isinstance(sample, (Tensor, Cells)) and sample.device != self.device:
                    return sample.device
        return self.device

    def _move(self, device: torch.device) -> None:
        if device != self.device:
            moved = self.copy(device) if self.tensors else self.blank(device)
            if is_compiling():
                self.tensors, self.device, self.on_cpu = moved.tensors, device, moved.on_cpu
            else:
                vars(self).update(vars(moved))

    def _arrived(self, parts: Parts) -> list[tuple[str, Field, Any]]:
        """The parts that add something, faults aside, each on our device."""
        arrived = []
        for name, part in parts.items():
            field = self.layout.others.get(name)
            if field is None or part is None:
                continue
            if isinstance(part, list):
                part = [send(chunk, self.device) for chunk in part]
            elif part.device != self.device:
                part = _each(part, lambda tensor: send(tensor, self.device))
            if isinstance(field, Rows) or not field.open or part.numel():
                arrived.append((name, field, part))
        return arrived

    def _sized(self, name: str, part: Any) -> Any:
        """A field's state or, if this is the part that decides its width, an empty one of that width."""
        field, state = self.layout.others[name], self.held(name)
        if field.open and isinstance(state, Tensor) and not state.numel():
            return _outside_inference(lambda: field.empty(self.device, part.shape[-1]))
        return state

    def _fitted(self, name: str, state: Tensor, part: Any, writes: list[Write]) -> Tensor:
        """A tensor with the state that the part can be written into. If that is a new one, `writes` put it in place."""
        if part.is_floating_point() and not state.is_floating_point():
            state = _outside_inference(partial(widen, state))
        elif not is_compiling() and state.is_inference():  # compiled code may have made it
            state = _outside_inference(state.clone)
        if state is not self.tensors[name]:
            if self.captured:
                raise RuntimeError(_NEEDS_WARM_UP)
            writes.append(partial(self.tensors.update, {name: state}))
        return state

    def _lost(self, name: str, state: Tensor) -> Tensor:
        """What rounding has taken from a float32 sum: see `Sum.compensated_writes`."""
        key = f"{name} (lost)"
        if key not in self.tensors:
            self.tensors[key] = _outside_inference(lambda: torch.zeros_like(state))
        return self.tensors[key]

    def _start_capture(self, device: torch.device) -> None:
        if self.layout.rows:
            raise RuntimeError(
                "A metric that stores its inputs cannot be updated in a CUDA graph, where its state could not grow. "
                "Update it outside the graph or, for a curve, pass `thresholds`."
            )
        if device != self.device:
            raise RuntimeError(_NEEDS_WARM_UP)
        self.captured = True


_NEEDS_WARM_UP = (
    "This batch would replace the metric's state, which a CUDA graph writes to in place. Before the capture, update it "
    "once with a batch like this one, weights included. For use without the graph, take a clone()."
)


def _each(part: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(part, Cells):
        return part.map(change)
    return [change(chunk) for chunk in part] if isinstance(part, list) else change(part)


def _outside_inference(make: Callable[[], T]) -> T:
    """Nothing outside inference mode could write to a tensor that was made in it."""
    if is_compiling() or not torch.is_inference_mode_enabled():
        return make()
    with torch.inference_mode(False):
        return make()
