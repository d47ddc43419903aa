"""One watched forward: from shapes alone where that is possible, and in earnest where it is not."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from profiler._count.formulas import Cost
from profiler._trace.deferred import MissingValues, Tape
from profiler._trace.model import Example, Tree
from profiler._trace.module_watch import Places
from profiler._trace.operator_watch import Recorder
from profiler._trace.records import Call, decide_folding
from profiler._trace.shapes import CannotDefer
from profiler._trace.snapshot import evaluating, reachable_tensors


class Recording(NamedTuple):
    tree: Tree
    calls: list[Call]


def record(
    model: nn.Module,
    example: Example,
    formulas: Mapping[Any, Callable[..., Cost]] | None = None,
    execute: bool | None = None,
    synchronize: Callable[[], None] | None = None,
) -> Recording:
    """The operator calls of `model(*example)` in eval mode, each with its place, its cost and its data flow."""
    formulas = _by_key(formulas or {})
    if not execute:
        on_meta = any(
            tensor.is_meta for tensor in [next(model.parameters(), torch.empty(0)), *reachable_tensors(example)]
        )
        try:
            return _record(model, example, formulas, Tape(at_any_cost=on_meta), None)
        except MissingValues as refusal:
            raise ValueError(str(refusal)) from None
        except CannotDefer as refusal:
            if execute is False:
                raise RuntimeError(f"the model cannot be counted with execute=False: {refusal}") from None
        except Exception:
            # The fault may be the model's or the deferred tensors'. A real run tells which, with PyTorch's own error.
            if on_meta or execute is False:
                raise
    return _record(model, example, formulas, None, synchronize)


def _by_key(formulas: Mapping[Any, Callable[..., Cost]]) -> dict[Any, Callable[..., Cost]]:
    """The formulas by module class, or by the operator's name as `Report.uncounted` gives it."""
    keyed = {}
    for key, formula in formulas.items():
        key = getattr(key, "_opoverload", key)  # from torch.library.custom_op
        if isinstance(key, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
            key = str(getattr(key, "overloadpacket", key))
        elif isinstance(key, str):
            namespace, name, *_ = *key.replace("::", ".").split("."), ""  # an overload's name is dropped
            if not name or (namespace == "aten" and not hasattr(torch.ops.aten, name)):
                raise ValueError(f"formulas has the key {key!r}, which is not an operator's name such as 'aten.linear'")
            key = f"{namespace}.{name}"
        elif not (isinstance(key, type) and issubclass(key, nn.Module)):
            raise TypeError(f"a key of formulas must be a module class, an operator or its name, not {key!r}")
        if not callable(formula):
            raise TypeError(f"the formula for {key} must be a function that returns a profiler.Cost, not {formula!r}")
        keyed[key] = formula
    return keyed


def _record(
    model: nn.Module,
    example: Example,
    formulas: Mapping[Any, Callable[..., Cost]],
    tape: Tape | None,
    synchronize: Callable[[], None] | None,
) -> Recording:
    tree = Tree(model)
    if tape is not None and tree.has_frozen_code:
        raise CannotDefer("frozen TorchScript may hand its tensors straight to oneDNN, which would crash without data")
    with evaluating(model, example) as snapshot:
        recorder = Recorder(tree, snapshot, tape, formulas, synchronize)
        places = Places(tree, recorder, formulas)
        recorder.mark_inputs(reachable_tensors(example))
        try:
            with _whole_operators(), places.watching(), recorder.functions, recorder.operators:
                output = model(*example.args, **example.kwargs)
        except Exception as error:
            where = f"{places.failure[1]}, " if places.failure and places.failure[0] is error else ""
            _explain(recorder.refusal or error, f"{where}while profiling {tree.kind('')}({example})")
            if recorder.refusal is None:
                raise
        finally:
            recorder.close()
        if recorder.refusal is not None:
            raise recorder.refusal
        stored = snapshot.additions()
        for tensor in reachable_tensors(output):
            recorder.check_written(recorder.memory(tensor))
        for tensor in reachable_tensors(output, stored):
            recorder.memory(tensor).is_kept = True
    places.place_by_weights()
    decide_folding(recorder.calls)
    recorder.forget_flow()
    return Recording(tree, recorder.calls)


def uncompiled() -> Any:
    """A context in which compiled modules and functions run their Python code."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()


@contextlib.contextmanager
def _whole_operators() -> Iterator[None]:
    """Let the mode see operators as the model calls them, before anything splits, fuses or compiles them.

    Autograd splits `linear`, `lstm` and attention into whatever the device prefers; below it they arrive whole.
    """
    cached = torch.is_autocast_cache_enabled()
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_autocast_cache_enabled, cached)
        torch.set_autocast_cache_enabled(False)  # it would keep deferred copies of the weights
        stack.enter_context(torch.jit.optimized_execution(False))
        stack.enter_context(uncompiled())
        stack.enter_context(torch._C._AutoDispatchBelowAutograd())
        yield


def _explain(error: Exception, context: str) -> None:
    """Add the context to the error's own message, or else as a note."""
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error}\n({context})",)
    elif hasattr(error, "add_note"):
        error.add_note(context)
    else:
        error.args = (*error.args, context)
