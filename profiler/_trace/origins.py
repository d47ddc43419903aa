"""Which part of the forward made each node of autograd's graph. Nodes are numbered in the order of their making."""

from typing import Any

import torch

from profiler._trace.records import Call, Scope


def leaf_of(node: Any) -> torch.Tensor | None:
    """The tensor whose gradient a node stores, if that is its job."""
    return node.variable if type(node).__name__ == "AccumulateGrad" else None


class Origins:
    """For each node's number, the call that made it, or the module if that was no operator."""

    def __init__(self) -> None:
        self._next = torch.autograd._get_sequence_nr()
        self._makers: dict[int, Call | Scope] = {}

    def claim(self, maker: Call | Scope) -> None:
        """Give it the nodes that have been made since the last claim."""
        if (now := torch.autograd._get_sequence_nr()) != self._next:
            self._makers.update(dict.fromkeys(range(self._next, now), maker))
            self._next = now

    def of(self, node: Any) -> Call | Scope | None:
        return self._makers.get(node._sequence_nr())
