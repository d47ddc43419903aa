"""Sparse gradients on the meta device, which has few sparse kernels, and whose others drop all entries."""

import math
from typing import Any

import torch
from torch import Tensor

from profiler._count.operators import Operator, tensors_in


def sparse_blank(like: Tensor, entries: int, is_coalesced: bool = False) -> Tensor:
    indices = torch.empty(like.sparse_dim(), entries, dtype=torch.long, device="meta")
    values = torch.empty(entries, *like._values().shape[1:], dtype=like.dtype, device="meta")
    return torch.sparse_coo_tensor(indices, values, like.shape, check_invariants=False, is_coalesced=is_coalesced)


def run_on_meta(operator: Operator, args: tuple, kwargs: dict) -> Any:
    """Call an operator of which some operand is on the meta device."""
    sparse = [tensor for tensor in tensors_in(args) if tensor.is_sparse]
    if sparse and operator.family in ("add", "clone", "neg", "mul", "div", "pow", "sparse_mask", "_coalesce"):
        if operator.written:
            return args[0]
        first, entries = sparse[0], sum(len(tensor._values()) for tensor in sparse)
        if operator.family == "_coalesce":  # at most, no two entries have the same place
            return sparse_blank(first, min(entries, math.prod(first.shape[: first.sparse_dim()])), is_coalesced=True)
        if operator.family == "sparse_mask" or args[0].is_sparse:
            return sparse_blank(first, entries, len(sparse) == 1 and first.is_coalesced())
        return torch.empty_like(args[0])
    if operator.bind(args, kwargs).get("sparse") or operator.family.startswith("_sparse_coo_tensor"):
        args = tuple(arg.to("meta") if isinstance(arg, Tensor) else arg for arg in args)  # indices may be on the CPU
    return operator.func(*args, **kwargs)


class SparseConstructor(torch.overrides.TorchFunctionMode):
    """SparseAdam calls `gradient.new(indices, values, size)`, which refuses the meta device."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is Tensor.new and args[0].is_sparse:
            return torch.sparse_coo_tensor(*args[1:], check_invariants=False)
        return func(*args, **(kwargs or {}))
