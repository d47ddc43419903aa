"""What PyTorch's operators look like from a dispatch mode: their arguments, and which of them they read and write."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

PLAIN_TENSORS = frozenset({Tensor, torch.nn.Parameter})
_SCALARS = frozenset({int, bool, float, type(None)})
_COMPOSITE = DispatchKey.CompositeImplicitAutograd
_AUTOCASTS = [getattr(DispatchKey, f"Autocast{kind}") for kind in ("CPU", "CUDA", "XPU", "MPS", "PrivateUse1")]
_FAMILIES = {"transformers.grouped_mm_fallback": "_grouped_mm"}  # what a mixture of experts runs on older torch
_SPARSE_PARTS: dict[torch.layout, tuple[Callable[[Tensor], Tensor], ...]] = {
    torch.sparse_coo: (Tensor._indices, Tensor._values),
    **dict.fromkeys((torch.sparse_csr, torch.sparse_bsr), (Tensor.crow_indices, Tensor.col_indices, Tensor.values)),
    **dict.fromkeys((torch.sparse_csc, torch.sparse_bsc), (Tensor.ccol_indices, Tensor.row_indices, Tensor.values)),
}


def key_set(*keys: DispatchKey) -> DispatchKeySet:
    return functools.reduce(DispatchKeySet.add, keys, DispatchKeySet(DispatchKey.Undefined))


class OperatorMode(TorchDispatchMode):
    """Sends each operator that this thread runs to `handler(func, args, kwargs)`."""

    supports_higher_order_operators = True

    def __init__(self, handler: Callable[[Any, tuple, dict], Any]) -> None:
        self.handler = handler

    # The base class also keeps global flags, which is slower, and which an interrupt could leave set.
    def __enter__(self) -> "OperatorMode":
        torch._C._push_on_torch_dispatch_stack(self)
        return self

    def __exit__(self, *error: object) -> None:
        torch._C._pop_torch_dispatch_stack(None)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports the compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return self.handler(func, args, kwargs or {})


def _hide_from_compiler(function: Callable[..., Any]) -> None:
    """Keep the compiler from tracing a function and all that it calls, without importing it. It takes torch 2.7."""
    frames: Any = torch._C._dynamo.eval_frame
    if hasattr(frames, "_FrameExecStrategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


_hide_from_compiler(OperatorMode.__torch_dispatch__)  # a forward may be the first to load it, as `torch.cond` does


class Operator:
    """The facts about one overload of an operator, read from its schema."""

    arguments: tuple[str, ...] = ()
    defaults: tuple[tuple[str, Any], ...] = ()
    written: tuple[str, ...] = ()  # the arguments that it changes
    changed: tuple[tuple[int, str], ...] = ()  # those and a norm's statistics, each with its position
    unread: tuple[str, ...] = ()  # those of which it takes only the shape
    is_view: bool = False
    is_plain_view: bool = False  # one of torch's own, which never copies
    is_composite: bool = False  # defined in terms of other operators
    autocasts_of_parts: Any = None  # if it is composite: the keys of the autocasts that have no rule for it as a whole
    is_pointwise: bool = False
    is_random: bool = False
    is_allocation: bool = False  # it leaves its output unwritten

    def __init__(self, func: Any, name: str, family: str, **facts: Any) -> None:
        self.func = func
        self.name = name  # "aten.relu_"
        self.family = family  # "relu": also for its in-place variant. Only aten's operators lose their namespace
        vars(self).update(facts)

    def bind(self, args: tuple | list, kwargs: dict) -> dict[str, Any]:
        """The arguments by name, defaults included. The first is always called `input`."""
        named = dict(zip(self.arguments or map(str, range(len(args))), args, strict=False), **kwargs)
        for name, default in self.defaults:
            named.setdefault(name, default)
        return named

    def reads(self, named: dict[str, Any]) -> list[Tensor]:
        return tensors_in([value for name, value in named.items() if name not in self.unread])

    def writes(self, named: dict[str, Any]) -> list[Tensor]:
        return tensors_in([named[name] for name in self.written])

    def changes(self, args: tuple | list, kwargs: dict) -> list[Tensor]:
        """What it may write. The norms' schemas do not admit that they update their statistics."""
        if not self.changed:
            return []
        return tensors_in([args[index] if index < len(args) else kwargs.get(name) for index, name in self.changed])

    def decompose(self, args: tuple, kwargs: dict) -> Any:
        # Not func.decompose, which prefers Python versions that exist only once the compiler has been imported.
        return self.func._op_dk(_COMPOSITE, *args, **kwargs)


