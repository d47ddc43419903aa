"""The meta device stands for a GPU, but has none of its fused kernels. These keep what they keep for the backward pass.

Left alone, attention would keep all its scores, dropout a mask of floats, and an RMS norm each step of its formula.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from profiler._count.cost import Cost
from profiler._count.formulas import FORMULAS, RECURRENT
from profiler._count.operators import Operator, tensors_in
from profiler._trace import gpu_attention
from profiler._trace.shapes import CannotDefer

_ATTENTION = "scaled_dot_product_attention"
# What a backward pass needs of each hidden unit and step besides the output: the gates, and a cell or a candidate.
_RESERVED = {"lstm": 5, "gru": 4, "rnn_tanh": 1, "rnn_relu": 1}


def fused_kernel(operator: Operator, args: tuple, kwargs: dict, executor: Any) -> Callable[[], Any] | None:
    """What a GPU would run for this call on the meta device or on CUDA, if that is to replace torch's own way.

    A count on the meta device goes without those of norms and recurrent layers, so that it equals the CPU's.
    """
    is_meta, for_memory = args[0].is_meta, executor.allocations is not None
    if operator.family == "dropout" and is_meta and not operator.written:
        _, probability, is_training = args
        return (lambda: torch.native_dropout(*args)[0]) if is_training and 0 < probability < 1 else None
    if operator.family == _ATTENTION and is_meta:
        return gpu_attention.emulated(operator.bind(args, kwargs))
    if operator.family == "rms_norm" and is_meta and for_memory:
        named = operator.bind(args, kwargs)
        if _fuses_rms_norm(args[0], named["weight"]):
            whole = partial(_whole, operator, args, kwargs)
            return partial(_RMSNorm.apply, whole, len(named["normalized_shape"]), args[0], named["weight"])
    # From shapes cuDNN itself cannot run: it reads its weights' addresses, and its backward has no meta kernel.
    stands_for_cudnn = executor.tape is not None and torch.backends.cudnn.enabled and (for_memory or not is_meta)
    if operator.family in RECURRENT and stands_for_cudnn:
        whole, reserve = partial(_whole, operator, args, kwargs), _reserve(operator, operator.bind(args, kwargs))
        return partial(_Recurrent.apply, whole, reserve, executor, *tensors_in(args))
    return None


def fused_cost(operator: Operator, args: tuple, kwargs: dict) -> Cost | None:
    """Of fused attention, whose parts do not show its work. It has done all of that before it saves anything."""
    if operator.family != _ATTENTION or not args[0].is_meta:
        return None
    if gpu_attention.kernel_for(named := operator.bind(args, kwargs)) == "unfused":
        return None
    return FORMULAS[_ATTENTION](named, torch.empty(*args[0].shape[:3], args[2].shape[3], device="meta"))


def _whole(operator: Operator, args: tuple, kwargs: dict) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.func(*args, **kwargs)


def _fuses_rms_norm(values: Tensor, weight: Tensor | None) -> bool:
    """From torch 2.9 on, except for channels-last values and for a weight of another dtype."""
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(values.dim())
    return (
        hasattr(torch.ops.aten, "_fused_rms_norm_backward")
        and values.is_floating_point()
        and (weight is None or weight.dtype == values.dtype)
        and (last is None or values.is_contiguous() or not values.is_contiguous(memory_format=last))
    )


class _RMSNorm(torch.autograd.Function):
    """It keeps its arguments and one float32 for each row."""

    @staticmethod
    def forward(ctx: Any, whole: Callable[[], Tensor], rank: int, values: Tensor, weight: Tensor | None) -> Tensor:
        ctx.save_for_backward(values, weight, values.new_zeros(values.shape[:-rank], dtype=torch.float32))
        return whole()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        values, weight, _ = ctx.saved_tensors
        *_, for_values, for_weight = ctx.needs_input_grad
        # A product, and not zeros, since a gradient penalty differentiates it again.
        return (
            None,
            None,
            gradients[0] * values if for_values else None,
            torch.zeros_like(weight) if for_weight else None,
        )


def _reserve(operator: Operator, named: dict[str, Any]) -> int:
    """The elements of cuDNN's reserve. Only cuDNN knows its size; this is what the backward pass cannot do without."""
    states = tensors_in(named["hx"])
    steps, layers = named["input"].shape[:-1].numel(), named["num_layers"]
    inner_outputs = len(states[0]) // layers * (layers - 1) * states[0].shape[2]
    has_dropout = named["train"] and named["dropout"] > 0
    return steps * (
        _RESERVED[operator.family] * len(states[0]) * states[-1].shape[2] + inner_outputs * (1 + has_dropout)
    )


class _Recurrent(torch.autograd.Function):
    """All layers and steps in one call, as cuDNN runs them. It keeps its arguments, its output and a reserve."""

    @staticmethod
    def forward(ctx: Any, whole: Callable[[], tuple], reserve: int, executor: Any, *operands: Tensor) -> tuple:
        outputs, ctx.executor = whole(), executor
        ctx.save_for_backward(*operands, outputs[0], operands[0].new_zeros(reserve))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if not ctx.executor.is_in_backward:  # only that pass has a row for this work
            raise CannotDefer("its forward or its loss differentiates a recurrent layer")
        arguments = zip(ctx.saved_tensors, ctx.needs_input_grad[3:], strict=False)
        return None, None, None, *(torch.zeros_like(tensor) if is_needed else None for tensor, is_needed in arguments)
