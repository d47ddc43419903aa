"""The records of a run: each operator call, and the blocks of memory that it read and wrote.

They are plain classes, since making dataclasses of them would take a twentieth of a process's first count.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from profiler._count.cost import Cost
from profiler._count.traffic import Usage

Phase = Literal["forward", "backward", "recomputed"]

IN_A_THREAD = " in another thread"  # ends the operator of a module's call that cannot be watched


class Scope:
    """One call of a module."""

    def __init__(self, name: str, module: nn.Module, start: int = 0) -> None:
        self.name, self.module = name, module
        self.start = start  # the index of the first operator call inside it


class Block:
    """The memory that a tensor shares with its views."""

    is_cast_weight: bool = False  # it is a weight in another dtype, as autocast makes, and is read as one
    is_blank: bool = False  # it was allocated, and no operator has written it
    is_kept: bool = False  # the model returns or stores it
    input_bytes: int | None = None  # its size, if the caller passed it in
    used: dict[int, int] | None = None  # of an input that is no cache: the bytes that were read from each offset on
    maker: "Call | None" = None  # the call whose unchanged first output it is
    channel_axes: dict[tuple, int] | None = None  # of a layer's output, in each view of the whole of it
    repeats: weakref.WeakKeyDictionary | None = None  # for the storage of each copy that repeats it, how many times

    def __init__(self, is_weight: bool = False, is_constant: bool = False, owners: Sequence[nn.Module] = ()) -> None:
        self.is_weight = is_weight  # it existed before the forward and is not an input
        self.is_constant = is_constant  # it does not depend on the inputs
        self.owners = owners

    def channel_axis(self, tensor: Tensor) -> int | None:
        return self.channel_axes.get((tensor.shape, tensor.stride())) if self.channel_axes else None

    def set_channel_axis(self, tensor: Tensor, axis: int) -> None:
        self.channel_axes = {**(self.channel_axes or {}), (tensor.shape, tensor.stride()): axis}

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


class Normalisation(NamedTuple):
    """What a BatchNorm call saw."""

    source: Block
    statistics: Block | None  # its running mean, if it uses it
    layer: "Call | None"  # the convolution or linear layer whose unchanged output is its input
    is_over_channels: bool  # of that layer
    has_fixed_weights: bool  # neither its own nor that layer's depend on the input
    is_quantized: bool

    @classmethod
    def of(cls, tensor: Tensor, source: Block, statistics: Block | None, weights: list[Block]) -> "Normalisation":
        layer = source.maker if source.maker is not None and source.maker.weights else None
        is_fixed = all(block.is_constant for block in weights + (layer.weights if layer else []))
        return cls(source, statistics, layer, source.channel_axis(tensor) == 1, is_fixed, tensor.is_quantized)


class Call:
    """One call of an operator, or of a module that is counted as a whole."""

    input_shape: tuple[int, ...] = ()  # of the first operand that is no weight
    output_shape: tuple[int, ...] = ()
    dtype: torch.dtype | None = None  # of what it multiplies
    weight_bytes: int = 0
    input_bytes: int = 0
    output_bytes: int = 0
    seconds: float = 0.0
    usage: Usage | None = None  # of an operator; its `reads` go with those below
    weight_channels: tuple = ()  # `channels_of` a layer's weight, as it was passed
    norm: Normalisation | None = None
    is_module: bool = False  # it stands for a module and all inside it
    is_foreign: bool = False  # it ran in a module that is not one of the model's
    origin: "Call | None" = None  # in the backward pass: the forward call whose gradient it computes
    backward: "Call | None" = None  # its backward as one row, where back ends take different ways to that

    def __init__(self, scope: Scope, phase: Phase, operator: str, cost: Cost | None) -> None:
        self.scope, self.phase, self.operator = scope, phase, operator
        self.cost = cost  # None where there is no formula
        self.reads: list[Block] = []
        self.writes: list[Block] = []  # what it changes in place
        self.weights: list[Block] = []  # of a convolution or linear layer: its weight and its bias


def first_shape(tensors: list[Tensor]) -> tuple[int, ...]:
    if tensors and (slot := getattr(tensors[0], "_deferred_slot", None)) is not None:
        return tuple(slot.spec.shape)  # in a module's hook, a look at the tensor would pass through the function mode
    return tuple(tensors[0].shape) if tensors and not tensors[0].is_nested else ()


def channels_of(weight: Tensor) -> tuple:
    """What a weight shares with those of its views that have all its channels in their places."""
    return weight.numel(), weight.shape[:2], weight.stride()[:2]
