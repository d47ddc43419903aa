"""`memory`: from a model to the bytes that it needs."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from profiler._count.operators import nbytes, storage_of
from profiler._profile import warn_of_skipped
from profiler._results.figures import with_children
from profiler._results.memory import PARTS, Footprint, Memory
from profiler._trace.allocations import Allocation, AllocationLog, Bytes, lifetime_token
from profiler._trace.attempts import Observer, Recording, record
from profiler._trace.model import Tree
from profiler._trace.optimizer import OptimizerLike, Trained, blank_like, check_optimizer, optimizer_bytes
from profiler._trace.recorder import Recorder
from profiler._trace.resizing import batch_of, resized
from profiler._trace.snapshot import Snapshot, isolated, reachable_tensors
from profiler._trace.undo import Undo, in_turn, without_full_collections
from profiler._trace.work import Loss, Run, Work, work_for


@in_turn
@without_full_collections
def memory(
    model: nn.Module | Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_size: Sequence[int] | Sequence[Sequence[int]] | None = None,
    train: bool = False,
    loss: Loss | None = None,
    optimizer: OptimizerLike = "adamw",
    autocast: torch.dtype | str | None = None,
    execute: bool | None = None,
) -> Memory:
    """Predict the bytes that a forward in eval mode, or a training step, needs, without allocating them.

    The prediction is for the kernels of the device where the model lies; the meta device stands for a GPU. The other
    arguments are as for `profile`.

    Args:
        optimizer: Of a training step: "sgd" (without momentum), "adam" or "adamw"; your own optimiser, which is left as
            it was; a function from parameters to one; its bytes for each parameter; or None.

    >>> model = nn.Sequential(nn.Linear(100, 200, bias=False), nn.ReLU(), nn.Linear(200, 10, bias=False))
    >>> need = memory(model, input_size=(8, 100), train=True, optimizer="adamw")
    >>> need.weights, need.gradients, need.optimizer, need.activations  # it keeps the input, and the ReLU's output
    (88000, 88000, 176000, 9600)
    """
    check_optimizer(optimizer)
    work = work_for(model, inputs, kwargs, input_size, train, loss, autocast)
    recording = _record(work, execute)
    work, held = recording.work, recording.observer
    warn_of_skipped(recording)
    state, scratch = optimizer_bytes(optimizer, held.trained, on_cpu=work.device.type == "cpu")
    peak, peak_at = held.peak(scratch)
    parts = (held.weights, held.gradients, state, held.activations, held.weights + state + peak)
    sums = {part: _by_module(held.kinds, entries) for part, entries in zip(PARTS, parts, strict=True)}
    modules = {name: (kind, Footprint(**{p: sums[p][name] for p in PARTS})) for name, kind in held.kinds.items()}
    rerun = functools.partial(_rerun, work, Snapshot(work.model).rewinder(), _total(held.weights + state), scratch)
    return Memory(
        **modules[""][1].to_dict(),
        name=held.kinds[""],
        setting=_setting(work, optimizer),
        peak_at=peak_at,
        _modules=modules,
        _rerun=rerun,
    )


def _record(work: Work, execute: bool | None) -> Recording:
    try:
        return record(work, execute=execute, observer=_MemoryObserver)
    except RuntimeError as error:
        if "support saved tensor hooks" not in str(error):  # as `torch.func.grad` and `jacrev` say
            raise
    return record(work, execute=execute, observer=functools.partial(_MemoryObserver, may_hook=False))


class _MemoryObserver(Observer):
    """What a run holds at each of its stages."""

    allocations: AllocationLog

    def __init__(self, may_hook: bool = True) -> None:
        self.allocations = AllocationLog()
        self._may_hook = may_hook  # without a hook on what is saved, all inputs are taken to be
        self.kinds: dict[str, str] = {}
        self.trained: list[Trained] = []
        self.weights: Bytes = []
        self.gradients: Bytes = []
        self.activations: Bytes = []
        self._inputs: dict[int, Allocation] = {}
        self._saved: set[Allocation] = set()
        self._backward_start: int | None = None
        self._at_end: set[Allocation] = set()
        self._loose: Bytes = []  # such as the loss's targets, or a cache that is a plain attribute

    def start(self, run: Run, tree: Tree, recorder: Recorder) -> contextlib.AbstractContextManager:
        self.kinds = {name: tree.kind(name) for name in tree.modules}
        for tensors in (tree.parameters, tree.buffers):
            self.weights += [(name, nbytes(tensor)) for name, own in tensors.items() for tensor in own]
        for tensor in reachable_tensors(run.example):
            if id(storage_of(tensor)) not in tree.owners:
                allocation = self._inputs.setdefault(id(lifetime_token(tensor)), Allocation(0, ""))
                allocation.size = max(allocation.size, nbytes(tensor))

        def note_saved(tensor: Tensor) -> Tensor:
            """Charge it to the first module that saves it."""
            allocation = self._inputs.get(id(lifetime_token(tensor))) or self.allocations.find(tensor)
            if allocation is not None and allocation not in self._saved:
                allocation.place = recorder.position.scope.name
                self._saved.add(allocation)
            return tensor.detach()

        if not self._may_hook:
            self._saved.update(self._inputs.values())
            return contextlib.nullcontext()
        if not torch.is_grad_enabled():
            return contextlib.nullcontext()
        if not _has_saved_tensors_hooks():
            run.undo.add(_pop_saved_tensors_hooks)
        elif run.device_type != "cpu":  # the caller's hooks, such as those of `save_on_cpu`, decide what stays there
            return contextlib.nullcontext()
        return torch.autograd.graph.saved_tensors_hooks(note_saved, lambda tensor: tensor)

    def before_backward(self, losses: list[Tensor]) -> None:
        """Now only the graph holds what the forward made. The caller holds the inputs too, so those must be saved."""
        kept = self.allocations.live() | self._saved.intersection(self._inputs.values())
        self.activations = _entries(kept - (set(map(self.allocations.find, losses)) - self._saved))
        self._backward_start = len(self.allocations.events)

    def finish(self, tree: Tree, recorder: Recorder) -> None:
        self._at_end, self._loose = self.allocations.live(), list(recorder.storages.loose_tensors)
        for name, parameters in tree.parameters.items() if self._backward_start is not None else ():
            for parameter in filter(lambda tensor: tensor.requires_grad, parameters):
                gradient = None if parameter.grad is None else blank_like(parameter.grad)
                self.trained.append(Trained(name, parameter, gradient))
                if parameter.grad is not None:
                    self.gradients.append((name, nbytes(parameter.grad)))
                    if (allocation := self.allocations.find(parameter.grad)) is not None:
                        allocation.place = name

    def peak(self, scratch: int) -> tuple[Bytes, str]:
        """What is live at the peak besides the weights and the optimiser's state, and when that is."""
        moment, live = self.allocations.at_peak()
        given = _entries(self._inputs.values()) + self._loose
        in_passes, in_step = _entries(live), _entries(self._at_end)
        if _total(in_step) + scratch > _total(in_passes):
            return [*given, *in_step, ("", scratch)], "the optimiser's step"
        is_forward = self._backward_start is None or moment <= self._backward_start
        return given + in_passes, "the forward pass" if is_forward else "the backward pass"


