"""Turning operator calls into records: operators say how much."""

import dataclasses
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from profiler._count.formulas import BATCH_NORMS, Cost, formula_for, products
from profiler._count.operators import Operator, OperatorMode, describe, is_dense, storage_of, tensors_in
from profiler._count.traffic import Usage, usage_of
from profiler._trace.deferred import Tape
from profiler._trace.model import Tree
from profiler._trace.records import Call, Memory, Normalisation, Scope, form_of
from profiler._trace.shapes import CannotDefer
from profiler._trace.snapshot import Snapshot

_NO_COST = Cost()
# They ask about a tensor, or check it, and give no tensor back.
_QUESTIONS = (
    *("aten._assert", "aten.sym_", "aten.is_", "aten.q_", "aten.qscheme", "aten._local_scalar_dense"),
    *("aten._has_", "aten._linalg_check_errors", "aten._print", "prim."),
)


def checked(cost: Any, owner: str) -> Cost:
    if not isinstance(cost, Cost):
        raise TypeError(f"the formula for {owner} must return a profiler.Cost, not {type(cost).__name__}")
    return cost


def _is_contraction(equation: str) -> bool:
    inputs, _, output = equation.partition("->")
    terms = [set(filter(str.isalpha, term)) for term in inputs.split(",")]
    return len(terms) == 2 and bool(terms[0] & terms[1] - set(output))


