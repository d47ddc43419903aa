"""The shapes of an operator's results and its cost, from the shapes of its arguments.

PyTorch's meta kernels know the answer, but most are slow Python. An operator's results depend only on its signature
(its arguments with each tensor reduced to a `TensorSpec`), so each signature is asked about once.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from profiler._count.formulas import CONVOLUTIONS, RECURRENT
from profiler._count.operators import PLAIN_TENSORS, Operator
from profiler._count.traffic import Usage, usage_of

_new: Any = tuple.__new__  # faster than a named tuple's own constructor
_META = torch.device("meta")
_PLAIN = frozenset(
    {int, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Generator}
)
# Their meta kernels accept mixed dtypes, which the real ones refuse.
_SAME_DTYPE = CONVOLUTIONS | {"linear", "matmul", "mm", "bmm", "scaled_dot_product_attention"}


class CannotDefer(RuntimeError):
    """The forward does something that cannot be followed from shapes alone."""


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "TensorSpec":
        if type(tensor) not in PLAIN_TENSORS:
            if (slot := getattr(tensor, "_deferred_slot", None)) is not None:
                return slot.spec
            if hasattr(tensor, "__tensor_flatten__"):
                raise CannotDefer(f"it uses a {type(tensor).__name__}")
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            raise CannotDefer("it uses sparse, nested or quantised tensors")
        return _new(cls, (tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype))

    def empty(self, device: torch.device) -> Tensor:
        if not self.offset:
            return torch.empty_strided(self.shape, self.stride, dtype=self.dtype, device=device)
        span = sum((size - 1) * stride for size, stride in zip(self.shape, self.stride, strict=True))
        flat = torch.empty(self.offset + max(span, 0) + 1, dtype=self.dtype, device=device)
        return flat.as_strided(self.shape, self.stride, self.offset)


class _Number(tuple):
    """A value and its type. That keeps 1.0 and True apart from 1, which they equal."""


class Result(NamedTuple):
    spec: TensorSpec
    source: int | None  # the index of the tensor argument whose memory it shares
    is_source: bool  # it is that argument itself


def freeze(values: Iterable[Any], tensors: list[Tensor]) -> tuple:
    """A hashable copy of an operator's arguments. Their tensors are appended to `tensors`."""
    frozen = []
    for value in values:
        kind = type(value)
        if kind in _PLAIN:
            frozen.append(value)
        elif issubclass(kind, (list, tuple)):
            frozen.append(freeze(value, tensors))
        elif issubclass(kind, Tensor):
            tensors.append(value)
            frozen.append(TensorSpec.of(value))
        elif issubclass(kind, (int, float, complex)):
            frozen.append(_new(_Number, (value, kind)))
        else:
            raise CannotDefer(f"it passes a {kind.__name__} to an operator")
    return tuple(frozen)


def signature_of(args: tuple, kwargs: dict, tensors: list[Tensor]) -> tuple:
    return freeze(args, tensors), freeze(kwargs.items(), tensors) if kwargs else ()


def thaw(frozen: Any, tensor: Callable[[TensorSpec], Tensor], device: Callable[[torch.device], torch.device]) -> Any:
    """The arguments that `freeze` was given, with new tensors and devices."""
    kind = type(frozen)
    if kind is TensorSpec:
        return tensor(frozen)
    if kind is tuple:
        return [thaw(item, tensor, device) for item in frozen]
    if kind is torch.device:
        return device(frozen)
    return frozen[0] if kind is _Number else frozen