@functools.cache
def describe(func: Any) -> Operator:
    if not isinstance(func, torch._ops.OpOverload):
        return Operator(func, f"higher_order.{func.name()}", f"higher_order.{func.name()}")
    schema = func._schema
    name = schema.name.replace("::", ".")
    family = _FAMILIES.get(name, name.removeprefix("aten."))
    if not family.endswith("__"):
        family = family.removesuffix("_")
    arguments = {
        "input" if index == 0 and not argument.kwarg_only else argument.name: argument
        for index, argument in enumerate(schema.arguments)
    }
    if len(arguments) < len(schema.arguments):  # a later argument is called `input` too
        arguments = {argument.name: argument for argument in schema.arguments}
    unread = [key for key, argument in arguments.items() if argument.is_out]
    if func.namespace == "aten":
        if family.endswith("_like") or family.startswith("new_") or family in ("copy", "fill", "zero"):
            unread.append("input")
        elif family.endswith("_as") or family == "to":
            unread.append("other")
    written = tuple(key for key, argument in arguments.items() if argument.alias_info and argument.alias_info.is_write)
    plain = getattr(torch.ops.aten, family, None) if func.namespace == "aten" else None
    relatives = (getattr(plain, overload) for overload in plain.overloads()) if plain is not None else ()
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    is_view = bool(func.is_view) or torch.Tag.inplace_view in func.tags
    has_parts = has_kernel(_COMPOSITE) and not is_view
    return Operator(
        func,
        name,
        family,
        arguments=tuple(arguments),
        defaults=tuple((key, arg.default_value) for key, arg in arguments.items() if arg.has_default_value()),
        written=written,
        changed=tuple(item for item in enumerate(arguments) if item[1] in (*written, "running_mean", "running_var")),
        unread=tuple(unread),
        is_view=is_view,
        is_plain_view=is_view and func.namespace == "aten" and not has_kernel(_COMPOSITE) and family != "lift_fresh",
        is_composite=has_kernel(_COMPOSITE),
        autocasts_of_parts=key_set(*(key for key in _AUTOCASTS if not has_kernel(key))) if has_parts else None,
        is_pointwise=any(torch.Tag.pointwise in relative.tags for relative in itertools.chain([func], relatives)),
        is_random=torch.Tag.nondeterministic_seeded in func.tags,
        is_allocation=func.namespace == "aten" and "empty" in family,
    )


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in a value or in nested lists and tuples, in order."""
    if not isinstance(value, (list, tuple)):
        return [value] if isinstance(value, Tensor) else []
    found = []
    for item in value:
        if (kind := type(item)) in _SCALARS:
            continue
        if issubclass(kind, (list, tuple)):
            found += tensors_in(item)
        elif isinstance(item, Tensor):
            found.append(item)
    return found


def packed_tensors(value: Any) -> Iterator[Tensor]:
    """The weights and biases inside the script objects in which quantised layers keep them."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from packed_tensors(item)
    elif isinstance(value, torch.ScriptObject):
        packed: Any = value
        if ".classes.quantized." in (kind := packed._type().qualified_name()) or ".classes.rnn." in kind:
            state = packed.unpack() if "unpack" in packed._method_names() else packed.__getstate__()
            yield from list(packed_tensors(state)) or tensors_in(state)


def parameter_count(parameter: Tensor) -> int:
    """bitsandbytes packs two 4-bit weights into a byte, and keeps their shape beside them."""
    shape = getattr(getattr(parameter, "quant_state", None), "shape", None)
    return parameter.numel() if shape is None else math.prod(shape)


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def storage_of(tensor: Tensor) -> Any:
    """An object whose identity a tensor shares with its views and with nothing else."""
    if type(tensor) not in PLAIN_TENSORS and (slot := getattr(tensor, "_deferred_slot", None)) is not None:
        return slot.storage
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # sparse and oneDNN tensors have none
        return tensor


def nbytes(tensor: Tensor) -> int:
    """The bytes that a tensor's elements occupy: a broadcast dimension repeats the same ones."""
    if type(tensor) is Tensor and tensor.layout is torch.strided and tensor.is_contiguous():
        return tensor.numel() * tensor.element_size()
    if hasattr(tensor, "__tensor_flatten__"):  # a wrapper, such as a weight that is stored in fewer bits
        return sum(nbytes(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0])
    if tensor.layout in _SPARSE_PARTS:
        return sum(nbytes(part(tensor)) for part in _SPARSE_PARTS[tensor.layout])
    elements = tensor.numel()
    if elements and is_dense(tensor) and 0 in (strides := tensor.stride()):
        for size, stride in zip(tensor.shape, strides, strict=True):
            elements //= 1 if stride else size
    return elements * tensor.element_size()
