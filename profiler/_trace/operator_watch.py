"""Watching each operator call, to have it carried out and to settle its cost: operators say how much."""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from profiler._count.backward import is_counted_whole, whole_backward
from profiler._count.cost import FREE, Cost, OwnFormulas, in_real_numbers, products
from profiler._count.formulas import ATTENTIONS, CONVOLUTIONS, RECURRENT, formula_for
from profiler._count.operators import Operator, OperatorMode, describe, is_dense, tensors_in
from profiler._count.traffic import Usage, has_experts, with_chosen_experts
from profiler._trace.execution import AUTOGRAD_KEYS, Executor, Outcome, enabling, excluded_keys
from profiler._trace.interrupts import handle_signals
from profiler._trace.ranks import answer_alone, is_collective
from profiler._trace.recorder import Recorder
from profiler._trace.records import Call
from profiler._trace.shapes import CannotDefer
from profiler._trace.work import Work

# They ask about a tensor, or check it, and give no tensor back.
_QUESTIONS = (
    *("aten._assert", "aten.sym_", "aten.is_", "aten.q_", "aten.qscheme", "aten._local_scalar_dense"),
    *("aten._has_", "aten._linalg_check_errors", "aten._print", "prim."),
)
_EXITS = frozenset({Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr})
_AUTOCAST_CUDA = torch._C.DispatchKey.AutocastCUDA
_MADE_OF_PRODUCTS = ATTENTIONS | CONVOLUTIONS | RECURRENT | {f"{family}_cell" for family in RECURRENT}
_ROWS_THAT_FILL_AN_EXPERT = 16  # on average; with so many, hardly any expert goes without one


def checked(cost: Any, owner: str) -> Cost:
    if not isinstance(cost, Cost):
        raise TypeError(f"the formula for {owner} must return a profiler.Cost, not {type(cost).__name__}")
    return cost


def _is_contraction(equation: str) -> bool:
    inputs, _, output = equation.partition("->")
    terms = [set(filter(str.isalpha, term)) for term in inputs.split(",")]
    return len(terms) == 2 and bool(terms[0] & terms[1] - set(output))


def _cast_of_parts(operator: Operator, args: tuple) -> torch.dtype | None:
    """With autocast's keys on: the dtype to which it casts the products inside an operator that has one formula."""
    if operator.family not in _MADE_OF_PRODUCTS or args[0].dtype == torch.float64 or args[0].is_meta:
        return None
    kind = args[0].device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None


