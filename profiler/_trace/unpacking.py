"""Quantised weights that are unpacked for a product, which then counts as reading them as they are stored.

A kernel for such weights unpacks them as it goes, and the compiler makes one from the steps that spell this out.
"""

from torch import Tensor

from profiler._count.formulas import ATTENTIONS
from profiler._count.operators import Operator, nbytes
from profiler._count.traffic import is_packed
from profiler._trace.records import Block, Call

Read = tuple[Block, Tensor, int]  # with the bytes that are read
# The calls that made a tensor, the bytes that they read of each weight (values, scales and zero points), and its size.
_Unpacked = tuple[frozenset[Call], dict[Block, int], int]


class Unpacking:
    """Follows what is computed from quantised weights and constants alone."""

    def __init__(self) -> None:
        self._blocks: dict[Block, _Unpacked] = {}
        self._constants: set[Block] = set()  # of the backward pass, whose blocks never say that they are constant

    def follow(self, call: Call, operator: Operator, reads: list[Read], results: list[tuple[Block, Tensor]]) -> None:
        if call.cost is not None and call.cost.macs:
            for block, _, size in reads if operator.family not in ATTENTIONS else ():
                if block in self._blocks:
                    self._read_as_stored(call, block, size)
            return
        earlier = [self._blocks[block] for block in call.reads + call.writes if block in self._blocks]
        is_fixed = all(block.is_constant or block in self._constants for block in call.reads)
        if call.phase == "backward":
            (self._constants.update if is_fixed else self._constants.difference_update)(block for block, _ in results)
        if not earlier and not any(block.is_weight and is_packed(tensor, operator) for block, tensor, _ in reads):
            return
        calls = frozenset({call}).union(*(made_by for made_by, _, _ in earlier))
        stored = {block: size for _, read, _ in earlier for block, size in read.items()}
        stored |= {block: size for block, _, size in reads if block.is_weight}
        for block, tensor in results:
            if is_fixed and not block.is_weight:
                self._blocks[block] = calls, stored, nbytes(tensor)
            else:
                self._blocks.pop(block, None)

    def _read_as_stored(self, product: Call, block: Block, size: int) -> None:
        calls, stored, whole = self._blocks[block]
        for call in calls:
            call.weight_bytes = call.input_bytes = call.output_bytes = 0
        if block.is_cast_weight:
            product.weight_bytes -= size
        else:
            product.input_bytes -= size
        product.weight_bytes += sum(stored.values()) * min(size, whole) // (whole or 1)
