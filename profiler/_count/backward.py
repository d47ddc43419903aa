"""What the backward pass costs. The gradient of each factor of a product costs the product's MACs, if it is needed.

Most of it is counted as autograd runs it, operator by operator. Where that depends on the back end, as for attention
and recurrent layers, it is counted whole from the forward's arguments.
"""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from profiler._count.cost import Cost, Formula, counts, in_real_numbers, other, products
from profiler._count.formulas import ATTENTIONS, CONVOLUTIONS, RECURRENT, if_causal
from profiler._count.operators import Operator, tensors_in


@counts("convolution_backward")
def _convolution(args: dict[str, Any], _: Tensor) -> Cost:
    gradient, values, weight = args["grad_output"], args["input"], args["weight"]
    macs = (values if args["transposed"] else gradient).numel() * math.prod(weight.shape[1:])
    parts = (products(values.numel(), macs), products(weight.numel(), macs), other(gradient.numel()))
    return sum((part for part, is_needed in zip(parts, args["output_mask"], strict=True) if is_needed), Cost())


@counts(
    "flash_attention flash_attention_for_cpu efficient_attention cudnn_attention", "_scaled_dot_product_", "_backward"
)
def _fused_attention(args: dict[str, Any], _: Tensor) -> Cost:
    """For where autograd splits attention unseen: in a forward that differentiates, or under another dispatch mode."""
    gradient, query, key, value, *_rest = args.values()
    needs = [tensor.requires_grad for tensor in (query, key, value)]
    needs = needs if any(needs) else [True] * 3  # checkpointing may have detached them, and the kernel computes all
    return if_causal(args, _attention_gradients(gradient, query, key, value, needs), query, key)


def _per_element(flops: int, of: Callable[..., int] = max) -> Formula:
    """`flops` for each element of the larger, or the smaller, of the gradients that come in and go out."""

    def formula(args: dict[str, Any], out: Tensor | None) -> Cost:
        return other(flops * of(tensor.numel() for tensor in tensors_in([tensors_in(list(args.values()))[0], out])))

    return formula


counts(
    """elu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid softplus softshrink rrelu_with_noise
    _prelu_kernel mse_loss huber_loss smooth_l1_loss soft_margin_loss binary_cross_entropy unfold _segment_reduce
    multi_margin_loss multilabel_margin_loss
    avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool3d
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d _thnn_fused_gru_cell _fake_quantize_learnable_per_tensor_affine
    _fake_quantize_learnable_per_channel_affine torchvision._roi_pool torchvision._ps_roi_pool""",
    suffix="_backward",
)(_per_element(1))
counts("_thnn_fused_lstm_cell_backward_impl")(_per_element(1))
counts(
    """max_pool2d max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
    fractional_max_pool2d fractional_max_pool3d""",
    suffix="_backward",
)(_per_element(1, min))
counts("_softmax_backward_data _log_softmax_backward_data _masked_softmax_backward")(_per_element(4))
counts(
    """native_batch_norm batch_norm cudnn_batch_norm miopen_batch_norm native_layer_norm native_group_norm
    _fused_rms_norm _weight_norm_interface""",
    suffix="_backward",
)(_per_element(8))


def _spread(neighbours: int) -> Formula:
    """Each element of the incoming gradient is weighted and added to so many places."""
    return lambda args, _: other(2 * neighbours * next(iter(args.values())).numel())


counts("upsample_linear1d_backward")(_spread(2))
counts("upsample_bilinear2d _upsample_bilinear2d_aa grid_sampler_2d", suffix="_backward")(_spread(4))
counts("_roi_align _ps_roi_align", "torchvision.", "_backward")(_spread(4))
counts("upsample_trilinear3d grid_sampler_3d", suffix="_backward")(_spread(8))
counts("upsample_bicubic2d _upsample_bicubic2d_aa", suffix="_backward")(_spread(16))
counts("cudnn_grid_sampler_backward")(lambda args, _: other(8 * args["grad_output"].numel()))
counts("embedding_dense_backward")(lambda args, _: other(args["input"].numel()))
counts("_embedding_bag _embedding_bag_dense _embedding_bag_per_sample_weights", suffix="_backward")(
    lambda args, _: other(args["indices"].numel() * args["input"].shape[-1])
)
counts("nll_loss_backward nll_loss2d_backward")(lambda args, _: other(args["target"].numel()))
counts("_cdist_backward _pdist_backward")(lambda args, out: other(3 * args["input"].numel() * out.shape[-1]))
counts("_ctc_loss_backward")(lambda args, _: other(6 * args["log_alpha"].numel()))
counts("select slice diagonal masked_scatter", suffix="_backward")(lambda args, out: Cost())


