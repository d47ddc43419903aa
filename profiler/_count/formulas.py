"""What each operator costs: one short function of its arguments and its output.

An output element that sums `k` products costs `k` MACs and `2k - 1` FLOPs, or `2k` with a bias.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import ScriptObject, Tensor

from profiler._count.cost import FORMULAS, FREE, Cost, Formula, counts, other, products, words
from profiler._count.masks import causal_share, flex_share
from profiler._count.operators import Operator, packed_tensors, tensors_in


def formula_for(operator: Operator) -> Formula | None:
    formula = FORMULAS.get(operator.family)
    return _elementwise if formula is None and operator.is_pointwise else formula


def _weight_and_bias(args: dict[str, Any]) -> tuple[Tensor, bool]:
    if isinstance(args.get("weight"), Tensor):
        return args["weight"], args.get("bias") is not None
    weight, *bias = packed_tensors(list(args.values()))
    return weight, bool(bias)


# Convolutions and matrix products

CONVOLUTIONS = words(
    """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution
    _convolution_mode cudnn_convolution cudnn_convolution_transpose mkldnn_convolution"""
)


@counts("conv1d conv2d conv3d conv1d_dynamic conv2d_dynamic conv3d_dynamic", prefix="quantized.")
@counts("conv1d_relu conv2d_relu conv3d_relu conv2d_add conv2d_add_relu", prefix="quantized.")
@counts("torchvision.deform_conv2d")
@counts(name for name in CONVOLUTIONS if "transpose" not in name)
def _convolution(args: dict[str, Any], out: Tensor) -> Cost:
    weight, bias = _weight_and_bias(args)  # [Cout, Cin / groups, *kernel], or [Cin, Cout / groups, *kernel]
    macs = (args["input"] if args.get("transposed") else out).numel() * math.prod(weight.shape[1:])
    if args.get("transposed") and not bias and out.numel():
        return Cost(macs, 2 * macs - _reached(args, weight.shape[2:], out), activations=out.numel())
    if args.get("transposed"):
        return Cost(macs, activations=out.numel())
    if "offset" not in args:
        return products(out.numel(), macs, bias)
    # Deformable: one bilinear sample of the input for each tap.
    samples = out.numel() // weight.shape[0] * args["input"].shape[1] * math.prod(weight.shape[2:])
    return products(out.numel(), macs, bias) + other(samples * (7 + args["use_mask"]))


def _reached(args: dict[str, Any], kernel: tuple[int, ...], out: Tensor) -> int:
    """The outputs of a transposed convolution that sum any product. A stride beyond the kernel leaves gaps."""
    packed: Any = next((value for value in args.values() if isinstance(value, ScriptObject)), None)
    if packed is not None:
        kernel = kernel[2 - out.dim() :]  # one dimension is packed as two
    options = [args[name] if packed is None else getattr(packed, name)() for name in ("stride", "padding", "dilation")]
    reached = out.numel()
    for axis in range(-len(kernel), 0):
        stride, padding, dilation = (values[axis if len(values) > 1 else 0] for values in options)
        hit = np.zeros(out.shape[axis] + 2 * padding, dtype=bool)
        for tap in range(kernel[axis]):
            hit[tap * dilation :: stride][: args["input"].shape[axis]] = True
        reached = reached // out.shape[axis] * int(hit[padding : len(hit) - padding].sum())
    return reached


@counts([f"conv_transpose{n}d{kind}" for n in (1, 2, 3) for kind in ("", "_dynamic")], prefix="quantized.")
@counts(name for name in CONVOLUTIONS if "transpose" in name)
def _transposed_convolution(args: dict[str, Any], out: Tensor) -> Cost:
    return _convolution({**args, "transposed": True}, out)


@counts("conv_tbc")
def _time_first_convolution(args: dict[str, Any], out: Tensor) -> Cost:
    return products(out.numel(), out.numel() * math.prod(args["weight"].shape[:2]), bias=True)


@counts("linear linear_relu linear_leaky_relu linear_tanh linear_dynamic linear_relu_dynamic", prefix="quantized.")
@counts("linear_dynamic_fp16 linear_relu_dynamic_fp16", prefix="quantized.")
@counts("linear mkldnn_linear")
def _linear(args: dict[str, Any], out: Tensor) -> Cost:
    return products(out.numel(), out.numel() * args["input"].shape[-1], _weight_and_bias(args)[1])


@counts("matmul mm bmm mv dot vdot _int_mm _scaled_mm _scaled_mm_v2 quantized.matmul")
@counts("_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu")
def _matmul(args: dict[str, Any], out: Tensor) -> Cost:
    return products(out.numel(), out.numel() * args["input"].shape[-1], args.get("bias") is not None)


@counts("gemm_4bit gemv_4bit int8_linear_matmul int8_scaled_mm int8_mixed_scaled_mm", prefix="bitsandbytes.")
def _packed_matmul(args: dict[str, Any], out: Tensor | None) -> Cost:
    return _matmul(args, args.get("out", out))


@counts("_grouped_mm")
def _grouped_matmul(args: dict[str, Any], out: Tensor) -> Cost:
    left, right, *_ = args.values()
    groups = out.shape[0] if left.dim() == right.dim() == 2 else 1  # then the groups divide the inner dimension
    return products(out.numel(), out.numel() // groups * left.shape[-1], args.get("bias") is not None)


@counts("addmm addmv baddbmm addbmm _addmm_activation")
def _matmul_and_add(args: dict[str, Any], out: Tensor) -> Cost:
    _, left, right, *_ = args.values()
    macs = left.numel() * (right.shape[-1] if right.dim() > 1 else 1)
    return products(out.numel(), macs, bias=args["beta"] != 0)


@counts("outer ger addr")
def _outer(args: dict[str, Any], out: Tensor) -> Cost:
    return products(out.numel(), out.numel(), bias=args.get("beta", 0) != 0)


@counts("linalg_vecdot")
def _vecdot(args: dict[str, Any], out: Tensor) -> Cost:
    return products(out.numel(), math.prod(np.broadcast_shapes(args["input"].shape, args["y"].shape)))


@counts("bilinear")
def _bilinear(args: dict[str, Any], out: Tensor) -> Cost:
    _, left, right = args["weight"].shape
    halfway = out.numel() * right
    return products(halfway, halfway * left) + products(out.numel(), halfway, args["bias"] is not None)


@counts("linalg_solve_triangular triangular_solve")
def _triangular_solve(args: dict[str, Any], out: Tensor) -> Cost:
    """Each unknown is its right-hand side less a product with each unknown before it, over the diagonal's element."""
    unknowns = args.get("A", args["input"]).shape[-1]
    divisions = 0 if args["unitriangular"] else out.numel()
    return Cost(out.numel() * (unknowns - 1) // 2, other_flops=divisions, activations=out.numel())


# Attention and recurrent layers


def _attention(scores: int, key_size: int, outputs: int, value_size: int) -> Cost:
    """Two matrix products, with a scaling and a softmax between them, whatever the mask."""
    return products(scores, scores * key_size) + products(outputs, scores * value_size) + other(6 * scores)


ATTENTIONS = words("scaled_dot_product_attention higher_order.flex_attention") | {
    f"_scaled_dot_product_{kind}"
    for kind in words(
        """attention_math attention_math_for_mps flash_attention flash_attention_for_cpu efficient_attention
        cudnn_attention fused_attention_overrideable"""
    )
}


@counts(ATTENTIONS)
def _fused_attention(args: dict[str, Any], out: Tensor) -> Cost:
    query, key, value, *_ = args.values()
    scores = math.prod(out.shape[:-1]) * key.shape[-2]  # grouped queries: the output has the query's heads
    return if_causal(args, _attention(scores, query.shape[-1], out.numel(), value.shape[-1]), query, key)


def if_causal(args: dict[str, Any], cost: Cost, query: Tensor, key: Tensor) -> Cost:
    share = causal_share(query.shape[-2], key.shape[-2]) if args.get("is_causal") else 0
    return replace(cost, masked_macs=int(share * cost.macs))


@counts("higher_order.flex_attention")
def _flex_attention(args: dict[str, Any], out: Tensor) -> Cost:
    """It is never deferred, so its masks have values."""
    cost = _fused_attention(args, out)
    return replace(cost, masked_macs=int(flex_share(list(args.values()), out) * cost.macs)) if cost.macs else cost


@counts("_native_multi_head_attention")
def _multi_head_attention(args: dict[str, Any], out: Tensor) -> Cost:
    width, heads = args["embed_dim"], args.get("num_head") or args["num_heads"]
    projections = products(4 * out.numel(), 4 * out.numel() * width, bias=True)
    scores = out.shape[0] * heads * out.shape[1] ** 2
    return projections + _attention(scores, width // heads, out.numel(), width // heads)


@counts("_transformer_encoder_layer_fwd")
def _encoder_layer(args: dict[str, Any], out: Tensor) -> Cost:
    width = args["embed_dim"]
    hidden = out.numel() // width * args["ffn_weight_1"].shape[0]
    feed_forward = products(hidden, hidden * width, bias=True) + products(out.numel(), hidden * width, bias=True)
    activation_skips_and_norms = other(hidden + 2 * (1 + 7) * out.numel())
    return _multi_head_attention(args, out) + feed_forward + activation_skips_and_norms


RECURRENT = words("rnn_tanh rnn_relu gru lstm")


def _recurrent(gate_flops: float) -> Formula:
    """Each step multiplies by every weight matrix, then spends `gate_flops` on each element of the gates."""

    def formula(args: dict[str, Any], out: Tensor) -> Cost:
        stored = args.get("params") or [args.get(name) for name in ("w_ih", "w_hh", "b_ih", "b_hh")]
        weights = list(packed_tensors(stored)) or tensors_in(stored)
        steps = math.prod(args["input"].shape[:-1])
        matrices = [weight for weight in weights if weight.dim() == 2]
        biases = sum(weight.numel() for weight in weights if weight.dim() == 1)
        layers = args.get("num_layers", 1) * (2 if args.get("bidirectional") else 1)
        gates = steps * layers * matrices[0].shape[0]
        costs = (products(steps * matrix.shape[0], steps * matrix.numel()) for matrix in matrices)
        return sum(costs, Cost(0, steps * biases, round(gates * gate_flops)))

    return formula


# For each hidden unit: RNN 2 (add, activation), GRU 10 over three gates, LSTM 13 over four.
for _name, _flops in {"rnn_tanh": 2, "rnn_relu": 2, "gru": 10 / 3, "lstm": 13 / 4}.items():
    counts(f"{_name} {_name}_cell quantized_{_name} quantized.quantized_{_name}_cell_dynamic")(_recurrent(_flops))


# Norms

BATCH_NORMS = words(
    """batch_norm native_batch_norm cudnn_batch_norm miopen_batch_norm _batch_norm_impl_index _batch_norm_no_update
    _native_batch_norm_legit _native_batch_norm_legit_no_training _native_batch_norm_legit_functional
    quantized_batch_norm"""
) | {f"quantized.batch_norm{rank}{relu}" for rank in ("", "1d", "2d", "3d") for relu in ("", "_relu")}


@counts(BATCH_NORMS)
def _batch_norm(args: dict[str, Any], out: Tensor) -> Cost:
    return Cost(0, 2 * out.numel(), 4 * out.numel() if args.get("training") else 0)


def _norm(flops: int) -> Formula:
    """`flops` an element, and one more each for a weight and a bias."""
    return lambda args, out: other(out.numel() * (flops + len(tensors_in([args.get("weight"), args.get("bias")]))))


counts("layer_norm group_norm instance_norm native_layer_norm native_group_norm")(_norm(5))
counts("layer_norm group_norm instance_norm", prefix="quantized.")(_norm(5))
counts("rms_norm _fused_rms_norm _weight_norm _weight_norm_interface renorm")(_norm(3))


# Element-wise work, reductions, pooling and resampling. Arithmetic on indices and masks is not floating-point work.


def _has_floats(args: dict[str, Any], out: Any) -> bool:
    return any(t.is_floating_point() or t.is_complex() or t.is_quantized for t in tensors_in([out, *args.values()]))


def _per_output(flops: int) -> Formula:
    return lambda args, out: other(flops * out.numel()) if _has_floats(args, out) else FREE


def _per_input(flops: int) -> Formula:
    def formula(args: dict[str, Any], out: Any) -> Cost:
        elements = max(tensor.numel() for tensor in tensors_in([args["input"], out]))
        return other(flops * elements) if _has_floats(args, out) else FREE

    return formula


_elementwise = counts(
    """gelu glu hardswish hardsigmoid hardtanh hardshrink softshrink softplus leaky_relu elu celu selu relu6 mish prelu
    _prelu_kernel rrelu rrelu_with_noise threshold log_sigmoid log_sigmoid_forward masked_fill rsub floor_divide
    copysign heaviside polar native_dropout quantize_per_tensor quantize_per_channel quantize_per_tensor_dynamic
    dequantize fake_quantize_per_tensor_affine fake_quantize_per_channel_affine fused_moving_avg_obs_fake_quant
    bucketize searchsorted isin __lshift__ __rshift__ __ilshift__ __irshift__"""
)(_per_output(1))
counts("add add_relu add_scalar add_scalar_relu mul mul_relu mul_scalar mul_scalar_relu", "quantized.")(_elementwise)
counts("celu clamp elu hardswish leaky_relu prelu relu6 sigmoid threshold cat_relu", "quantized.")(_elementwise)
counts([f"{de}quantize_per_{unit}" for de in ("", "de") for unit in ("tensor", "channel")], "quantized_decomposed.")(
    _elementwise
)
counts(
    """quantize_4bit dequantize_4bit quantize_blockwise dequantize_blockwise int8_vectorwise_quant int8_double_quant
    int8_vectorwise_dequant int8_mm_dequant""",
    prefix="bitsandbytes.",
)(lambda args, out: _elementwise(args, args.get("out", out)))
counts("addcmul addcdiv _add_relu")(_per_output(2))
counts("lerp linalg_cross")(_per_output(3))
counts("softmax log_softmax _softmax _log_softmax _safe_softmax _masked_softmax quantized.softmax")(_per_output(5))
counts(
    """sum nansum mean prod max min amax amin aminmax argmax argmin all any count_nonzero cumsum cumprod cummax cummin
    topk kthvalue median nanmedian mode bincount histc equal allclose col2im _is_all_true _is_any_true segment_reduce
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"""
)(_per_input(1))
counts("linalg_vector_norm norm")(_per_input(2))
counts("var std var_mean std_mean logsumexp logcumsumexp dist")(_per_input(4))
counts("mse_loss smooth_l1_loss huber_loss soft_margin_loss multi_margin_loss multilabel_margin_loss_forward")(
    _per_input(3)
)
counts("binary_cross_entropy binary_cross_entropy_with_logits")(_per_input(6))
counts("nll_loss_forward nll_loss2d_forward")(lambda args, out: other(args["target"].numel()))
counts("trace")(lambda args, out: other(min(args["input"].shape)))
counts("cdist _cdist_forward pdist")(lambda args, out: other(3 * out.numel() * args["input"].shape[-1]))


@counts("ctc_loss _ctc_loss")
def _ctc_loss(args: dict[str, Any], out: Tensor) -> Cost:
    """For each frame, a log-sum-exp of three values at each label and each blank between them."""
    frames, labels = args["input"].shape[0], args["targets"].numel()
    return other(6 * frames * (2 * labels + math.prod(args["input"].shape[1:-1])))


@counts("sort argsort _unique _unique2 unique_dim unique_consecutive")
def _sort(args: dict[str, Any], out: Tensor) -> Cost:
    values = args["input"]
    length = values.shape[args["dim"]] if values.dim() and args.get("dim") is not None else values.numel()
    return other(values.numel() * max(length - 1, 0).bit_length() * _has_floats(args, out))


def _pool(rank: int) -> Formula:
    def formula(args: dict[str, Any], out: Tensor) -> Cost:
        kernel = args["kernel_size"]
        return other(out.numel() * (kernel[0] ** rank if len(kernel) == 1 else math.prod(kernel)))

    return formula


for _rank in (1, 2, 3):
    counts(f"{kind}_pool{_rank}d" for kind in ("max", "avg", "fractional_max", "quantized_max"))(_pool(_rank))
    counts(f"max_pool{_rank}d_with_indices quantized.max_pool{_rank}d")(_pool(_rank))

# An interpolated element is a weighted sum of 2, 4, 8 or 16 neighbours.
counts("upsample_linear1d")(_per_output(3))
counts("upsample_bilinear2d _upsample_bilinear2d_aa")(_per_output(7))
counts("upsample_trilinear3d")(_per_output(15))
counts("upsample_bicubic2d _upsample_bicubic2d_aa")(_per_output(31))
counts("affine_grid_generator")(lambda args, out: other(out.numel() * 2 * out.shape[-1]))


@counts("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sample(args: dict[str, Any], out: Tensor) -> Cost:
    neighbours = (2, 0, 4)[args["interpolation_mode"]] ** (out.dim() - 2)  # linear, nearest, cubic
    return other(out.numel() * max(2 * neighbours - 1, 0))


@counts("roi_align ps_roi_align qroi_align", prefix="torchvision.")
def _roi_align(args: dict[str, Any], out: Tensor) -> Cost:
    return other(out.numel() * 8 * max(args["sampling_ratio"], 1) ** 2)


counts("roi_pool ps_roi_pool", prefix="torchvision.")(_elementwise)
counts("nms qnms", prefix="torchvision.")(lambda args, out: other(12 * math.comb(args["input"].shape[0], 2)))


def updated(args: dict[str, Any]) -> int:
    """How many elements of its input a scatter or an indexed assignment writes."""
    table = args["input"]
    if "source" in args:
        return args["source"].numel()
    if "index" in args:
        return args["index"].numel()
    indices = tensors_in(args["indices"])
    if any(index.element_size() == 1 for index in indices):  # a mask, whose values are not known
        return args["values"].numel()
    indexed = {axis for axis, index in enumerate(args["indices"]) if index is not None}
    whole = [size for axis, size in enumerate(table.shape) if axis not in indexed]
    return math.prod([*np.broadcast_shapes(*(index.shape for index in indices)), *whole])  # the values broadcast


@counts("index_add index_reduce scatter scatter_reduce index_put _index_put_impl _unsafe_index_put")
def _scatter(args: dict[str, Any], out: Tensor) -> Cost:
    """Writing is free; accumulating costs one addition for each value."""
    accumulates = args.get("accumulate", "reduce" in args or "source" in args)
    return other(updated(args) * accumulates * _has_floats(args, out))


counts("scatter_add")(lambda args, out: other(args["index"].numel() * _has_floats(args, out)))


@counts("embedding_bag _embedding_bag _embedding_bag_forward_only")
@counts("embedding_bag_byte embedding_bag_4bit", prefix="quantized.")
def _embedding_bag(args: dict[str, Any], out: Tensor) -> Cost:
    return other(args["indices"].numel() * out.shape[-1])


counts("embedding_renorm")(lambda args, out: other(3 * args["indices"].numel() * out.shape[-1]))

# Making, moving and inspecting data costs bytes but no arithmetic.
counts(
    """empty empty_like empty_strided empty_permuted new_empty new_empty_strided _empty_affine_quantized zeros
    zeros_like new_zeros ones ones_like new_ones full full_like new_full scalar_tensor arange range linspace logspace
    eye tril_indices triu_indices hann_window hamming_window fill zero rand rand_like randn randn_like randint
    randint_like randperm normal uniform bernoulli exponential multinomial random
    clone copy _to_copy cat stack repeat repeat_interleave roll flip rot90 tril triu diag_embed block_diag complex
    constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d pixel_shuffle pixel_unshuffle channel_shuffle im2col max_unpool2d max_unpool3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d embedding index _unsafe_index index_select gather take masked_select nonzero
    nonzero_static index_copy index_fill put masked_scatter slice_scatter select_scatter diagonal_scatter
    _unsafe_view unsafe_split unsafe_split_with_sizes lift_fresh_copy view_copy permute_copy expand_copy
    diagonal_copy one_hot _efficientzerotensor
    _pack_padded_sequence int_repr _make_per_tensor_quantized_tensor
    quantized.cat quantized.dropout quantized.embedding_byte quantized.embedding_4bit"""
)(lambda args, out: FREE)
