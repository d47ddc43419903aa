"""Turning operator calls into records, each with its place and the blocks of memory that it read and wrote."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from profiler._count.cost import FREE, Cost
from profiler._count.formulas import BATCH_NORMS
from profiler._count.operators import Operator, is_dense, nbytes, storage_of, tensors_in
from profiler._count.traffic import Usage
from profiler._trace.caches import note_repeats, without_repeats
from profiler._trace.execution import Outcome
from profiler._trace.model import Tree
from profiler._trace.records import Block, Call, Normalisation, Phase, Scope, channels_of, first_shape
from profiler._trace.unpacking import Unpacking

# It hears of each call that has data, with the blocks of its operands.
Listener = Callable[[Call, Operator, Outcome, list[Block]], None]

_CASTS = frozenset({"to", "_to_copy"})
_running_node = torch._C._current_autograd_node


def leaf_of(node: Any) -> Tensor | None:
    """The tensor whose gradient a node stores, if that is its job."""
    return node.variable if type(node).__name__ == "AccumulateGrad" else None


def _offset(tensor: Tensor) -> int:
    return int(tensor.storage_offset()) if is_dense(tensor) else 0


def _bytes_of_views(views: list[Tensor]) -> int:
    """Of tensors that share their memory, such as queries, keys and values that were split from one."""
    size = sum({_offset(view): nbytes(view) for view in sorted(views, key=nbytes)}.values())
    return size if len(views) == 1 or not is_dense(views[0]) else min(size, views[0].untyped_storage().nbytes())


class Storages:
    """The `Block` of each tensor of a run: a weight, an input, or what an operator made."""

    def __init__(self, tree: Tree, scopes: list[Scope], inputs: list[Tensor]) -> None:
        self._owners, self._scopes = tree.owners, scopes
        self._blocks: dict[int, tuple[weakref.ref, Block]] = {}
        # The place and the bytes of each tensor that was there before, but is no parameter, buffer or input.
        self.loose_tensors: list[tuple[str, int]] = []
        sharing = defaultdict(list)
        for tensor in inputs:
            sharing[id(storage_of(tensor))].append(tensor)
        for key in sharing.keys() - self._owners.keys():
            block = self.assign(sharing[key][0], Block())
            block.input_bytes, block.used = _bytes_of_views(sharing[key]), {}

    def block(self, tensor: Tensor) -> Block:
        """The memory that a tensor lies in. What no operator made and no caller passed in is a weight.

        Autograd's nodes also read what the parts of an operator have kept for them, which is no weight.
        """
        storage = storage_of(tensor)
        if (known := self._blocks.get(key := id(storage))) is not None and known[0]() is storage:
            return known[1]
        owners = self._owners.get(key, ())
        is_weight = bool(owners) or _running_node() is None
        if is_weight and not owners:
            self.loose_tensors.append((self._scopes[-1].name, nbytes(tensor)))
        self._blocks[key] = weakref.ref(storage), (block := Block(is_weight, is_weight, owners))
        return block

    def find(self, storage: Any) -> Block | None:
        known = self._blocks.get(id(storage))
        return known[1] if known is not None and known[0]() is storage else None

    def has_made_constant(self, tensor: Tensor) -> bool:
        block = self.block(tensor)
        return block.is_constant and (bool(block.owners) or not block.is_weight)

    def assign(self, tensor: Tensor, block: Block) -> Block:
        storage = storage_of(tensor)
        self._blocks[id(storage)] = (weakref.ref(storage), block)
        return block


class Position:
    """The module and the pass that a run is in. Autograd numbers its nodes in order, which tells what made each."""

    def __init__(self, tree: Tree, scopes: list[Scope], storages: Storages) -> None:
        self.scopes, self.is_in_backward = scopes, False
        self._tree, self._storages = tree, storages
        self._next = torch.autograd._get_sequence_nr()
        self._makers: dict[int, Call | Scope] = {}

    def claim(self, maker: Call | Scope) -> None:
        """Give it the nodes that have been made since the last claim."""
        if (now := torch.autograd._get_sequence_nr()) != self._next:
            self._makers.update(dict.fromkeys(range(self._next, now), maker))
            self._next = now

    def origin_of(self, node: Any) -> Call | Scope | None:
        return self._makers.get(node._sequence_nr())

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
        if (origin := self.origin_of(node)) is not None:
            return origin.scope if isinstance(origin, Call) else origin
        owners = () if (leaf := leaf_of(node)) is None else self._storages.block(leaf).owners
        return Scope(self._tree.names[id(owners[0])][0], owners[0]) if owners else self.scopes[0]


class Recorder:
    """The `calls` of a run, which the watches on its operators, functions and modules write."""

    def __init__(self, tree: Tree, inputs: list[Tensor]) -> None:
        self.calls: list[Call] = []
        scopes = [Scope("", tree.modules[""])]
        self.storages = Storages(tree, scopes, inputs)
        self.position = Position(tree, scopes, self.storages)
        self.listener: Listener | None = None
        self._unpacking: Unpacking | None = None  # from the first call that may read quantised values

    def note_unseen(self, what: str) -> None:
        """Record work that cannot be seen, so that it is reported as uncounted."""
        self.calls.append(Call(self.position.scope, self.position.phase, what, None))

    def check_written(self, block: Block) -> None:
        if block.is_blank:
            block.is_blank = False
            self.note_unseen("a kernel outside PyTorch's dispatcher")

    def follow_view(self, operator: Operator, usage: Usage, source: Tensor, view: Tensor) -> None:
        if operator.family == "lift_fresh":  # torch.tensor(...) in the forward
            self.storages.assign(source, Block(is_constant=True))
            return
        block = self.storages.assign(view, self.storages.block(source))  # also where a reshape had to copy
        if block.channel_axes and not operator.written:
            block.follow_view(source, view, usage.keeps_order)
        if usage.keeps_order and (block.is_weight or block.input_bytes):
            note_repeats(block, source, view)

    def follow_data(self, call: Call, operator: Operator, outcome: Outcome, is_part: bool) -> None:
        """Fill in what the call read and wrote. With `is_part`, it belongs to a composite operator."""
        output, operands, usage = outcome
        blocks, outputs = list(map(self.storages.block, operands)), tensors_in(output)
        if usage.keys:
            usage = without_repeats(usage, operands, blocks)
        call.usage, call.writes = usage, [blocks[index] for index in usage.writes]
        call.weight_bytes, call.output_bytes, call.dtype = usage.packed_bytes, usage.output_bytes, usage.dtype
        call.output_shape = first_shape(outputs)
        is_constant = call.phase != "backward"
        for index, size in usage.reads:
            call.reads.append(block := blocks[index])
            is_constant = is_constant and block.is_constant
            if block.is_blank and block not in call.writes:
                self.check_written(block)
            if block.is_weight or block.is_cast_weight:
                call.weight_bytes += size
            else:
                call.input_shape = call.input_shape or first_shape(operands[index : index + 1])
                call.input_bytes += size
            if block.used is not None:
                offset = _offset(operands[index])
                block.used[offset] = max(size, block.used.get(offset, 0))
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
        made = [self.storages.assign(tensor, Block(False, is_constant)) for tensor in outputs]
        if operator.is_allocation and not is_part and all(map(Tensor.numel, outputs)):
            for block in made:
                block.is_blank = True
        if made:
            made[0].maker = call
            made[0].is_cast_weight = operator.family in _CASTS and bool(blocks[0].owners)
        if usage.weights and made:
            call.weights = [blocks[index] for index in usage.weights]
            call.weight_channels = channels_of(operands[usage.weights[0]])
            made[0].set_channel_axis(outputs[0], usage.channel_axis)
        if usage.may_unpack and self._unpacking is None:
            self._unpacking = Unpacking()
        if self._unpacking is not None:
            reads = [(blocks[index], operands[index], size) for index, size in usage.reads]
            written = [(blocks[index], operands[index]) for index in usage.writes]
            self._unpacking.follow(call, operator, reads, [*zip(made, outputs, strict=True), *written])
        if self.listener is not None:
            self.listener(call, operator, outcome, blocks)

    def keep(self, call: Call) -> None:
        if call.phase != "forward" and _running_node() is None:
            return  # it seeds the backward pass
        if call.phase == "backward":
            node = _running_node()
            if leaf_of(node) is not None and call.cost == FREE:
                return  # it copies a gradient to give it its parameter's strides
            if isinstance(origin := self.position.origin_of(node), Call):
                call.origin = origin
                if (whole := origin.backward) is not None:
                    whole.seconds += call.seconds
                    if whole.origin is None:
                        whole.origin = origin
                        self.calls.append(whole)
                    return
        if call.output_bytes or call.reads or call.cost != FREE:
            self.calls.append(call)
