"""The arguments of a forward, from the several ways in which users give them."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from profiler._trace.deferred import Deferred, promised
from profiler._trace.snapshot import reachable_tensors


class Example(NamedTuple):
    """The arguments of one forward."""

    args: tuple
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        keywords = (f"{name}={shapes_of(value)}" for name, value in self.kwargs.items())
        return ", ".join([*map(shapes_of, self.args), *keywords])

    def with_values(self) -> "Example":
        """For a real run: with random numbers where only a shape was given."""
        return Example(tuple(arg.value() if isinstance(arg, Deferred) else arg for arg in self.args), self.kwargs)

    def replaced(self, new: Mapping[int, Any]) -> "Example":
        """With other values for those of these ids, also inside tuples, which a snapshot cannot change."""

        def replace(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(replace, value))
            if isinstance(value, tuple) and hasattr(value, "_make"):
                return value._make(map(replace, value))
            return new.get(id(value), value)

        return Example(replace(self.args), {name: replace(value) for name, value in self.kwargs.items()})

    def data(self) -> list[Any]:
        """The arguments, without any module that a function is given."""
        return [value for value in (*self.args, *self.kwargs.values()) if not isinstance(value, nn.Module)]

    def batch_size(self) -> int:
        """The length of the first input that is a batch. A scalar or a vector of floats is taken for one sample."""
        for value in self.data():
            if is_list_of_images(value):
                return len(value)
            for tensor in reachable_tensors(value):
                if tensor.dim() > 1 or (tensor.dim() == 1 and not (tensor.is_floating_point() or tensor.is_complex())):
                    return tensor.size(0)
        return 1


def is_list_of_images(value: Any) -> bool:
    """Detectors take their batch so."""
    return isinstance(value, list) and bool(value) and all(isinstance(v, Tensor) and v.dim() == 3 for v in value)


def shapes_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{'[nested]' if value.is_nested else list(value.shape)}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(shapes_of, value[:8]))}{', ...' * (len(value) > 8)}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {shapes_of(item)}' for key, item in value.items())}}}"
    return repr(value) if value is None or isinstance(value, (int, float)) else type(value).__name__


def readings(
    model: nn.Module,
    function: Callable[..., Any] | None,
    inputs: Any,
    kwargs: Mapping[str, Any] | None,
    input_size: Any,
) -> list[Example]:
    """What the user may mean: one example, or two for a dict that could be one argument or the keywords."""
    kwargs = dict(kwargs or {})
    if input_size is not None:
        if inputs is not None:
            raise ValueError("give either inputs or input_size, not both")
        return [Example(_unfilled(model, input_size), kwargs)]
    if inputs is None:
        if not kwargs and (function is None or not _takes_nothing(function)):
            raise ValueError("give the model's inputs, or kwargs, or input_size such as (1, 3, 224, 224)")
        return [Example((), kwargs)]
    if isinstance(inputs, torch.Size):
        raise TypeError(f"inputs is a shape; pass a tensor, or input_size={tuple(inputs)}")
    if type(inputs) is tuple:
        return [Example(inputs, kwargs)]
    whole = Example((inputs,), kwargs)
    if not isinstance(inputs, Mapping) or not inputs:
        return [whole]
    keywords = Example((), {**inputs, **kwargs})
    try:
        signature = inspect.signature(model.forward if function is None else function)
        if set(inputs) <= set(signature.parameters):
            return [keywords]
        signature.bind(**keywords.kwargs)
    except (TypeError, ValueError):  # a scripted forward, or one that does not take these keywords
        return [whole]
    return [whole, keywords]


def _takes_nothing(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def random_inputs(model: nn.Module, input_size: Any) -> tuple[Tensor, ...]:
    """One tensor for each shape, with the device and the floating-point dtype of the model's weights."""
    return Example(_unfilled(model, input_size), {}).with_values().args


def _unfilled(model: nn.Module, input_size: Any) -> tuple[Tensor, ...]:
    """The same, except that they get their memory and their values only if something asks for those."""
    several = isinstance(input_size, Sequence) and input_size and isinstance(input_size[0], (tuple, list))
    shapes = input_size if several else [input_size]
    for shape in shapes:
        if not isinstance(shape, (tuple, list)) or not shape or not all(type(n) is int and n > 0 for n in shape):
            raise ValueError(f"input_size must be a shape such as (1, 3, 224, 224), or several, not {input_size!r}")
    weights = (tensor for source in (model.parameters(), model.buffers()) for tensor in source)
    like = next((tensor for tensor in weights if tensor.is_floating_point()), torch.empty(0))
    dtype, device = like.dtype, like.device
    if like.is_meta:
        return tuple(torch.empty(shape, dtype=dtype, device=device) for shape in shapes)

    @functools.cache
    def values() -> list[Tensor]:
        generator = torch.Generator().manual_seed(0)
        return [torch.rand(shape, generator=generator, device="cpu").to(device, dtype) for shape in shapes]

    def value(index: int) -> Tensor:
        return values()[index]

    return tuple(promised(shape, dtype, device, functools.partial(value, n)) for n, shape in enumerate(shapes))