# Backward passes that are counted whole


def is_counted_whole(operator: Operator, output: Any) -> bool:
    if operator.family == "matmul":
        return not output.dim()  # of two vectors
    if operator.family in CONVOLUTIONS:
        return tensors_in(output)[0].is_complex()  # torch makes it of three real ones
    return operator.family in _COUNTED_WHOLE


def whole_backward(operator: Operator, args: tuple, kwargs: dict, output: Tensor, forward: Cost) -> Cost:
    """The cost of the backward of such a call, by which of its arguments require gradients."""
    named = operator.bind(args, kwargs)
    if operator.family in ATTENTIONS:
        query, key, value, *rest = tensors_in(list(named.values()))
        needs = [tensor.requires_grad for tensor in (query, key, value, *rest)]
        return _attention_gradients(output, query, key, value, needs)
    if operator.family in RECURRENT:
        return _recurrent_gradients(named, forward)
    if operator.family == "cdist":  # above 25 points, torch would get there by matrix products
        return other(forward.other_flops * sum(points.requires_grad for points in (named["input"], named["x2"])))
    # The offsets of a deformable convolution get their gradient from that of the samples, as its input does.
    sampled = tensors_in([named["input"], named.get("offset"), named.get("mask")])
    factors = [sampled, *([named[name]] for name in _FACTORS.get(operator.family, ("weight",)))]
    needed = [group[0] for group in factors if any(tensor.requires_grad for tensor in group)]
    macs = forward.macs // 4 if output.is_complex() else forward.macs
    cost = sum((products(factor.numel(), macs) for factor in needed), other(forward.other_flops))
    return in_real_numbers(cost, [output, output])


def _attention_gradients(output: Tensor, query: Tensor, key: Tensor, value: Tensor, needs: list[bool]) -> Cost:
    """Four products. `needs` is for the query, the key, the value and a bias."""
    scores = math.prod(output.shape[:-1]) * key.shape[-2]
    for_query, for_key, for_value, *for_bias = needs
    parts = [
        (for_value, products(value.numel(), scores * value.shape[-1])),
        (for_query or for_key or any(for_bias), products(scores, scores * value.shape[-1]) + other(5 * scores)),
        (for_query, products(query.numel(), scores * query.shape[-1])),
        (for_key, products(key.numel(), scores * query.shape[-1])),
    ]
    return sum((part for is_needed, part in parts if is_needed), Cost())


def _recurrent_gradients(args: dict[str, Any], forward: Cost) -> Cost:
    steps, states = math.prod(args["input"].shape[:-1]), tensors_in(args["hx"])
    # The first step multiplies the given state, which seldom needs a gradient.
    later_steps = steps if states[0].requires_grad else steps - states[0].shape[1]
    directions = 2 if args["bidirectional"] else 1
    size = len(args["params"]) // (args["num_layers"] * directions)
    cost, reaches_input = other(2 * forward.other_flops), args["input"].requires_grad
    for layer in range(args["num_layers"]):
        reaches_output = False
        for direction in range(directions):
            weights = args["params"][(layer * directions + direction) * size :][:size]
            if not reaches_input and not any(tensor.requires_grad for tensor in [*weights, *states]):
                continue
            reaches_output = True
            matrices = [weight for weight in weights if weight.dim() == 2]  # of the input, the state and a projection
            for matrix, rows in zip(matrices, (steps * reaches_input, later_steps, steps), strict=False):
                cost += products(rows * matrix.shape[1], rows * matrix.numel())
                cost += products(matrix.numel(), steps * matrix.numel()) if matrix.requires_grad else Cost()
        reaches_input = reaches_output
    return cost


# Products whose gradients autograd computes by other means, each with the names of its factors after the first.
_FACTORS = {
    "dot": ("tensor",),
    "matmul": ("other",),
    "vdot": ("other",),
    "linalg_vecdot": ("y",),
    "outer": ("vec2",),
    "ger": ("vec2",),
    "bilinear": ("input2", "weight"),
    "conv_tbc": ("weight",),
    "torchvision.deform_conv2d": ("weight",),
}
_COUNTED_WHOLE = ATTENTIONS | RECURRENT | {"cdist", *_FACTORS}
