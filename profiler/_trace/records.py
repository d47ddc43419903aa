"""The records of a forward (who wrote each block of memory, and who read it), and the rule for folding BatchNorm."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from profiler._count.formulas import Cost


@dataclass(eq=False, slots=True)
class Scope:
    """One call of a module."""

    name: str
    module: nn.Module
    start: int = 0  # the index of the first operator call inside it


@dataclass(eq=False, slots=True)
class Memory:
    """The block of memory that a tensor shares with its views."""

    is_weight: bool = False  # it existed before the forward and is not an input
    is_constant: bool = False  # it does not depend on the inputs
    is_blank: bool = False  # it was allocated, and no operator has written it
    is_kept: bool = False  # the model returns or stores it
    owners: list[nn.Module] = field(default_factory=list)
    readers: list["Call"] = field(default_factory=list)
    layer: "Call | None" = None  # the convolution or linear layer whose unchanged output it is
    channel_axes: dict[tuple, int] = field(default_factory=dict)  # in each view of the whole of that output

    def channel_axis(self, tensor: Tensor) -> int | None:
        return self.channel_axes.get((tensor.shape, tensor.stride())) if self.channel_axes else None

    def set_channel_axis(self, tensor: Tensor, axis: int) -> None:
        self.channel_axes[tensor.shape, tensor.stride()] = axis

    def follow_view(self, source: Tensor, view: Tensor, keeps_order: bool) -> None:
        """Find the layer's channels again in a reshaped (`keeps_order`) or permuted view."""
        axis = self.channel_axis(source)
        if axis is None or source.numel() != view.numel() or source.dtype != view.dtype:
            return

        def step(tensor: Tensor, axis: int) -> int:
            return math.prod(tensor.shape[axis + 1 :]) if keeps_order else tensor.stride(axis)

        for candidate in sorted(range(view.dim()), key=lambda candidate: candidate != 1):
            if view.shape[candidate] == source.shape[axis] and step(view, candidate) == step(source, axis):
                return self.set_channel_axis(view, candidate)


@dataclass(eq=False, slots=True)
class Normalisation:
    """What a BatchNorm call saw, and whether it folds."""

    source: Memory
    statistics: Memory | None
    layer: "Call | None"
    obstacle: str | None  # why it does not fold; None if it does

    @classmethod
    def of(cls, tensor: Tensor, source: Memory, statistics: Memory | None, is_constant: bool) -> "Normalisation":
        obstacle = None
        if tensor.is_quantized:
            obstacle = "it is quantised"
        elif statistics is None:
            obstacle = "it does not use running statistics"
        elif source.layer is None:
            obstacle = "its input is not the unchanged output of a convolution or linear layer"
        elif source.channel_axis(tensor) != 1:
            obstacle = "it does not normalise exactly the channels of the layer before it"
        elif not is_constant or not all(memory.is_constant for memory in source.layer.weights):
            obstacle = "its weights, or those of the layer before it, depend on the input"
        return cls(source, statistics, source.layer, obstacle)


@dataclass(eq=False, slots=True)
class Call:
    """One call of an operator, or of a module that is counted as a whole."""

    scope: Scope
    operator: str
    cost: Cost | None  # None where there is no formula
    output_shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None  # of what it multiplies
    weight_bytes: int = 0
    input_bytes: int = 0
    output_bytes: int = 0
    seconds: float = 0.0
    reads: list[Memory] = field(default_factory=list)
    weights: list[Memory] = field(default_factory=list)  # of a convolution or linear layer: its weight and its bias
    weight_form: tuple = ()  # how it saw that weight
    norm: Normalisation | None = None
    is_module: bool = False  # it stands for a module and all inside it


def form_of(weight: Tensor) -> tuple:
    """What a weight shares with those of its views that have all its channels in their places."""
    return weight.numel(), weight.shape[:2], weight.stride()[:2]


def decide_folding(calls: list[Call]) -> None:
    """Complete each BatchNorm's verdict with what only the whole forward shows."""
    norms = {call: call.norm for call in calls if call.norm is not None}
    live = set(calls)
    for call, norm in norms.items():
        if norm.obstacle is None and norm.layer is not None:
            if len(norm.source.readers) > 1 or norm.source.is_kept:
                norm.obstacle = "something else reads the output of the layer before it"
            elif any(_is_borrowed(memory, live) for memory in norm.layer.weights + call.reads[1:]):
                norm.obstacle = "something else reads its weights, or those of the layer before it"
    # A layer has one set of weights for all its calls, and so has a BatchNorm: all their calls fold or none does.
    follower = {norm.layer: norm for norm in norms.values() if norm.obstacle is None and norm.layer is not None}
    calls_of_layer = defaultdict(list)
    for call in calls:
        if call.weights:
            calls_of_layer[_layer_key(call)].append(call)
    for layer, norm in follower.items():
        siblings = calls_of_layer[_layer_key(layer)]
        if any(call not in follower or follower[call].statistics is not norm.statistics for call in siblings):
            norm.obstacle = "the layer before it is also called without it"
    stuck = {norm.statistics for norm in norms.values() if norm.obstacle is not None}
    for norm in norms.values():
        if norm.obstacle is None and norm.statistics in stuck:
            norm.obstacle = "it is also called where it cannot fold"


def _is_borrowed(memory: Memory, live: set[Call]) -> bool:
    """Whether a weight is read both by a module that owns it and by one that does not."""
    modules = [call.scope.module for call in memory.readers if call in live]
    return len({any(module is owner for owner in memory.owners) for module in modules}) > 1


def _layer_key(call: Call) -> tuple:
    weight = call.weights[0]
    return id(call.scope.module), weight if weight.is_weight else None
