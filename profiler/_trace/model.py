"""Getting from what the user passes to a plain module, its arguments, and the names of its parts."""

import copy
import inspect
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from profiler._count.operators import is_dense, packed_tensors, storage_of
from profiler._trace.snapshot import attributes, evaluating, reachable_tensors

# Children that only store their parent's weights.
_STORES = ("parametrizations", "_packed_params", "_all_weight_values")


class Example(NamedTuple):
    """The arguments of one forward."""

    args: tuple
    kwargs: dict[str, Any]

    def __str__(self) -> str:
        keywords = (f"{name}={shapes_of(value)}" for name, value in self.kwargs.items())
        return ", ".join([*map(shapes_of, self.args), *keywords])


def shapes_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{'[nested]' if value.is_nested else list(value.shape)}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(shapes_of, value[:8]))}{', ...' * (len(value) > 8)}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {shapes_of(item)}' for key, item in value.items())}}}"
    return repr(value) if value is None or isinstance(value, (int, float)) else type(value).__name__


def unwrap(model: Any) -> nn.Module:
    """The module inside an exported program, or under `torch.compile` and data-parallel wrappers."""
    export = sys.modules.get("torch.export")
    if export is not None and isinstance(model, export.ExportedProgram):
        return model.module()
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module or an exported program, not {type(model).__name__}")
    if isinstance(model, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        return unwrap(model.module)
    return unwrap(model._orig_mod) if "_orig_mod" in model._modules else model


def example_for(model: nn.Module, inputs: Any, kwargs: Mapping[str, Any] | None, input_size: Any = None) -> Example:
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise TypeError(f"kwargs must be a dict of the forward's keyword arguments, not {type(kwargs).__name__}")
    kwargs = dict(kwargs or {})
    if input_size is not None:
        if inputs is not None:
            raise ValueError("give either inputs or input_size, not both")
        return Example(random_inputs(model, input_size), kwargs)
    if inputs is None:
        if not kwargs:
            raise ValueError("give the model's inputs, or kwargs, or input_size such as (1, 3, 224, 224)")
        return Example((), kwargs)
    if isinstance(inputs, torch.Size):
        raise TypeError(f"inputs is a shape; pass a tensor, or input_size={tuple(inputs)}")
    if type(inputs) is tuple:
        return Example(inputs, kwargs)
    if isinstance(inputs, Mapping) and inputs and set(inputs) <= _parameter_names(model):
        return Example((), {**inputs, **kwargs})
    return Example((inputs,), kwargs)


def _parameter_names(model: nn.Module) -> set[str]:
    try:
        return set(inspect.signature(model.forward).parameters)
    except (TypeError, ValueError):  # a scripted forward
        return set()


def random_inputs(model: nn.Module, input_size: Any) -> tuple[Tensor, ...]:
    """One tensor for each shape, with the device and the floating-point dtype of the model's weights."""
    several = isinstance(input_size, Sequence) and input_size and isinstance(input_size[0], (tuple, list))
    shapes = input_size if several else [input_size]
    for shape in shapes:
        if not isinstance(shape, (tuple, list)) or not shape or not all(type(n) is int and n > 0 for n in shape):
            raise ValueError(f"input_size must be a shape such as (1, 3, 224, 224), or several, not {input_size!r}")
    weights = (tensor for source in (model.parameters(), model.buffers()) for tensor in source)
    like = next((tensor for tensor in weights if tensor.is_floating_point()), torch.empty(0))
    if like.is_meta:
        return tuple(torch.empty(shape, dtype=like.dtype, device="meta") for shape in shapes)
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.rand(shape, generator=generator, device="cpu").to(like.device, like.dtype) for shape in shapes)


def clone(model: nn.Module) -> nn.Module:
    """A deep copy, also of the tensors that `deepcopy` refuses: computed weights, and lazy buffers."""
    memo: dict[int, Any] = {}
    for tensor in reachable_tensors(model):
        if isinstance(tensor, nn.UninitializedBuffer):
            memo[id(tensor)] = nn.UninitializedBuffer(device=tensor.device, dtype=tensor.dtype)  # type: ignore[call-arg]
        elif not tensor.is_leaf:
            memo[id(tensor)] = tensor.detach().clone()
    with torch.inference_mode(False):
        return copy.deepcopy(model, memo)


def initialised(model: nn.Module, example: Example) -> nn.Module:
    """The model itself or, if it has lazy modules, a copy in which a first forward has given them their shapes."""
    lazy = nn.modules.lazy.LazyModuleMixin
    if not any(isinstance(module, lazy) and module.has_uninitialized_params() for module in model.modules()):
        return model
    model = clone(model)
    with evaluating(nn.Module(), example) as snapshot, snapshot.guard():
        model.eval()(*example.args, **example.kwargs)
    return model


class Tree:
    """A model's modules: their names, their kinds, and the weights that each owns."""

    def __init__(self, model: nn.Module) -> None:
        self.modules: dict[str, nn.Module] = {}
        self.names: dict[int, list[str]] = defaultdict(list)  # a shared module has several
        self.owners: dict[int, list[nn.Module]] = defaultdict(list)  # by the storage of a parameter or a buffer
        self.params: dict[str, int] = {}  # a module's own; a shared or tied parameter belongs to its first owner
        self.unshaped: list[str] = []  # lazy modules that the forward never reached
        self.has_frozen_code = False
        self._counted: set[tuple] = set()
        self._storages: list[Any] = []
        self._add("", model)

    def _add(self, name: str, module: nn.Module) -> None:
        if "_orig_mod" in module._modules:
            module = unwrap(module)
        self.modules[name] = module
        self.params[name] = 0 if id(module) in self.names else self._count(name, module, module)
        self.names[id(module)].append(name)
        for key, child in module._modules.items():
            if child is not None and key not in _STORES:
                self._add(f"{name}.{key}" if name else key, child)

    def _count(self, name: str, module: nn.Module, owner: nn.Module) -> int:
        total = 0
        for index, tensor in enumerate([*module._parameters.values(), *module._buffers.values()]):
            if tensor is None:
                continue
            if nn.parameter.is_lazy(tensor):
                self.unshaped.append(name)
                continue
            self._storages.append(storage := storage_of(tensor))
            self.owners[id(storage)].append(owner)
            if index < len(module._parameters):
                key = (id(storage), tensor.storage_offset() if is_dense(tensor) else 0, size := tensor.numel())
                total += 0 if key in self._counted else size
                self._counted.add(key)
        if torch.ScriptObject in map(type, values := attributes(module).values()):
            total += sum(
                tensor.numel() for tensor in packed_tensors([v for v in values if type(v) is torch.ScriptObject])
            )
        if isinstance(module, torch.jit.ScriptModule) and not hasattr(module, "training"):
            self.has_frozen_code = True  # torch.jit.freeze has made the weights constants of the code
            total += sum(
                tensor.numel()
                for tensor in module.code_with_constants[1].const_mapping.values()
                if isinstance(tensor, Tensor)
            )
        stores = [child for key, child in module._modules.items() if key in _STORES and child is not None]
        for part in stores if module is owner else module.children():
            total += self._count(name, part, owner)
        return total

    def kind(self, name: str) -> str:
        module = self.modules[name]
        if isinstance(module, torch.jit.ScriptModule):
            return str(module.original_name)
        return type(module).__name__

    def is_leaf(self, name: str) -> bool:
        return all(child is None or key in _STORES for key, child in self.modules[name]._modules.items())