@functools.lru_cache(maxsize=16384)
def infer(operator: Operator, signature: tuple, default_dtype: torch.dtype) -> tuple[Any, Usage]:
    """What it returns for the frozen `(args, kwargs.items())`, a `Result` for each tensor, and what it uses."""
    operands: list[Tensor] = []

    def operand(spec: TensorSpec) -> Tensor:
        operands.append(spec.empty(_META))
        return operands[-1]

    def result(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(result, value))
        if not isinstance(value, Tensor):
            return value
        if not value.is_meta:
            raise NotImplementedError(f"{operator.func} has no meta kernel")
        storage = value.untyped_storage()
        source = next((index for index, tensor in enumerate(operands) if tensor.untyped_storage() is storage), None)
        return Result(TensorSpec.of(value), source, source is not None and value is operands[source])

    args, items = thaw(signature, operand, lambda _: _META)
    func = operator.func
    kwargs = {name: value for name, value in items if name != "pin_memory"}
    if not operands and "device" in operator.arguments:
        kwargs["device"] = _META
    if operator.family in RECURRENT:
        output: Any = tuple(_recurrent(operator.bind(args, kwargs)))
    elif operator.family in _EVIDENT and (evident := _EVIDENT[operator.family](operator, args, operands)) is not None:
        output = evident
    elif operator.family == "_grouped_mm" and operands[0].dtype == torch.float32:  # its meta kernel wants 16 bits
        output = func(args[0].bfloat16(), args[1].bfloat16(), *args[2:], **kwargs).float()
    elif operator.family == "mkldnn_rnn_layer":
        *states, _ = func(*args, **kwargs)
        output = (*states, _lstm_workspace(operator.bind(args, kwargs)))
    elif operator.family in _SAME_DTYPE and operands[0].dtype != operands[1].dtype:
        raise RuntimeError(f"{operator.name} needs one dtype, but got {operands[0].dtype} and {operands[1].dtype}")
    else:
        output = func(*args, **kwargs)
    return result(output), usage_of(operator, args, kwargs, output)


def _empty_like(tensor: Tensor) -> Tensor:
    """On the meta device `empty_like` itself is slow Python."""
    if tensor.is_contiguous():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_META)
    return torch.empty_like(tensor)


def _batch_norm(operator: Operator, args: list, operands: list[Tensor]) -> Tensor | None:
    values, *vectors = operands
    is_valid = values.dim() > 1 and all(v.shape == values.shape[1:2] and v.dtype == values.dtype for v in vectors)
    return _empty_like(values) if is_valid else None


def _linear(operator: Operator, args: list, operands: list[Tensor]) -> Tensor | None:
    values, weight, *bias = operands
    fits = (
        weight.dim() == 2 and values.shape[-1:] == weight.shape[1:] and all(b.shape == weight.shape[:1] for b in bias)
    )
    if fits and _are_plain_floats(operands) and not operator.written:
        return torch.empty((*values.shape[:-1], len(weight)), dtype=values.dtype, device=_META)
    return None


def _elementwise(operator: Operator, args: list, operands: list[Tensor]) -> Tensor | None:
    has_only_tensors = list(map(id, args)) == list(map(id, operands))  # no scalar, and no `out`
    if has_only_tensors and _are_plain_floats(operands) and len({t.shape for t in operands}) == 1:
        return operands[0] if operator.written else _empty_like(operands[0])
    return None


def _are_plain_floats(operands: list[Tensor]) -> bool:
    return all(t.dtype == operands[0].dtype and t.is_floating_point() and t.is_contiguous() for t in operands)


# The commonest operators, whose meta kernels take longer than all a ResNet's others together. Each function gives the
# output where the arguments leave no doubt of it, and else None, so that every error is torch's own.
_EVIDENT = {"batch_norm": _batch_norm, "linear": _linear} | dict.fromkeys(("add", "mul", "relu", "silu"), _elementwise)


def _lstm_workspace(named: dict[str, Any]) -> Tensor:
    """What the CPU's LSTM keeps for its backward pass, which the meta kernel leaves empty.

    It holds four gates and an output for each step, and five tables of states or their gradients. Each table has two
    rows for each step and for the start; three are as wide as the wider of the input and the state.
    """
    sequence, hidden = named["input"], named["hidden_size"]
    steps, batch, width = sequence.shape
    elements = 5 * steps * batch * hidden + 2 * (steps + 1) * batch * (3 * max(width, hidden) + 2 * hidden)
    return sequence.new_empty(elements * sequence.element_size(), dtype=torch.uint8)


def _recurrent(named: dict[str, Any]) -> Iterator[Tensor]:
    """The outputs of a recurrent layer, whose own meta kernel would loop over the steps."""
    sequence, states = named["input"], named["hx"] if isinstance(named["hx"], list) else [named["hx"]]
    width = states[0].shape[-1] * (2 if named["bidirectional"] else 1)
    if named.get("batch_first"):  # it is computed with time first
        yield sequence.new_empty(sequence.shape[1], sequence.shape[0], width).transpose(0, 1)
    else:
        yield sequence.new_empty(*sequence.shape[:-1], width)
    yield from (state.new_empty(state.shape) for state in states)
