"""thop's rules, for `custom_ops`. Each takes a module, its inputs and its output, and adds to `m.total_ops`.

They give thop's numbers, also where those are not MACs. As in thop, the names of `calc_func` are found here too.
"""

import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from profiler.thop.vision import calc_func
from profiler.thop.vision.calc_func import *  # noqa: F403


def count_parameters(m: Any, x: tuple, y: Any) -> None:
    m.total_params[0] = sum(parameter.numel() for parameter in m.parameters())


def zero_ops(m: nn.Module, x: tuple, y: Any) -> None:
    """The module is free."""


def count_convNd(m: Any, x: tuple, y: torch.Tensor) -> None:
    m.total_ops += calc_func.calculate_conv2d_flops(x[0].shape, y.shape, m.weight.shape, m.groups)


def count_convNd_ver2(m: Any, x: tuple, y: torch.Tensor) -> None:
    """Every weight and bias, once for each position of the output."""
    positions = y.numel() // y.shape[1]
    m.total_ops += positions * (m.weight.numel() + (0 if m.bias is None else m.bias.numel()))


def count_convtNd(m: Any, x: tuple, y: torch.Tensor) -> None:
    """From ultralytics-thop, as are the next three: a transposed convolution, by the size of its input."""
    m.total_ops += x[0].numel() * m.weight.shape[1:].numel()


def count_embedding(m: Any, x: tuple, y: torch.Tensor) -> None:
    """A look-up is free."""


def count_bilinear(m: Any, x: tuple, y: torch.Tensor) -> None:
    m.total_ops += y.numel() * m.in2_features * (m.in1_features + 1)


def count_multihead_attention(m: Any, x: tuple, y: tuple) -> None:
    """The four projections, the two products and the softmax. The query and the key must be positional."""
    query, key = x[:2]
    queries, keys = query.shape[:-1].numel(), key.shape[:-1].numel()
    seen = key.shape[-2 if m.batch_first else 0] + (m.bias_k is not None) + m.add_zero_attn  # by each query
    m.total_ops += m.embed_dim * (2 * queries * (m.embed_dim + seen) + keys * (m.kdim + m.vdim))
    m.total_ops += calc_func.calculate_softmax(queries * m.num_heads, seen)


def count_linear(m: Any, x: tuple, y: torch.Tensor) -> None:
    m.total_ops += calc_func.calculate_linear(m.in_features, y.numel())


def count_normalization(m: Any, x: tuple, y: Any) -> None:
    """Two operations an element, and two more for a scale and a shift."""
    is_affine = any(getattr(m, flag, False) for flag in ("affine", "elementwise_affine"))
    m.total_ops += calc_func.calculate_norm(x[0].numel() * (2 if is_affine else 1))


def count_relu(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += calc_func.calculate_relu_flops(x[0].shape)


def count_prelu(m: Any, x: tuple, y: Any) -> None:
    m.total_ops += calc_func.calculate_relu(0 if m.training else x[0].numel())


def count_softmax(m: Any, x: tuple, y: Any) -> None:
    features = x[0].shape[m.dim]
    m.total_ops += calc_func.calculate_softmax(x[0].numel() // features, features)


def count_avgpool(m: Any, x: tuple, y: torch.Tensor) -> None:
    m.total_ops += calc_func.calculate_avgpool(y.numel())


def count_adap_avgpool(m: Any, x: tuple, y: torch.Tensor) -> None:
    window = np.divide(x[0].shape[2:], y.shape[2:]).prod()
    m.total_ops += calc_func.calculate_adaptive_avg(window, y.numel())


def count_upsample(m: Any, x: tuple, y: torch.Tensor) -> None:
    if m.mode in ("nearest", "linear", "bilinear", "bicubic"):
        m.total_ops += calc_func.calculate_upsample(m.mode, y.numel())
    else:
        warnings.warn(f"count_upsample has no rule for the mode {m.mode!r}, and counts it as 0", stacklevel=2)
