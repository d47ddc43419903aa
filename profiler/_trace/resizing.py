"""The same work at another batch size, on inputs that take no memory."""

from typing import Any

import torch
from torch import Tensor, nn

from profiler._trace.deferred import Deferred, promised
from profiler._trace.snapshot import Snapshot, reachable_tensors
from profiler._trace.work import Work, map_tensors


def batch_of(work: Work, dim: int) -> int:
    """The size of the batch dimension of the first input."""
    for value in work.example.data():
        for tensor in reachable_tensors(value):
            if isinstance(value, list) or not 0 <= dim < tensor.dim():
                raise ValueError(f"the first input must be a tensor that has the batch in its dimension {dim}")
            return tensor.shape[dim]
    raise ValueError("the model has no tensor among its inputs, and so no batch size")


def resized(work: Work, snapshot: Snapshot, dim: int, size: int) -> Work:
    """Each input, and each target that the loss holds, whose size in `dim` is the batch's, repeats its samples.

    The snapshot of the example will put back what lies inside the caller's containers.
    """
    resize = _Resize(dim, batch_of(work, dim), size)
    new = {id(tensor): resize(tensor) for tensor in reachable_tensors(work.example.data())}
    snapshot.replace(new)

    def loss(output: Any) -> Tensor:
        with resize:
            return work.loss(output)  # type: ignore[misc]

    return work._replace(example=work.example.replaced(new), loss=work.loss and loss)


def _has_room_after_each_sample(tensor: Tensor) -> bool:
    """As the filled part of a preallocated cache has, for the step to write to."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape[1:], tensor.stride()[1:], strict=True))
    return tensor.stride(0) > last + 1


class _Resize(torch.overrides.TorchFunctionMode):
    """As a mode, it resizes the real tensors that a function brings with it. Those of the run itself are deferred."""

    def __init__(self, dim: int, old: int, new: int) -> None:
        super().__init__()
        self._dim, self._old, self._new = dim, old, new
        self._made: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._made:
            is_batch = not isinstance(tensor, nn.Parameter) and tensor.shape[self._dim :][:1] == (self._old,)
            result = self._repeated(tensor) if is_batch and self._new != self._old else tensor
            self._made |= {id(tensor): (tensor, result), id(result): (result, result)}
        return self._made[id(tensor)][1]

    def _repeated(self, tensor: Tensor) -> Tensor:
        shape = [self._new if axis == self._dim else size for axis, size in enumerate(tensor.shape)]

        def values() -> Tensor:
            return tensor.detach().index_select(self._dim, torch.arange(self._new, device=tensor.device) % self._old)

        with torch.utils._python_dispatch._disable_current_modes():
            if tensor.is_meta and self._dim == 0 and _has_room_after_each_sample(tensor):
                whole = tensor.new_empty(self._new * tensor.stride(0))
                return whole.as_strided(shape, tensor.stride()).requires_grad_(tensor.requires_grad)
            if tensor.is_meta:
                return tensor.new_empty(shape).requires_grad_(tensor.requires_grad)
            return promised(shape, tensor.dtype, tensor.device, values).requires_grad_(tensor.requires_grad)

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return func(*map_tensors(self._if_real, args), **map_tensors(self._if_real, kwargs or {}))

    def _if_real(self, tensor: Tensor) -> Tensor:
        is_the_runs = isinstance(tensor, Deferred) or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        return tensor if is_the_runs else self(tensor)