def _has_saved_tensors_hooks() -> bool:
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("it raises if there are some"):
            return False
    except RuntimeError:
        return True


def _pop_saved_tensors_hooks() -> None:
    while _has_saved_tensors_hooks():
        torch._C._autograd._pop_saved_tensors_default_hooks()


def _rerun(
    work: Work, rewind: Callable[[], None], fixed: int, scratch: int, dim: int
) -> tuple[int, Callable[[int], int]]:
    """The batch size, and the peak at any other. `rewind` gives the model its settings of the first count."""

    @in_turn
    @without_full_collections
    def peak_of(size: int) -> int:
        def count(snapshot: Snapshot, _undo: Undo) -> int:
            rewind()
            held = _record(resized(work, snapshot, dim, size), execute=False).observer
            return fixed + _total(held.peak(scratch)[0])

        try:
            return isolated(work.roots, count)
        except Exception as error:
            raise ValueError(f"a batch of {size} cannot be counted from shapes alone: {error}") from error

    return batch_of(work, dim), peak_of


def _entries(allocations: Iterable[Allocation | None]) -> Bytes:
    return [(allocation.place, allocation.size) for allocation in allocations if allocation is not None]


def _total(entries: Bytes) -> int:
    return sum(size for _, size in entries)


def _by_module(names: Iterable[str], entries: Bytes) -> dict[str, int]:
    own = Counter(dict.fromkeys(names, 0))
    for name, size in entries:
        own[name] += size
    return with_children(own)


def _setting(work: Work, optimizer: OptimizerLike) -> str:
    cast = "" if work.autocast is None else f" under {str(work.autocast).removeprefix('torch.')} autocast"
    if not work.train:
        return f"a forward{cast}"
    if optimizer is None:
        return f"a training step{cast} without an optimiser"
    if isinstance(optimizer, (int, float)):
        return f"a training step{cast} with {optimizer:g} bytes of optimiser state a parameter"
    name = type(optimizer).__name__ if isinstance(optimizer, torch.optim.Optimizer) else "your optimiser"
    return f"a training step{cast} with {optimizer if isinstance(optimizer, str) else name}"
