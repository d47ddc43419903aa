"""Carrying an operator out: on the tape if there is one and in earnest if not, and through autograd if it needs that.

A run keeps autograd's dispatch keys off, so that `linear`, `lstm` and attention arrive whole, and not as whatever the
device splits them into. A call that needs a gradient is then made again with the keys on, and only its parts are run.
"""

import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

from profiler._count.cost import Cost
from profiler._count.operators import Operator, OperatorMode, describe, key_set, tensors_in
from profiler._count.traffic import Usage, usage_of
from profiler._trace.deferred import Tape
from profiler._trace.shapes import signature_of
from profiler._trace.snapshot import Snapshot
from profiler._trace.sparse import run_on_meta

if TYPE_CHECKING:
    from profiler._trace.allocations import AllocationLog


AUTOGRAD_KEYS = key_set(
    DispatchKey.AutogradFunctionality,
    DispatchKey.AutogradOther,
    DispatchKey.AutogradNestedTensor,
    DispatchKey.ADInplaceOrView,
)


class Outcome(NamedTuple):
    output: Any
    operands: list[Tensor]
    usage: Usage


class Executor:
    """`seconds` adds up the time of real operators. `place` names the module to which their memory is charged."""

    def __init__(
        self, snapshot: Snapshot, tape: Tape | None, log: "AllocationLog | None", synchronize: Callable[[], None] | None
    ) -> None:
        self.tape, self.snapshot, self.allocations = tape, snapshot, log
        self.seconds, self.place = 0.0, ""
        self.is_in_backward = False
        self.has_autograd_above = False  # autograd has seen the calls that now arrive
        self.parts: list[tuple[Operator, Usage]] = []  # of the last call that was run by its parts
        self._synchronize = synchronize
        self._usages: dict[tuple, Usage] = {}

    def run(self, operator: Operator, args: tuple, kwargs: dict, by_parts: bool = False) -> Outcome:
        """Attention goes by its parts for memory, too: unfused, its scores may be the peak."""
        self.parts = []
        if torch.is_grad_enabled() and not self.has_autograd_above and operator.family != "detach":
            operands = tensors_in([args, list(kwargs.values())])
            # Autograd must know every view, since a later write to it may need a gradient.
            if operator.is_view or any(tensor.requires_grad for tensor in operands):
                return self._run_by_parts(operator, args, kwargs, operands)
        if by_parts or (self.allocations is not None and operator.family == "scaled_dot_product_attention"):
            return self._run_by_parts(operator, args, kwargs, tensors_in([args, list(kwargs.values())]))
        return self._run(operator, args, kwargs)

    def _run(self, operator: Operator, args: tuple, kwargs: dict) -> Outcome:
        if self.tape is not None:
            output, operands, usage = self.tape.run(operator, args, kwargs)
        else:
            self.snapshot.protect(operator.func, args, kwargs)
            operands = tensors_in([args, list(kwargs.values())])
            on_meta, start = any(tensor.is_meta for tensor in operands), time.perf_counter()
            output = run_on_meta(operator, args, kwargs) if on_meta else operator.func(*args, **kwargs)
            if self._synchronize is not None:
                self._synchronize()
            self.seconds += time.perf_counter() - start
            usage = usage_of(operator, args, kwargs, output)
            self.snapshot.note_results(output, operands)
        if self.allocations is not None:
            self.allocations.add(tensors_in(output), operands, self.place)
        return Outcome(output, operands, usage)

    def _run_part(self, func: Any, args: tuple, kwargs: dict) -> Any:
        operator = describe(func)
        output, _, usage = self._run(operator, args, kwargs)
        self.parts.append((operator, usage))
        return output

    def _run_by_parts(self, operator: Operator, args: tuple, kwargs: dict, operands: list[Tensor]) -> Outcome:
        fused, first = None, args[0] if args else None
        if operator.is_composite and isinstance(first, Tensor) and (first.is_meta or first.is_cuda):
            from profiler._trace.gpu_emulation import fused_kernel  # a count on the CPU need not wait for it

            fused = fused_kernel(operator, args, kwargs, self)
        with enabling(AUTOGRAD_KEYS), OperatorMode(self._run_part):
            output = operator.func(*args, **kwargs) if fused is None else fused()
        for part, usage in self.parts:
            if part is operator:
                return Outcome(output, operands, usage)
        if self.tape is None:
            return Outcome(output, operands, usage_of(operator, args, kwargs, output))
        if (key := (operator.func, signature_of(args, kwargs, []))) not in self._usages:
            self._usages[key] = usage_of(operator, args, kwargs, output)
        return Outcome(output, operands, self._usages[key])

    def cost_so_far(self, operator: Operator, args: tuple, kwargs: dict) -> Cost:
        """Of a call that was broken off, as checkpointing does once it has what it needs."""
        from profiler._trace.gpu_emulation import fused_cost

        costs = (usage.cost for _, usage in self.parts if usage.cost is not None)
        return fused_cost(operator, args, kwargs) or sum(costs, Cost())


def excluded_keys() -> DispatchKeySet:
    """Inside a dispatch mode: the keys that were off when the model made the call, as an autocast's is outside it."""
    # Not by `enable_reentrant_dispatch`: an interrupt can leave that generator suspended, and its late end aborts.
    with torch._C._RestorePythonTLSSnapshot():  # type: ignore[attr-defined]
        return torch._C._dispatch_tls_local_exclude_set()


def enabling(keys: DispatchKeySet) -> contextlib.AbstractContextManager:
    """A context in which these dispatch keys are on."""
    included, excluded = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    return torch._C._ForceDispatchKeyGuard(included, excluded - keys)
