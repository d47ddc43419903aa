"""Turning operator calls into records: operators say how much."""

import dataclasses
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from profiler._count.backward import is_counted_whole, whole_backward
from profiler._count.cost import FREE, Cost, products
from profiler._count.formulas import BATCH_NORMS, formula_for
from profiler._count.operators import Operator, OperatorMode, describe, is_dense, nbytes, storage_of, tensors_in
from profiler._count.traffic import Usage, has_experts, with_chosen_experts
from profiler._trace.caches import note_repeats, without_repeats
from profiler._trace.execution import Executor, Outcome, autocast_keys, enabling
from profiler._trace.gpu_emulation import Autocast
from profiler._trace.model import Tree
from profiler._trace.origins import Origins, leaf_of
from profiler._trace.records import Block, Call, Normalisation, Phase, Scope, channels_of
from profiler._trace.shapes import CannotDefer
from profiler._trace.work import Work

# They ask about a tensor, or check it, and give no tensor back.
_QUESTIONS = (
    *("aten._assert", "aten.sym_", "aten.is_", "aten.q_", "aten.qscheme", "aten._local_scalar_dense"),
    *("aten._has_", "aten._linalg_check_errors", "aten._print", "prim."),
)
_CASTS = frozenset({"to", "_to_copy"})
_ROWS_THAT_FILL_AN_EXPERT = 16  # on average; with so many, hardly any expert goes without one
_running_node = torch._C._current_autograd_node


def checked(cost: Any, owner: str) -> Cost:
    if not isinstance(cost, Cost):
        raise TypeError(f"the formula for {owner} must return a profiler.Cost, not {type(cost).__name__}")
    return cost


def _is_contraction(equation: str) -> bool:
    inputs, _, output = equation.partition("->")
    terms = [set(filter(str.isalpha, term)) for term in inputs.split(",")]
    return len(terms) == 2 and bool(terms[0] & terms[1] - set(output))


