"""CUDA's autocast, where torch's own would not act before the profiler sees a call.

That is every operator on the meta device, and on CUDA those whose parts have the rule, such as a convolution with
`padding="same"`, a recurrent layer or an interpolation.
"""

from typing import Any

import torch
from torch import Tensor

from profiler._count.cost import words
from profiler._count.operators import Operator, tensors_in

# The rules, as torch.amp documents them.
_NARROW = words(
    """_convolution _convolution_mode convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d linear matmul mm bmm mv addmm addmv addr addbmm baddbmm einsum chain_matmul linalg_multi_dot
    linalg_vecdot prelu lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell
    scaled_dot_product_attention"""
)
_WIDE = words(
    """acos asin cosh sinh tan erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt pow softplus softmax log_softmax
    layer_norm native_layer_norm group_norm norm frobenius_norm nuclear_norm linalg_vector_norm renorm
    linalg_matrix_norm sum prod cumsum cumprod logsumexp cosine_similarity dist pdist cdist nll_loss nll_loss2d kl_div
    l1_loss smooth_l1_loss huber_loss mse_loss poisson_nll_loss cosine_embedding_loss hinge_embedding_loss
    margin_ranking_loss multilabel_margin_loss multi_margin_loss soft_margin_loss triplet_margin_loss
    binary_cross_entropy_with_logits upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
    upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"""
)
if torch._C._dispatch_has_kernel_for_dispatch_key("aten::rms_norm", "AutocastCUDA"):  # torch 2.11 has none
    _WIDE |= {"rms_norm"}
_WIDEST = words("addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put scatter_add tensordot")
_RULED = _NARROW | _WIDE | _WIDEST
_READS_NARROW = frozenset({"sum", "prod"})  # they widen as they read, and make no copy


class Autocast:
    """Casts an operator's arguments. Like torch's own, it keeps each cast of a weight until `clear` is called."""

    def __init__(self) -> None:
        self._casts: dict[tuple, tuple[Tensor, Tensor]] | None = {}

    def clear(self) -> None:
        self._casts = None

    @staticmethod
    def has_rule(operator: Operator) -> bool:
        return operator.family in _RULED and not operator.written

    def __call__(self, operator: Operator, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        dtype = torch.get_autocast_dtype("cuda") if operator.family in _NARROW else torch.float32
        if operator.family in _WIDEST and all(tensor.dtype != dtype for tensor in tensors_in(args)):
            return args, kwargs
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
        if self._casts is None or dtype == torch.float32 or not (value.is_leaf and value.requires_grad):
            return value.to(dtype)
        if (key := (id(value), dtype)) not in self._casts:
            with torch.enable_grad():  # a later use may need its gradient
                self._casts[key] = value, value.to(dtype)
        return self._casts[key][1]


def _is_castable(value: Any, dtype: torch.dtype) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype not in (dtype, torch.float64)