class OperatorWatch:
    """Casts an operator's arguments or splits it where that is needed, and gives the recorder its call."""

    def __init__(self, work: Work, recorder: Recorder, executor: Executor, formulas: OwnFormulas) -> None:
        self.recorder, self.executor = recorder, executor
        self.refusal: CannotDefer | None = None  # kept, since the forward may swallow the exception
        self.doubts_experts = False  # a real run may show that fewer are read than were counted
        self.communicates = False  # it called a collective
        self._work, self._position, self._formulas = work, recorder.position, formulas
        self._device, self._autocast = work.device.type, None
        if self._device == "cuda" or (self._device == "meta" and work.autocast is not None):
            from profiler._trace.gpu_autocast import Autocast  # a count on the CPU need not wait for it

            self._autocast = Autocast()
        self._composite: str | None = None  # the operator that the model called, while its parts run
        self._contracts = False  # whether that is an einsum of two operands that sums over an index of both

    def mode(self) -> OperatorMode:
        return OperatorMode(self._dispatch)

    def start_backward(self) -> None:
        self._position.claim(self._position.scope)
        self._position.is_in_backward = self.executor.is_in_backward = True
        if self._autocast is not None:
            self._autocast.clear()

    def _dispatch(self, func: Any, args: tuple, kwargs: dict) -> Any:
        handle_signals()
        try:
            with torch._C.DisableTorchFunction():  # in the backward pass, its modes would see each look at a shape
                return self._autocast_and_call(describe(func), args, kwargs)
        except CannotDefer as refusal:
            self.refusal = refusal
            raise

    def _autocast_and_call(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        """Torch's own autocast has acted by now, unless it leaves the operator to its parts or the device is meta."""
        if self._autocast is not None and self._autocast.has_rule(operator) and self._lacks_gpu_cast(operator, args):
            with self.mode():
                args, kwargs = self._autocast(operator, args, kwargs)
        elif operator.autocasts_of_parts and (keys := operator.autocasts_of_parts - excluded_keys()).raw_repr():
            with enabling(keys):
                return self._call(operator, args, kwargs, _cast_of_parts(operator, args))
        return self._call(operator, args, kwargs)

    def _lacks_gpu_cast(self, operator: Operator, args: tuple) -> bool:
        if self._position.phase == "backward" or excluded_keys().has(_AUTOCAST_CUDA):
            return False
        is_left = operator.autocasts_of_parts and operator.autocasts_of_parts.has(_AUTOCAST_CUDA)
        return self._device == "meta" or (bool(is_left) and tensors_in(args)[0].is_cuda)

    def _call(self, operator: Operator, args: tuple, kwargs: dict, cast: torch.dtype | None = None) -> Any:
        """`cast` is the dtype in which an autocast has its parts multiply."""
        if operator.is_plain_view and self._position.phase == "backward" and operator.name not in self._formulas:
            return self.executor.run(operator, args, kwargs).output  # most of that pass, and nothing to record
        if operator.name.startswith("profiler."):
            return operator.func(*args, **kwargs)
        if is_collective(operator):
            self.communicates = True
            with self.mode():
                return answer_alone(operator, args, kwargs)
        if operator.name == "aten._nested_tensor_from_mask_left_aligned":
            return False  # a scripted encoder then keeps its padding, as an eager one does under the function mode
        if operator.name == "aten._has_compatible_shallow_copy_type" and self.executor.tape is not None:
            raise CannotDefer("it assigns to a tensor's `data`")
        if operator.name == "higher_order.cond":
            condition, if_true, if_false, operands = args
            with self.mode():
                return (if_true if condition else if_false)(*operands)
        custom = self._formulas.get(operator.name)
        is_known = not operator.is_composite or operator.is_view or custom or formula_for(operator)
        if operator.family == "dropout" and self._work.train:  # at work, devices split it in different ways
            _, probability, is_training = args
            is_known = is_known or (is_training and probability > 0)
        if not is_known and all(map(is_dense, tensors_in(args))):
            return self._decompose(operator, args, kwargs)

        scope, phase, executor = self._position.scope, self._position.phase, self.executor
        if not executor.has_autograd_above:  # else the newest node is this call's own
            self._position.claim(scope)  # such as that of an autograd Function
        executor.seconds, executor.place = 0.0, scope.name
        try:
            outcome = executor.run(operator, args, kwargs, by_parts=cast is not None)
        except Exception:
            if phase == "recomputed" and (cost := executor.cost_so_far(operator, args, kwargs)).macs:
                self.recorder.calls.append(Call(scope, phase, operator.name, cost))
            raise
        output, operands, usage = outcome
        if usage.is_view:
            self.recorder.follow_view(operator, usage, operands[0], tensors_in(output)[0])
        elif not operator.name.startswith(_QUESTIONS):
            if operator.family == "_grouped_mm" and has_experts(*operands[:2]):
                outcome = outcome._replace(usage=self._choose_experts(usage, *operands[:3]))
            call = Call(scope, phase, self._composite or operator.name, usage.cost)
            call.seconds = executor.seconds
            self.recorder.follow_data(call, operator, outcome, is_part=self._composite is not None)
            self._correct_cost(call, operator, outcome)
            call.dtype = call.dtype and (cast or call.dtype)
            if executor.parts and call.cost is not None and is_counted_whole(operator, output):
                cost = whole_backward(operator, args, kwargs, tensors_in(output)[0], call.cost)
                call.backward = _backward_row(call, cost, operands)
            if custom is not None:
                call.operator, call.cost = operator.name, checked(custom(args, output), operator.name)
            self._position.claim(call)
            self.recorder.keep(call)
        return output

    def _choose_experts(self, usage: Usage, rows: Tensor, experts: Tensor, ends: Tensor) -> Usage:
        if ends.is_meta:
            return usage
        known = ends if self.executor.tape is None else self.executor.tape.value_if_cheap(ends)
        if known is None:
            self.doubts_experts |= len(rows) < _ROWS_THAT_FILL_AN_EXPERT * len(experts)
            return usage
        return with_chosen_experts(usage, experts, known.tolist())

    def _decompose(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        outer, self._composite = self._composite, self._composite or operator.name
        if operator.name == "aten.einsum":
            self._contracts = _is_contraction(args[0])
        try:
            with self.mode():
                return operator.decompose(args, kwargs)
        finally:
            self._composite = outer

    def _correct_cost(self, call: Call, operator: Operator, outcome: Outcome) -> None:
        """Two costs that the operator's own arguments do not tell."""
        if self._composite == "aten.einsum" and operator.family == "mul":
            elements, operands = outcome.output.numel(), outcome.operands
            if self._contracts or all(elements > operand.numel() for operand in operands):  # k = 1, or an outer product
                call.cost, call.dtype = in_real_numbers(products(elements, elements), operands), outcome.output.dtype
                gradients = (products(factor.numel(), elements) for factor in operands if factor.requires_grad)
                call.backward = _backward_row(call, in_real_numbers(sum(gradients, FREE), operands), operands)
        elif operator.family == "torchvision.deform_conv2d" and call.cost and not call.weights[1].is_weight:
            # Its wrapper passes zeros where there is no bias.
            call.cost = dataclasses.replace(call.cost, flops=call.cost.flops - call.cost.activations)


class FunctionWatch(torch.overrides.TorchFunctionMode):
    """Watches above the operators, for values that leave PyTorch and for other people's dispatch modes.

    Its presence also keeps `MultiheadAttention` and `TransformerEncoder` off their fused paths, which only some
    devices and modes take. It is made just before the operators' dispatch mode is entered.
    """

    def __init__(self, operators: OperatorWatch) -> None:
        super().__init__()
        self._operators = operators
        self._modes = torch._C._len_torch_dispatch_stack() + 1

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func in _EXITS:
            return self._leave(func, args, kwargs)
        if torch._C._len_torch_dispatch_stack() > self._modes:
            return self._call_with_autograd(func, args, kwargs)
        return func(*args, **kwargs)

    def _call_with_autograd(self, func: Any, args: tuple, kwargs: dict) -> Any:
        """A mode of the model's own, such as that of selective checkpointing, expects to lie below autograd."""
        executor = self._operators.executor
        before, executor.has_autograd_above = executor.has_autograd_above, True
        try:
            with enabling(AUTOGRAD_KEYS):
                return func(*args, **kwargs)
        finally:
            executor.has_autograd_above = before

    def _leave(self, func: Any, args: tuple, kwargs: dict) -> Any:
        recorder, executor, tensor = self._operators.recorder, self._operators.executor, args[0]
        block, tape = recorder.storages.block(tensor), executor.tape
        block.is_kept = True
        if func is not Tensor.tolist and tensor.is_floating_point() and not block.is_constant:
            recorder.note_unseen(f"work outside PyTorch, after Tensor.{func.__name__}")
        with torch.utils._python_dispatch._disable_current_modes():
            if tape is not None:
                try:
                    if func is not Tensor.tolist and not tensor.is_meta:  # the caller may write to the memory
                        raise CannotDefer(f"it calls Tensor.{func.__name__}")
                    tensor = tape.replay([tensor])[0]
                except CannotDefer as refusal:
                    self._operators.refusal = refusal
                    raise
            elif func in (Tensor.numpy, Tensor.__array__):
                executor.snapshot.save(tensor)
            return func(tensor, *args[1:], **kwargs)


def _backward_row(forward: Call, cost: Cost, operands: list[Tensor]) -> Call:
    """It reads what the forward read, its output and that output's gradient, and writes the gradients."""
    needed = [tensor for tensor in operands if tensor.requires_grad]
    row = Call(forward.scope, "backward", f"{forward.operator}_backward", cost)
    row.dtype, row.output_shape = forward.dtype, tuple(needed[0].shape) if needed else ()
    row.input_shape = forward.output_shape
    row.weight_bytes, row.input_bytes = forward.weight_bytes, forward.input_bytes + 2 * forward.output_bytes
    row.output_bytes = sum(tensor.numel() * tensor.element_size() for tensor in needed)
    return row