class Recorder:
    """Has each operator carried out, and appends a `Call` to `calls`."""

    def __init__(self, work: Work, tree: Tree, executor: Executor, formulas: Mapping[Any, Callable[..., Cost]]) -> None:
        self.calls: list[Call] = []
        self.scopes = [Scope("", tree.modules[""])]
        self.refusal: CannotDefer | None = None  # kept, since the forward may swallow the exception
        self.is_in_backward = False
        self.doubts_experts = False  # a real run may show that fewer are read than were counted
        # The place and the bytes of each tensor that was there before, but is no parameter, buffer or input.
        self.loose_tensors: list[tuple[str, int]] = []
        self.executor, self.origins = executor, Origins()
        self._work, self._tree, self._formulas = work, tree, formulas
        self._autocast = Autocast(work.autocast) if work.autocast is not None and work.device.type == "meta" else None
        self._composite: str | None = None  # the operator that the model called, while its parts run
        self._contracts = False  # whether that is an einsum of two operands that sums over an index of both
        self._blocks: dict[int, tuple[weakref.ref, Block]] = {}

    def operators(self) -> OperatorMode:
        return OperatorMode(self._dispatch)

    def start_backward(self) -> None:
        self.origins.claim(self.scope)
        self.is_in_backward = True
        if self._autocast is not None:
            self._autocast.clear()

    # Where the run is

    @property
    def phase(self) -> Phase:
        if not self.is_in_backward:
            return "forward"
        # Forward-mode gradients are off only in the forward of an autograd Function.
        is_forward = torch.is_grad_enabled() or len(self.scopes) > 1 or not torch._C._is_fwd_grad_enabled()
        return "recomputed" if is_forward else "backward"

    @property
    def scope(self) -> Scope:
        """The module that is running, or else the one whose forward made the running node of the backward pass."""
        if not self.is_in_backward or len(self.scopes) > 1 or (node := _running_node()) is None:
            return self.scopes[-1]
        if (origin := self.origins.of(node)) is not None:
            return origin.scope if isinstance(origin, Call) else origin
        owners = [] if (leaf := leaf_of(node)) is None else self.block(leaf).owners
        return Scope(self._tree.names[id(owners[0])][0], owners[0]) if owners else self.scopes[0]

    # Memory

    def block(self, tensor: Tensor) -> Block:
        """The memory that a tensor lies in. What no operator made and no caller passed in is a weight.

        Autograd's nodes also read what the parts of an operator have kept for them, which is no weight.
        """
        storage = storage_of(tensor)
        known = self._blocks.get(id(storage))
        if known is not None and known[0]() is storage:
            return known[1]
        owners = self._tree.owners.get(id(storage), [])
        is_weight = bool(owners) or _running_node() is None
        if is_weight and not owners:
            self.loose_tensors.append((self.scopes[-1].name, nbytes(tensor)))
        return self._assign(tensor, Block(is_weight, is_weight, owners=owners))

    def has_made_constant(self, tensor: Tensor) -> bool:
        block = self.block(tensor)
        return block.is_constant and (bool(block.owners) or not block.is_weight)

    def _assign(self, tensor: Tensor, block: Block) -> Block:
        storage = storage_of(tensor)
        self._blocks[id(storage)] = (weakref.ref(storage), block)
        return block

    def mark_inputs(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if id(storage_of(tensor)) not in self._tree.owners:
                size = max(nbytes(tensor), self.block(tensor).input_bytes or 0)  # several may share their memory
                self._assign(tensor, Block(input_bytes=size))
        self.loose_tensors.clear()

    def note_unseen(self, what: str) -> None:
        """Record work that cannot be seen, so that it is reported as uncounted."""
        self.calls.append(Call(self.scope, self.phase, what, None))

    def check_written(self, block: Block) -> None:
        if block.is_blank:
            block.is_blank = False
            self.note_unseen("a kernel outside PyTorch's dispatcher")

    # Calls

    def _dispatch(self, func: Any, args: tuple, kwargs: dict) -> Any:
        try:
            with torch._C.DisableTorchFunction():  # in the backward pass, its modes would see each look at a shape
                return self._autocast_and_call(describe(func), args, kwargs)
        except CannotDefer as refusal:
            self.refusal = refusal
            raise

    def _autocast_and_call(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        if self._autocast is not None and self._autocast.has_rule(operator) and self._is_under_meta_autocast():
            with self.operators():
                args, kwargs = self._autocast(operator, args, kwargs)
        elif operator.leaves_autocast_to_its_parts:
            with enabling(autocast_keys()):
                return self._call(operator, args, kwargs)
        return self._call(operator, args, kwargs)

    def _is_under_meta_autocast(self) -> bool:
        return self.phase != "backward" and autocast_keys().has(torch._C.DispatchKey.AutocastCUDA)

    def _call(self, operator: Operator, args: tuple, kwargs: dict) -> Any:
        if operator.is_plain_view and self.phase == "backward" and operator.name not in self._formulas:
            return self.executor.run(operator, args, kwargs).output  # most of that pass, and nothing to record
        if operator.name.startswith("profiler."):
            return operator.func(*args, **kwargs)
        if operator.name == "aten._nested_tensor_from_mask_left_aligned":
            return False  # a scripted encoder then keeps its padding, as an eager one does under the function mode
        if operator.name == "aten._has_compatible_shallow_copy_type" and self.executor.tape is not None:
            raise CannotDefer("it assigns to a tensor's `data`")
        if operator.name == "higher_order.cond":
            condition, if_true, if_false, operands = args
            with self.operators():
                return (if_true if condition else if_false)(*operands)
        custom = self._formulas.get(operator.name)
        is_known = not operator.is_composite or operator.is_view or custom or formula_for(operator)
        if operator.family == "dropout" and self._work.train:  # at work, devices split it in different ways
            _, probability, is_training = args
            is_known = is_known or (is_training and probability > 0)
        if not is_known and all(map(is_dense, tensors_in(args))):
            return self._decompose(operator, args, kwargs)

        scope, phase, executor = self.scope, self.phase, self.executor
        self.origins.claim(scope)  # such as that of an autograd Function
        executor.seconds, executor.place = 0.0, scope.name
        try:
            outcome = executor.run(operator, args, kwargs)
        except Exception:
            if (cost := executor.cost_so_far()).macs and phase == "recomputed":
                self.calls.append(Call(scope, phase, operator.name, cost))
            raise
        output, operands, usage = outcome
        if usage.is_view:
            self._follow_view(operator, usage, operands[0], tensors_in(output)[0])
        elif not operator.name.startswith(_QUESTIONS):
            if operator.family == "_grouped_mm" and has_experts(*operands[:2]):
                outcome = outcome._replace(usage=self._choose_experts(usage, *operands[:3]))
            call = Call(scope, phase, self._composite or operator.name, usage.cost, seconds=executor.seconds)
            self._record(call, operator, outcome)
            if executor.parts and call.cost is not None and is_counted_whole(operator, output):
                cost = whole_backward(operator, args, kwargs, tensors_in(output)[0], call.cost)
                call.backward = _backward_row(call, cost, operands)
            if custom is not None:
                call.operator, call.cost = operator.name, checked(custom(args, output), operator.name)
            self.origins.claim(call)
            self._keep(call)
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
            with self.operators():
                return operator.decompose(args, kwargs)
        finally:
            self._composite = outer

    def _keep(self, call: Call) -> None:
        if call.phase == "backward":
            node = _running_node()
            if node is None or (leaf_of(node) is not None and call.cost == FREE):
                return  # it seeds the pass, or copies a gradient to give it its parameter's strides
            if isinstance(origin := self.origins.of(node), Call):
                call.origin = origin
                if (whole := origin.backward) is not None:
                    whole.seconds += call.seconds
                    if whole.origin is None:
                        whole.origin = origin
                        self.calls.append(whole)
                    return
        if call.output_bytes or call.reads or call.cost != FREE:
            self.calls.append(call)

    def _follow_view(self, operator: Operator, usage: Usage, source: Tensor, view: Tensor) -> None:
        if operator.family == "lift_fresh":  # torch.tensor(...) in the forward
            self._assign(source, Block(is_constant=True))
            return
        block = self._assign(view, self.block(source))  # also where a reshape had to copy
        if block.channel_axes and not operator.written:
            block.follow_view(source, view, usage.keeps_order)
        if usage.keeps_order and (block.is_weight or block.input_bytes):
            note_repeats(block, source, view)

    def _record(self, call: Call, operator: Operator, outcome: Outcome) -> None:
        output, operands, usage = outcome
        blocks, outputs = [self.block(tensor) for tensor in operands], tensors_in(output)
        if usage.keys:
            usage = without_repeats(usage, operands, blocks)
        call.usage, call.writes = usage, [blocks[index] for index in usage.writes]
        call.weight_bytes, call.output_bytes, call.dtype = usage.packed_bytes, usage.output_bytes, usage.dtype
        if outputs and not outputs[0].is_nested:
            call.output_shape = tuple(outputs[0].shape)
        is_constant = call.phase != "backward"
        for index, size in usage.reads:
            call.reads.append(block := blocks[index])
            is_constant = is_constant and block.is_constant
            if block.is_blank and block not in call.writes:
                self.check_written(block)
            if block.is_weight or block.is_cast_weight:
                call.weight_bytes += size
            else:
                call.input_bytes += size
        if operator.family in BATCH_NORMS and blocks[0].is_weight and usage.statistics is None and call.cost:
            call.cost = Cost(other_flops=call.cost.flops + call.cost.other_flops)  # it standardises a weight
        elif operator.family in BATCH_NORMS:
            statistics = None if usage.statistics is None else blocks[usage.statistics]
            call.norm = Normalisation.of(operands[0], blocks[0], statistics, blocks[1:])

        for block in call.writes:
            block.maker, block.is_blank, block.is_constant = None, False, block.is_constant and is_constant
        if call.writes:
            old = {id(storage_of(operands[index])) for index in usage.writes}
            outputs = [tensor for tensor in outputs if id(storage_of(tensor)) not in old]
        is_blank = operator.is_allocation and self._composite is None and all(map(Tensor.numel, outputs))
        made = [self._assign(tensor, Block(is_constant=is_constant, is_blank=is_blank)) for tensor in outputs]
        if made:
            made[0].maker = call
            made[0].is_cast_weight = operator.family in _CASTS and bool(blocks[0].owners)
        if usage.weights and made:
            call.weights = [blocks[index] for index in usage.weights]
            call.weight_channels = channels_of(operands[usage.weights[0]])
            made[0].set_channel_axis(outputs[0], usage.channel_axis)

        # Two costs that the operator's own arguments do not tell.
        if self._composite == "aten.einsum" and operator.family == "mul":
            elements = outputs[0].numel()
            if self._contracts or all(elements > operand.numel() for operand in operands):  # k = 1, or an outer product
                call.cost = products(elements, elements)
                gradients = (products(factor.numel(), elements) for factor in operands if factor.requires_grad)
                call.backward = _backward_row(call, sum(gradients, FREE), operands)
        elif operator.family == "torchvision.deform_conv2d" and call.cost and not call.weights[1].is_weight:
            # Its wrapper passes zeros where there is no bias.
            call.cost = dataclasses.replace(call.cost, flops=call.cost.flops - call.cost.activations)


def _backward_row(forward: Call, cost: Cost, operands: list[Tensor]) -> Call:
    """It reads what the forward read, its output and that output's gradient, and writes the gradients."""
    needed = [tensor for tensor in operands if tensor.requires_grad]
    row = Call(forward.scope, "backward", f"{forward.operator}_backward", cost, dtype=forward.dtype)
    row.output_shape = tuple(needed[0].shape) if needed else ()
    row.weight_bytes, row.input_bytes = forward.weight_bytes, forward.input_bytes + 2 * forward.output_bytes
    row.output_bytes = sum(tensor.numel() * tensor.element_size() for tensor in needed)
    return row
