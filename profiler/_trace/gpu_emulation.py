"""The meta device stands for a GPU, but has neither its fused kernels nor its autocast. This gives it both.

It matters for memory: left alone, attention would keep all its scores for the backward pass, and dropout a mask of
floats.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from profiler._count.cost import Cost, words
from profiler._count.formulas import FORMULAS
from profiler._count.operators import Operator

# CUDA's autocast, as torch.amp documents it.
_NARROW = words(
    """_convolution convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linear
    matmul mm bmm mv addmm addmv addr addbmm baddbmm einsum chain_matmul linalg_multi_dot linalg_vecdot prelu lstm gru
    rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention"""
)
_WIDE = words(
    """acos asin cosh sinh tan erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt pow softplus softmax log_softmax
    layer_norm native_layer_norm rms_norm group_norm norm frobenius_norm nuclear_norm linalg_vector_norm renorm
    linalg_matrix_norm sum prod cumsum cumprod logsumexp cosine_similarity dist pdist cdist nll_loss nll_loss2d kl_div
    l1_loss smooth_l1_loss huber_loss mse_loss poisson_nll_loss cosine_embedding_loss hinge_embedding_loss
    margin_ranking_loss multilabel_margin_loss multi_margin_loss soft_margin_loss triplet_margin_loss
    binary_cross_entropy_with_logits upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
    upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"""
)
_READS_NARROW = frozenset({"sum", "prod"})  # they widen as they read, and make no copy


class Autocast:
    """Casts an operator's arguments. Like torch's own, it keeps each cast of a weight until `clear` is called."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._casts: dict[int, tuple[Tensor, Tensor]] | None = {}

    def clear(self) -> None:
        self._casts = None

    @staticmethod
    def has_rule(operator: Operator) -> bool:
        return (operator.family in _NARROW or operator.family in _WIDE) and not operator.written

    def __call__(self, operator: Operator, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        dtype = self._dtype if operator.family in _NARROW else torch.float32
        if operator.bind(args, kwargs).get("dtype") is not None:
            return args, kwargs
        if operator.family in _READS_NARROW:
            return args, {**kwargs, "dtype": dtype} if _is_castable(args[0], dtype) else kwargs
        return self._cast(args, dtype), {name: self._cast(value, dtype) for name, value in kwargs.items()}

    def _cast(self, value: Any, dtype: torch.dtype) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(self._cast(item, dtype) for item in value)
        if not _is_castable(value, dtype):
            return value
        if self._casts is None or dtype != self._dtype or not (value.is_leaf and value.requires_grad):
            return value.to(dtype)
        if id(value) not in self._casts:
            with torch.enable_grad():  # a later use may need its gradient
                self._casts[id(value)] = value, value.to(dtype)
        return self._casts[id(value)][1]


def _is_castable(value: Any, dtype: torch.dtype) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype not in (dtype, torch.float64)


def fused_kernel(operator: Operator, args: tuple, kwargs: dict) -> Callable[[], Tensor] | None:
    """What a GPU would run for this call, if that keeps less for the backward pass than the meta device's way."""
    if operator.family == "dropout" and not operator.written:
        _, probability, is_training = args
        return (lambda: torch.native_dropout(*args)[0]) if is_training and 0 < probability < 1 else None
    is_attention = operator.family == "scaled_dot_product_attention"
    if is_attention and args[0].dim() == 4 and args[0].dtype != torch.float64 and _may_fuse_attention():
        return functools.partial(_FusedAttention.apply, *args[:3], operator.bind(args, kwargs)["attn_mask"])
    return None


def fused_cost(operator: Operator, args: tuple, kwargs: dict) -> Cost | None:
    """Of emulated attention, whose parts do not show its work. It has done all of that before it saves anything."""
    if operator.family != "scaled_dot_product_attention" or not args[0].is_meta:
        return None
    if fused_kernel(operator, args, kwargs) is None:
        return None
    query, key, value = args[:3]
    shape = (max(len(query), len(key), len(value)), *query.shape[1:3], value.shape[-1])
    return FORMULAS[operator.family](operator.bind(args, kwargs), torch.empty(shape, device="meta"))


def _may_fuse_attention() -> bool:
    """Unless `sdpa_kernel` has asked for the plain way."""
    backends = torch.backends.cuda
    return backends.flash_sdp_enabled() or backends.mem_efficient_sdp_enabled() or not backends.math_sdp_enabled()


class _FusedAttention(torch.autograd.Function):
    """Shapes only. It keeps its arguments, its output and one float32 for each query."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        torch.broadcast_shapes(query.shape[:1], key.shape[:1], value.shape[:1])
        if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2] or query.shape[1] % key.shape[1]:
            raise RuntimeError(f"attention got shapes {[list(tensor.shape) for tensor in (query, key, value)]}")
        _, heads, length, _ = query.shape
        batch = max(len(query), len(key), len(value))
        output = query.new_zeros(batch, length, heads, value.shape[-1]).transpose(1, 2)
        sums = query.new_zeros(batch, heads, length, dtype=torch.float32)
        bias = mask if mask is None or mask.is_floating_point() else mask.to(query.device, query.dtype)
        ctx.save_for_backward(query, key, value, bias, output, sums)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arguments = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return tuple(torch.zeros_like(tensor) if is_needed else None for tensor, is_needed in arguments)
