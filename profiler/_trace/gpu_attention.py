"""Attention on the meta device, by the kernel that CUDA would choose: that of an A100, with this version of torch.

The conditions are those of torch's `sdp_utils.cpp`. A fused kernel keeps one number for each query, and the unfused
way keeps all scores, in float32.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Kernel = Literal["flash", "efficient", "unfused", "cudnn"]

_NARROW = (torch.float16, torch.bfloat16)
_ALIGNMENT = 8  # in elements: flash attention pads a head to it, and the efficient kernel the rows of a mask
# From 2.14 on, the efficient kernel takes grouped queries, and every kernel one head of keys without `enable_gqa`.
_SHARES_HEADS_WIDELY = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 14)


def kernel_for(named: dict[str, Any]) -> Kernel:
    """The first that is enabled and takes these arguments of `scaled_dot_product_attention`."""
    backends, is_dense = torch.backends.cuda, _has_dense_rows(named)
    if is_dense and backends.flash_sdp_enabled() and _suits_flash(named):
        return "flash"
    if is_dense and backends.mem_efficient_sdp_enabled() and _suits_efficient(named):
        return "efficient"
    # Where `sdpa_kernel` forbids the unfused way, CUDA takes cuDNN's kernel or raises an error.
    is_cudnn = is_dense and not backends.math_sdp_enabled() and _heads_fit(named, takes_groups=True)
    return "cudnn" if is_cudnn else "unfused"


def _has_dense_rows(named: dict[str, Any]) -> bool:
    """What all fused kernels ask for: one batch size, one dtype, four dimensions, and no gaps in the last."""
    query, mask = named["input"], named["attn_mask"]
    return (mask is None or mask.stride()[-1:] == (1,)) and all(
        t.dim() == 4 and len(t) == len(query) and t.dtype == query.dtype and t.numel() and (t.stride(3) == 1)
        for t in (query, named["key"], named["value"])
    )


def _heads_fit(named: dict[str, Any], takes_groups: bool) -> bool:
    queries, keys, values = (named[name].shape[1] for name in ("input", "key", "value"))
    may_share = (named["enable_gqa"] and takes_groups) or (keys == 1 and _SHARES_HEADS_WIDELY)
    return keys == values and (queries == keys or (may_share and queries % keys == 0))


def _suits_flash(named: dict[str, Any]) -> bool:
    query, key, value = named["input"], named["key"], named["value"]
    return (
        query.dtype in _NARROW
        and named["attn_mask"] is None
        and query.shape[3] == value.shape[3] <= 256
        and (query.shape[2] == key.shape[2] or not named["is_causal"])
        and _heads_fit(named, takes_groups=True)
    )


def _suits_efficient(named: dict[str, Any]) -> bool:
    tensors = named["input"], named["key"], named["value"]
    return (
        tensors[0].dtype in (torch.float32, *_NARROW)
        and not any(size * t.element_size() % 16 for t in tensors for size in (t.shape[3], t.storage_offset()))
        and _heads_fit(named, takes_groups=_SHARES_HEADS_WIDELY)
    )


def emulated(named: dict[str, Any]) -> Callable[[], Tensor] | None:
    """A function that allocates what that kernel does. None if the meta device's own way is the same."""
    if (kernel := kernel_for(named)) != "unfused":
        return partial(_fused, kernel, named["input"], named["key"], named["value"], named["attn_mask"])
    return partial(_unfused_with_dropout, named) if 0 < named["dropout_p"] < 1 else None


def _bias(mask: Tensor, query: Tensor) -> Tensor:
    return mask if mask.is_floating_point() else mask.to(query.device, query.dtype)


def _fused(kernel: Kernel, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    if query.shape[3] != key.shape[3] or key.shape[2] != value.shape[2]:
        raise RuntimeError(f"attention got shapes {[list(tensor.shape) for tensor in (query, key, value)]}")
    if kernel == "flash" and (padding := -(size := value.shape[3]) % _ALIGNMENT):
        return _Fused.apply(*(F.pad(tensor, (0, padding)) for tensor in (query, key, value)), None)[..., :size]
    if mask is not None:
        mask, keys = _bias(mask, query), mask.shape[-1]
        if kernel == "efficient" and any(stride % _ALIGNMENT for stride in mask.stride()[:-1]):
            mask = F.pad(mask, (0, _ALIGNMENT - keys % _ALIGNMENT))[..., :keys]
        mask = mask.expand(*query.shape[:3], key.shape[2])  # and so its gradient has the size of the scores
    return _Fused.apply(query, key, value, mask)


class _Fused(torch.autograd.Function):
    """Shapes only. It keeps its arguments, its output and one float32 for each query."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        batch, heads, length, _ = query.shape
        output = query.new_zeros(batch, length, heads, value.shape[3]).transpose(1, 2)
        sums = query.new_zeros(batch, heads, length, dtype=torch.float32)
        ctx.save_for_backward(query, key, value, bias, output, sums)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        arguments = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return tuple(torch.zeros_like(tensor) if is_needed else None for tensor, is_needed in arguments)


def _unfused_with_dropout(named: dict[str, Any]) -> Tensor:
    """The meta device's own dropout would keep a float for each score, where CUDA's keeps a byte."""
    dtype = named["input"].dtype
    query, key, value = (
        named[name].to(torch.promote_types(dtype, torch.float32)) for name in ("input", "key", "value")
    )
    if named["enable_gqa"] and (groups := query.shape[-3] // key.shape[-3]) > 1:
        key, value = key.repeat_interleave(groups, -3), value.repeat_interleave(groups, -3)
    scale = query.shape[-1] ** -0.25
    scores = (query * scale) @ (key.mT * scale)
    if named["attn_mask"] is not None:
        scores += _bias(named["attn_mask"], query)
    scores = scores.softmax(-1)
    return (torch.native_dropout(scores, named["dropout_p"], True)[0] @ value).to(dtype)
