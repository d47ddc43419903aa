"""Following the forward from module to module: hooks say where."""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as hooks

from profiler._count.cost import FREE, Cost, OwnFormulas
from profiler._count.operators import nbytes, tensors_in
from profiler._results.figures import lineage
from profiler._trace.example import shapes_of
from profiler._trace.model import Tree
from profiler._trace.operator_watch import checked
from profiler._trace.recorder import Recorder
from profiler._trace.records import IN_A_THREAD, Call, Normalisation, Phase, Scope, first_shape
from profiler._trace.snapshot import reachable_tensors
from profiler._trace.undo import Undo

FAILED_IN = "_profiler_failed_in"  # the attribute of an exception that names the innermost module that it left
_AFFINE = frozenset(
    f"aten.{name}{inplace}" for name in ("mul", "div", "add", "sub", "addcmul") for inplace in ("", "_")
)


class ModuleWatch:
    """Keeps the stack of scopes, and rewrites the calls of modules that are counted as a whole."""

    def __init__(
        self, tree: Tree, recorder: Recorder, formulas: OwnFormulas, protect: Callable[[nn.Module], None]
    ) -> None:
        self._protect = protect  # it is given each module that is not the model's, before that runs
        self._tree, self._recorder, self._position, self._formulas = tree, recorder, recorder.position, formulas
        self.input_shapes: dict[str, tuple[int, ...]] = {}  # of the first tensor in each module's last call
        self._thread = threading.get_ident()
        self._entered: set[int] = set()
        self._strangers: list[Scope] = []  # running modules that have weights but are not the model's
        self._turns: Counter[tuple[Scope, int]] = Counter()
        self._outer_error = sys.exc_info()[1]

    def watch(self, undo: Undo) -> None:
        """The hooks are global, so the model is not touched."""
        undo.add(self._unwatch)
        hooks.register_module_forward_pre_hook(self._enter)
        hooks.register_module_forward_hook(self._exit, with_kwargs=True, always_call=True)

    def _unwatch(self) -> None:
        for table in (hooks._global_forward_pre_hooks, hooks._global_forward_hooks):
            for key in [key for key, hook in table.items() if getattr(hook, "__self__", None) is self]:
                hooks._global_forward_hooks_always_called.pop(key, None)
                hooks._global_forward_hooks_with_kwargs.pop(key, None)
                del table[key]

    def _enter(self, module: nn.Module, args: tuple) -> None:
        recorder, position, names = self._recorder, self._position, self._tree.names.get(id(module))
        if threading.get_ident() != self._thread:
            if names:
                recorder.note_unseen(type(module).__name__ + IN_A_THREAD)
            return
        if not names:
            self._protect(module)
        if names or self._formula(module):
            self._entered.add(id(module))
            position.claim(caller := position.scope)
            name = self._choose(names, module, caller) if names else caller.name
            position.scopes.append(Scope(name, module, len(recorder.calls)))
        elif any(parameter is not None for parameter in module._parameters.values()):
            self._strangers.append(Scope(position.scope.name, module, len(recorder.calls)))

    def _choose(self, names: list[str], module: nn.Module, caller: Scope) -> str:
        """A shared module goes by the name nearest to its caller, and by equally near ones in turn."""
        if len(names) == 1:
            return names[0]
        nearness = [len(set(lineage(name)) & set(lineage(caller.name))) for name in names]
        nearest = [name for name, near in zip(names, nearness, strict=True) if near == max(nearness)]
        self._turns[caller, id(module)] += 1
        return nearest[(self._turns[caller, id(module)] - 1) % len(nearest)]

    def _formula(self, module: nn.Module) -> Callable[..., Cost] | None:
        if not self._formulas:
            return None
        return next((self._formulas[kind] for kind in type(module).__mro__ if kind in self._formulas), None)

    def _exit(self, module: nn.Module, args: tuple, kwargs: Any, output: Any = None) -> None:
        """After an error, torch passes None for `kwargs` and no output."""
        scopes, calls = self._position.scopes, self._recorder.calls
        if threading.get_ident() != self._thread:
            return
        if self._strangers and self._strangers[-1].module is module:
            for call in calls[self._strangers.pop().start :]:
                call.is_foreign |= call.scope is scopes[-1]
        if len(scopes) == 1 or scopes[-1].module is not module:
            return
        self._position.claim(scopes[-1])
        phase, scope = self._position.phase, scopes.pop()
        given = tensors_in(args) or tensors_in(list(kwargs.values()) if type(kwargs) is dict else ())
        if (input_shape := first_shape(given)) and id(module) in self._tree.names:
            self.input_shapes[scope.name] = input_shape
        if output is None and (error := sys.exc_info()[1]) is not None and error is not self._outer_error:
            shapes = ", ".join(map(shapes_of, args))
            place = f"{scope.name!r} ({type(module).__name__})" if scope.name else type(module).__name__
            vars(error).setdefault(FAILED_IN, f"in {place}" + (f" with input {shapes}" if shapes else ""))
        elif (formula := self._formula(module)) is not None:
            self._count_whole(scope, phase, formula, args, output)
            calls[-1].input_shape = input_shape
        elif len(calls) == scope.start:
            if self._tree.is_leaf(scope.name):  # a view, or dropout: it gets a row of zeros
                calls.append(row := Call(scope, phase, "", FREE))
                row.input_shape, row.output_shape = input_shape, first_shape(tensors_in(output))
        elif not isinstance(module, nn.modules.batchnorm._NormBase) and hasattr(module, "running_var"):
            self._merge_frozen_batch_norm(scope, args)

    def _count_whole(self, scope: Scope, phase: Phase, formula: Callable[..., Cost], args: tuple, output: Any) -> None:
        calls, kind = self._recorder.calls, type(scope.module).__name__
        inside, outputs = calls[scope.start :], reachable_tensors(output)
        cost = checked(formula(scope.module, args, output), kind)
        whole = Call(scope, phase, kind, cost)
        whole.output_shape, whole.is_module = first_shape(outputs), True
        whole.dtype = next((call.dtype for call in inside if call.dtype is not None), None)
        whole.weight_bytes = sum(call.weight_bytes for call in inside) or sum(map(nbytes, scope.module.parameters()))
        whole.input_bytes = sum(map(nbytes, reachable_tensors(args)))
        whole.output_bytes = sum(map(nbytes, outputs))
        whole.reads = [block for call in inside for block in call.reads + call.writes if not block.owners]
        whole.seconds = sum(call.seconds for call in inside)
        for tensor in outputs:
            self._recorder.storages.block(tensor).is_blank = False
        calls[scope.start :] = [whole]

    def _merge_frozen_batch_norm(self, scope: Scope, args: tuple) -> None:
        """Detectors spell BatchNorm as `x * scale + shift`, with both computed from running statistics."""
        recorder, mean = self._recorder, getattr(scope.module, "running_mean", None)
        if not isinstance(mean, Tensor) or not args or not isinstance(tensor := args[0], Tensor):
            return
        own = [call for call in recorder.calls[scope.start :] if call.scope is scope]
        chain = [call for call in own if not all(block.is_constant for block in call.reads)]
        source, statistics = recorder.storages.block(tensor), recorder.storages.block(mean)
        if (
            not chain
            or any(c.operator not in _AFFINE or sum(not m.is_constant for m in c.reads) > 1 for c in chain)
            or [call for call in chain if source in call.reads] != chain[:1]
            or not any(statistics in call.reads for call in own)
            or tensor.shape[1:2] != (mean.numel(),)
        ):
            return
        merged = chain[0]
        merged.operator, merged.cost = "aten.batch_norm", Cost(flops=2 * tensor.numel())
        merged.weight_bytes = sum(call.weight_bytes for call in own)
        merged.input_bytes = nbytes(tensor)
        merged.seconds = sum(call.seconds for call in own)
        merged.norm = Normalisation.of(tensor, source, statistics, [])
        merged.usage = None
        recorder.calls[scope.start :] = [
            c for c in recorder.calls[scope.start :] if c is merged or c.scope is not scope
        ]

    def place_by_weights(self) -> None:
        """Move each call that reads the weights of a module whose hooks never ran into that module.

        That finds the layers of scripted and exported models, of `child.forward(x)` and of `MultiheadAttention`. A
        backward call then follows the forward call that it came from.
        """
        for call in self._recorder.calls:
            if call.origin is not None:
                call.scope = call.origin.scope
                continue
            owners = [owner for block in call.reads for owner in block.owners]
            if not owners or any(owner is call.scope.module for owner in owners):
                continue
            inside = f"{call.scope.name}." if call.scope.name else ""
            for owner in owners:
                names = [name for name in self._tree.names[id(owner)] if name.startswith(inside)]
                if names and id(owner) not in self._entered:
                    call.scope = Scope(names[0], owner)
                    break