class Recorder:
    """Runs each operator, on the tape if there is one and in earnest if not, and appends a `Call` to `calls`."""

    def __init__(
        self,
        tree: Tree,
        snapshot: Snapshot,
        tape: Tape | None,
        formulas: Mapping[Any, Callable[..., Cost]],
        synchronize: Callable[[], None] | None,
    ) -> None:
        self.calls: list[Call] = []
        self.scopes = [Scope("", tree.modules[""])]
        self.refusal: CannotDefer | None = None  # kept, since the forward may swallow the exception
        self.operators = OperatorMode(self._dispatch)
        self.functions = _FunctionMode(self)
        self._tree, self._snapshot, self._tape = tree, snapshot, tape
        self._formulas, self._synchronize = formulas, synchronize
        self._composite: str | None = None  # the operator that the model called, while its parts run
        self._contracts = False  # whether that is an einsum of two operands that sums over an index of both
        self._read: list[Memory] = []
        self._memories: dict[int, tuple[weakref.ref, Memory]] = {}

    def memory(self, tensor: Tensor) -> Memory:
        """The memory that a tensor lies in. What no operator made and no caller passed in is a weight."""
        storage = storage_of(tensor)
        known = self._memories.get(id(storage))
        if known is not None and known[0]() is storage:
            return known[1]
        return self.assign(tensor, Memory(True, True, owners=self._tree.owners.get(id(storage), [])))

    def assign(self, tensor: Tensor, memory: Memory) -> Memory:
        storage = storage_of(tensor)
        self._memories[id(storage)] = (weakref.ref(storage), memory)
        return memory

    def mark_inputs(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if id(storage_of(tensor)) not in self._tree.owners:
                self.assign(tensor, Memory())

    def close(self) -> None:
        del self.operators  # it refers back to the recorder, and the cycle would keep the model alive
        if self._tape is not None:
            self._tape.is_closed = True

    def forget_flow(self) -> None:
        """Calls and memories refer to each other, and through their scopes would keep the model alive."""
        for memory in self._read:
            memory.readers, memory.layer = [], None

    def flag(self, what: str) -> None:
        """Record work that cannot be seen, so that it is reported as uncounted."""
        self.calls.append(Call(self.scopes[-1], what, None))

    def check_written(self, memory: Memory) -> None:
        if memory.is_blank:
            memory.is_blank = False
            self.flag("a kernel outside PyTorch's dispatcher")

    def _dispatch(self, func: Any, args: tuple, kwargs: dict) -> Any:
        try:
            return self._call(describe(func), args, kwargs)
        except CannotDefer as refusal:
            self.refusal = refusal
            raise

    def _call(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        func = operator.func
        if operator.name.startswith("profiler."):
            return func(*args, **kwargs)
        if operator.name == "aten._nested_tensor_from_mask_left_aligned":
            return False  # a scripted encoder then keeps its padding, as an eager one does under the function mode
        if operator.name == "aten._has_compatible_shallow_copy_type" and self._tape is not None:
            raise CannotDefer("it assigns to a tensor's `data`")
        if operator.name == "higher_order.cond":
            with self.operators:
                return args[1 if args[0] else 2](*args[3])
        custom = self._formulas.get(operator.name)
        is_known = not operator.is_composite or operator.is_view or custom or formula_for(operator)
        if not is_known and all(map(is_dense, tensors_in(args))):
            return self._decompose(operator, args, kwargs)
        seconds = 0.0
        if self._tape is not None:
            output, operands, usage = self._tape.run(operator, args, kwargs)
        else:
            self._snapshot.protect(func, args, kwargs)
            start = time.perf_counter()
            output = func(*args, **kwargs)
            if self._synchronize is not None:
                self._synchronize()
            seconds = time.perf_counter() - start
            operands, usage = tensors_in([args, list(kwargs.values())]), usage_of(operator, args, kwargs, output)
        outputs = tensors_in(output)
        if usage.is_view:
            self._follow_view(operator, usage, operands[0], outputs[0])
        elif not operator.name.startswith(_QUESTIONS):
            call = Call(self.scopes[-1], self._composite or operator.name, usage.cost, seconds=seconds)
            self._record(call, operator, usage, operands, outputs)
            if custom is not None:
                call.operator, call.cost = operator.name, checked(custom(args, output), operator.name)
            if call.output_bytes or call.reads or call.cost != _NO_COST:
                self.calls.append(call)
        return output

    def _decompose(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        outer, self._composite = self._composite, self._composite or operator.name
        if operator.name == "aten.einsum":
            self._contracts = _is_contraction(args[0])
        try:
            with self.operators:
                return operator.decompose(args, kwargs)
        finally:
            self._composite = outer

    def _follow_view(self, operator: Operator, usage: Usage, source: Tensor, view: Tensor) -> None:
        if operator.family == "lift_fresh":  # torch.tensor(...) in the forward
            self.assign(source, Memory(is_constant=True))
            return
        memory = self.assign(view, self.memory(source))  # also where a reshape had to copy
        if memory.layer is not None and not operator.written:
            memory.follow_view(source, view, usage.keeps_order)

    def _record(
        self, call: Call, operator: Operator, usage: Usage, operands: list[Tensor], outputs: list[Tensor]
    ) -> None:
        memories = [self.memory(tensor) for tensor in operands]
        overwritten = [memories[index] for index in usage.writes]
        call.weight_bytes, call.output_bytes, call.dtype = usage.packed_bytes, usage.output_bytes, usage.dtype
        if outputs and not outputs[0].is_nested:
            call.output_shape = tuple(outputs[0].shape)
        is_constant = True
        for index, size in usage.reads:
            call.reads.append(memory := memories[index])
            is_constant = is_constant and memory.is_constant
            if memory.is_blank and memory not in overwritten:
                self.check_written(memory)
            if memory.is_weight:
                call.weight_bytes += size
            else:
                call.input_bytes += size
        for memory in {*call.reads, *overwritten}:
            memory.readers.append(call)
            self._read.append(memory)
        if operator.family in BATCH_NORMS and memories[0].is_weight and usage.statistics is None and call.cost:
            call.cost = Cost(other_flops=call.cost.flops + call.cost.other_flops)  # it standardises a weight
        elif operator.family in BATCH_NORMS:
            statistics = None if usage.statistics is None else memories[usage.statistics]
            has_fixed_weights = all(memory.is_constant for memory in memories[1:])
            call.norm = Normalisation.of(operands[0], memories[0], statistics, has_fixed_weights)

        for memory in overwritten:
            memory.layer, memory.is_blank, memory.is_constant = None, False, memory.is_constant and is_constant
        if overwritten:
            old = {id(storage_of(operands[index])) for index in usage.writes}
            outputs = [tensor for tensor in outputs if id(storage_of(tensor)) not in old]
        is_blank = operator.is_allocation and self._composite is None and all(map(Tensor.numel, outputs))
        made = [self.assign(tensor, Memory(is_constant=is_constant, is_blank=is_blank)) for tensor in outputs]
        if usage.weights and made:
            call.weights = [memories[index] for index in usage.weights]
            call.weight_form = form_of(operands[usage.weights[0]])
            made[0].layer = call
            made[0].set_channel_axis(outputs[0], usage.channel_axis)

        # Two costs that the operator's own arguments do not tell.
        if self._composite == "aten.einsum" and operator.family == "mul":
            elements = outputs[0].numel()
            if self._contracts or all(elements > operand.numel() for operand in operands):  # k = 1, or an outer product
                call.cost = products(elements, elements)
        elif operator.family == "torchvision.deform_conv2d" and call.cost and not call.weights[1].is_weight:
            # Its wrapper passes zeros where there is no bias.
            call.cost = dataclasses.replace(call.cost, flops=call.cost.flops - call.cost.activations)


class _FunctionMode(torch.overrides.TorchFunctionMode):
    """Watches for what happens above the operators: values that leave PyTorch, and forwards that use autograd.

    Its presence also keeps `MultiheadAttention` and `TransformerEncoder` off their fused paths, which only some
    devices and modes take.
    """

    _EXITS = frozenset({Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr})

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = weakref.proxy(recorder)

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.tolist or func in self._EXITS:
            return self._leave(func, args, kwargs)
        if torch.is_grad_enabled():  # the forward has turned it on, to differentiate something
            with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.AutogradFunctionality, False):
                return func(*args, **kwargs)
        return func(*args, **kwargs)

    def _leave(self, func: Any, args: tuple, kwargs: dict) -> Any:
        recorder, tensor = self._recorder, args[0]
        memory = recorder.memory(tensor)
        memory.is_kept = True
        if func is not Tensor.tolist and tensor.is_floating_point() and not memory.is_constant:
            recorder.flag(f"work outside PyTorch, after Tensor.{func.__name__}")
        with torch.utils._python_dispatch._disable_current_modes():
            if recorder._tape is not None:
                try:
                    if func is not Tensor.tolist and not tensor.is_meta:  # the caller may write to the memory
                        raise CannotDefer(f"it calls Tensor.{func.__name__}")
                    tensor = recorder._tape.replay([tensor])[0]
                except CannotDefer as refusal:
                    recorder.refusal = refusal
                    raise
            elif func in (Tensor.numpy, Tensor.__array__):
                recorder._snapshot.save(tensor)
            return func(tensor, *args[1:], **kwargs)
