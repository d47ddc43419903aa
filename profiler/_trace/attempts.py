"""The attempts at a watched run: from shapes alone where that is possible, and with real values where it is not."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from profiler._count.cost import OwnFormulas
from profiler._trace.caches import read_caches_as_weights
from profiler._trace.deferred import MissingValues, Tape
from profiler._trace.execution import AUTOGRAD_KEYS, Executor
from profiler._trace.model import Tree
from profiler._trace.module_watch import FAILED_IN, ModuleWatch
from profiler._trace.operator_watch import FunctionWatch, OperatorWatch
from profiler._trace.recorder import Recorder
from profiler._trace.records import Call
from profiler._trace.shapes import CannotDefer
from profiler._trace.snapshot import Snapshot, isolated, reachable_tensors
from profiler._trace.undo import Undo
from profiler._trace.work import Run, Work, as_scalars, backward

if TYPE_CHECKING:
    from profiler._trace.allocations import AllocationLog

_COMPILER = "torch._dynamo.eval_frame"


class Observer:
    """Hears of the stages of a run, for more than its calls. Each attempt at the run gets a new one."""

    allocations: "AllocationLog | None" = None

    def start(self, run: Run, tree: Tree, recorder: Recorder) -> contextlib.AbstractContextManager:
        """Called before the modes are entered. The result is the context of the forward and the loss."""
        return contextlib.nullcontext()

    def before_backward(self, losses: list[Tensor]) -> None:
        pass

    def finish(self, tree: Tree, recorder: Recorder) -> None:
        pass


class Recording(NamedTuple):
    work: Work  # as it ran
    tree: Tree
    calls: list[Call]
    observer: Any  # the one that heard of this attempt
    doubts_experts: bool  # a real run may show that fewer are read
    skipped: list[str]  # of a step: the layers or experts that it left out, though another step may not
    others: list[nn.Module]  # the modules that ran but are not the model's
    communicates: bool  # it calls collectives
    called: list[nn.Module]  # those of `others` that the forward ran, and not only the loss
    input_shapes: dict[str, tuple[int, ...]]  # of the modules that were called


def record(
    work: Work,
    formulas: OwnFormulas | None = None,
    execute: bool | None = None,
    synchronize: Callable[[], None] | None = None,
    observer: Callable[[], Observer] = Observer,
    resolve_experts: bool = False,
) -> Recording:
    """The operator calls of the work, each with its place, its cost and its data flow.

    The numbered comments are the five reasons for which the model runs again.
    """
    if (keywords := work.fallback) is not None:  # 1. A trial run shows whether a dict is one argument or the keywords.
        try:
            work = record(work.with_example(work.example)).work
        except Exception:
            work = work.with_example(keywords)
    keyed, on_meta = _by_key(formulas or {}), work.device.type == "meta"

    def attempt(is_deferred: bool) -> Recording:
        given = work if is_deferred else work.with_values()
        while True:  # 2. The forward loaded the compiler, too late for it to be turned off.
            had_compiler = _COMPILER in sys.modules
            try:
                tape = Tape(at_any_cost=on_meta) if is_deferred else None
                return _Attempt(given, keyed, tape, synchronize, observer()).run()
            except Exception as error:
                if had_compiler or _COMPILER not in sys.modules or isinstance(error, CannotDefer):
                    raise

    recording = _cheapest(attempt, execute, on_meta, resolve_experts)
    if work.function is None or not work.has_unconfirmed_model:
        return recording
    from profiler._trace.functions import confirmed

    model = confirmed(work.function, recording.tree, recording.calls, recording.called)
    function = work.function._replace(parts=None)
    if model is work.model:
        return recording._replace(work=recording.work._replace(function=function))
    del recording  # 5. A function ran other modules than those that it refers to.
    work = work._replace(model=model, function=function).with_example(work.example)
    return record(work, formulas, execute, synchronize, observer, resolve_experts)


def _cheapest(
    attempt: Callable[..., Recording], execute: bool | None, on_meta: bool, resolve_experts: bool
) -> Recording:
    if not execute:
        try:
            recording = attempt(is_deferred=True)
        except MissingValues as refusal:
            raise ValueError(str(refusal)) from None
        except CannotDefer as refusal:
            if execute is False:
                raise RuntimeError(f"the model cannot be counted with execute=False: {refusal}") from None
        except Exception:
            # The fault may be the model's or the deferred tensors'. A real run tells which, with PyTorch's own error.
            if on_meta or execute is False:
                raise
        else:
            if resolve_experts and recording.doubts_experts:  # 3. So few tokens may leave some experts unread.
                with contextlib.suppress(RuntimeError):  # the device may have no such kernel
                    return attempt(is_deferred=False)
            return recording
    return attempt(is_deferred=False)  # 4. Shapes alone were not enough, unless the caller asked for a real run.


def settled(work: Work) -> Work:
    """The work with its one true example and model, for a caller that needs those before it has a recording."""
    return work if work.fallback is None and not work.has_unconfirmed_model else record(work).work


def _by_key(formulas: OwnFormulas) -> OwnFormulas:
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


class _Attempt:
    def __init__(
        self,
        work: Work,
        formulas: OwnFormulas,
        tape: Tape | None,
        synchronize: Callable[[], None] | None,
        observer: Observer,
    ) -> None:
        self.work, self.formulas, self.tape = work, formulas, tape
        self.synchronize, self.observer = synchronize, observer
        self._recorder: Recorder | None = None
        self._called: list[nn.Module] = []

    def run(self) -> Recording:
        return isolated(self.work.roots, self._watch, then=self._close_tape)

    def _close_tape(self) -> None:
        if self.tape is not None and (recorder := self._recorder) is not None:
            self.tape.close(recorder.storages.has_made_constant)

    def _watch(self, snapshot: Snapshot, undo: Undo) -> Recording:
        work = self.work
        tree = None if work.train else work.tree()  # before an overridden eval() changes it
        run = Run(work, snapshot, undo)
        tree = tree or work.tree()
        if self.tape is not None and tree.has_frozen_code:
            raise CannotDefer("frozen TorchScript may hand its tensors to oneDNN, which would crash without data")
        executor = Executor(snapshot, self.tape, self.observer.allocations, self.synchronize)
        self._recorder = recorder = Recorder(tree, reachable_tensors(run.example))
        operators = OperatorWatch(work, recorder, executor, self.formulas)
        modules = ModuleWatch(tree, recorder, self.formulas, run.include)
        modules.watch(undo)
        _keep_operators_whole(undo)
        try:
            self._run(run, tree, operators, snapshot)
        except Exception as error:
            where = f"{place}, " if (place := vars(error).pop(FAILED_IN, None)) else ""
            _explain(operators.refusal or error, f"{where}while profiling {tree.kind('')}({work.example})")
            if operators.refusal is None:
                raise
        if operators.refusal is not None:
            raise operators.refusal
        self.observer.finish(tree, recorder)
        modules.place_by_weights()
        read_caches_as_weights(recorder.calls)
        for call in recorder.calls:
            call.backward = None  # it refers back to the call, and the cycle would keep the model alive
        skipped = tree.skipped_members() if work.train else []
        found = operators.doubts_experts, skipped, list(run.others.values()), operators.communicates
        return Recording(work, tree, recorder.calls, self.observer, *found, self._called, modules.input_shapes)

    def _run(self, run: Run, tree: Tree, operators: OperatorWatch, snapshot: Snapshot) -> None:
        recorder = operators.recorder
        observing = self.observer.start(run, tree, recorder)
        with (
            warnings.catch_warnings(),
            torch._C._ExcludeDispatchKeyGuard(AUTOGRAD_KEYS),
            FunctionWatch(operators),
            operators.mode(),
        ):
            warnings.filterwarnings("ignore", message=".*global hooks on modules")  # from compiled submodules
            if run.device_type == "cuda":  # cuDNN sees the casts of its weights, which it would have made itself
                warnings.filterwarnings("ignore", message="RNN module weights are not part")
            with run.autocasting(), observing:
                output = run.forward()
                self._called = list(run.others.values())
                _follow_output(recorder, output, snapshot)
                if not self.work.train:
                    return
                start, terms = len(recorder.calls), run.terms(output)
                for call in recorder.calls[start:]:
                    call.is_foreign = False  # the loss may well have modules of its own
                del output
            counted, losses = len(recorder.calls), as_scalars(terms)
            del terms, recorder.calls[counted:]  # the default loss is no work of the model's
            run.protect_other_leaves(losses)
            operators.start_backward()
            self.observer.before_backward(losses)
            backward(losses)


def _follow_output(recorder: Recorder, output: Any, snapshot: Snapshot) -> None:
    with torch._C.DisableTorchFunction():
        for tensor in reachable_tensors(output):
            recorder.check_written(recorder.storages.block(tensor))
        for tensor in reachable_tensors(output, snapshot.additions()):
            recorder.storages.block(tensor).is_kept = True


def run_uncompiled(undo: Undo) -> None:
    """Let compiled modules and functions run their Python code."""
    if (compiler := sys.modules.get(_COMPILER)) is not None:
        undo.add(compiler._set_stance, compiler._stance)
        torch.compiler.set_stance("force_eager")


def _keep_operators_whole(undo: Undo) -> None:
    """Let the mode see each operator as the model calls it, in this thread, before anything fuses or compiles it."""
    undo.add(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
    torch.set_autocast_cache_enabled(False)  # that of the caller's autocast would keep deferred copies of the weights
    undo.add(torch._C._set_graph_executor_optimize, torch._C._get_graph_executor_optimize())
    torch._C._set_graph_executor_optimize(False)
    torch.autograd.set_multithreading_enabled(False)
    run_uncompiled(undo)


def _explain(error: Exception, context: str) -> None:
    """Add the context to the error's own message, or else as a note."""
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error}\n({context})",)
    elif hasattr(error, "add_note"):
        error.add_note(context)
    else:
        error.args = (*error.args, context)
