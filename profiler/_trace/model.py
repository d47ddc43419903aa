"""Getting from what the user passes to a plain module, and the names of its parts."""

import copy
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from profiler._count.operators import PLAIN_TENSORS, is_dense, packed_tensors, storage_of
from profiler._trace.example import Example
from profiler._trace.interrupts import interruptible
from profiler._trace.snapshot import Snapshot, attributes, has_own_data, isolated, reachable_tensors
from profiler._trace.undo import Undo

# Children that only store their parent's weights.
_STORES = ("parametrizations", "_packed_params", "_all_weight_values")


def _is_exported(model: Any) -> bool:
    return (export := sys.modules.get("torch.export")) is not None and isinstance(model, export.ExportedProgram)


def is_function(model: Any) -> bool:
    """Whether it is a function, a method or another callable that is no module. A class is taken for a mistake."""
    return callable(model) and not isinstance(model, (nn.Module, type)) and not _is_exported(model)


def unwrap(model: Any) -> nn.Module:
    """The module inside an exported program, or under `torch.compile` and data-parallel wrappers."""
    if _is_exported(model):
        return model.module()
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module or an exported program, not {type(model).__name__}")
    if isinstance(model, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        return unwrap(model.module)
    return unwrap(model._orig_mod) if "_orig_mod" in model._modules else model


def compiled_form(model: Any) -> nn.Module | None:
    """What `torch.compile` made of the model, if that is among the wrappers that `unwrap` takes off."""
    while isinstance(model, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        model = model.module
    return model if "_orig_mod" in getattr(model, "_modules", ()) else None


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


def has_lazy_modules(model: nn.Module) -> bool:
    lazy = nn.modules.lazy.LazyModuleMixin
    return any(isinstance(module, lazy) and module.has_uninitialized_params() for module in model.modules())


def initialise(model: nn.Module, forward: Callable[..., Any], example: Example) -> None:
    """Give the lazy modules of a copy their shapes, by a first forward."""
    example = example.with_values()

    def first_forward(snapshot: Snapshot, _: Undo) -> None:
        with snapshot.guard():
            model.eval()
            interruptible(forward, *example.args, **example.kwargs)

    isolated((example,), first_forward)


def _scales(weight: Tensor) -> list[Tensor]:
    """What a quantised parameter keeps in attributes of its own, as those of bitsandbytes do."""
    if type(weight) in PLAIN_TENSORS or not has_own_data(weight) or weight.requires_grad:
        return []
    found = reachable_tensors([value for value in vars(weight).values() if not isinstance(value, nn.Module)])
    return [tensor for tensor in found if storage_of(tensor) is not storage_of(weight)]


def _has_gradient(module: nn.Module) -> bool:
    return any(parameter.requires_grad and parameter.grad is not None for parameter in module.parameters())


class Tree:
    """A model's modules: their names, their kinds, and the weights that each owns."""

    def __init__(self, model: nn.Module, function: str | None = None) -> None:
        self._function = function  # the name of what runs in place of the model's forward
        self.modules: dict[str, nn.Module] = {}
        self.names: dict[int, list[str]] = defaultdict(list)  # a shared module has several
        self.owners: dict[int, list[nn.Module]] = defaultdict(list)  # by the storage of a parameter or a buffer
        # A module's own. A shared or tied tensor belongs to its first owner.
        self.parameters: dict[str, list[Tensor]] = {}
        self.buffers: dict[str, list[Tensor]] = {}
        self.unshaped: list[str] = []  # lazy modules that the forward never reached
        self.has_frozen_code = False
        self._counted: set[tuple] = set()
        self._storages: list[Any] = []
        self._add("", model)

    def _add(self, name: str, module: nn.Module) -> None:
        if "_orig_mod" in module._modules:
            module = unwrap(module)
        self.modules[name] = module
        self.parameters[name], self.buffers[name] = [], []
        if id(module) not in self.names:
            self._collect(name, module, module)
        self.names[id(module)].append(name)
        for key, child in module._modules.items():
            if child is not None and key not in _STORES:
                self._add(f"{name}.{key}" if name else key, child)

    def _collect(self, name: str, module: nn.Module, owner: nn.Module) -> None:
        parameters: list[Tensor] = [tensor for tensor in module._parameters.values() if tensor is not None]
        buffers = [tensor for tensor in module._buffers.values() if tensor is not None]
        for weight in parameters:
            buffers += _scales(weight)
        for is_buffer, tensors in enumerate((parameters, buffers)):
            for tensor in tensors:
                if type(tensor) not in PLAIN_TENSORS and nn.parameter.is_lazy(tensor):
                    self.unshaped.append(name)
                    continue
                self._storages.append(storage := storage_of(tensor))
                self.owners[id(storage)].append(owner)
                offset = tensor.storage_offset() if is_dense(tensor) else 0
                if (key := (is_buffer, id(storage), offset, tensor.numel())) not in self._counted:
                    self._counted.add(key)
                    (self.buffers if is_buffer else self.parameters)[name].append(tensor)
        if torch.ScriptObject in map(type, values := attributes(module).values()):
            self.parameters[name] += packed_tensors([value for value in values if type(value) is torch.ScriptObject])
        if isinstance(module, torch.jit.ScriptModule) and not hasattr(module, "training"):
            self.has_frozen_code = True  # torch.jit.freeze has made the weights constants of the code
            constants = module.code_with_constants[1].const_mapping.values()
            self.parameters[name] += [tensor for tensor in constants if isinstance(tensor, Tensor)]
        stores = [child for key, child in module._modules.items() if key in _STORES and child is not None]
        for part in stores if module is owner else module.children():
            self._collect(name, part, owner)

    def kind(self, name: str) -> str:
        if self._function and not name:
            return self._function
        module = self.modules[name]
        if isinstance(module, torch.jit.ScriptModule):
            return str(module.original_name)
        return type(module).__name__

    def skipped_members(self) -> list[str]:
        """After a backward pass: the trainable members of a list that it missed, unlike others of their class."""
        skipped = []
        for name, members in self.modules.items():
            if isinstance(members, nn.ModuleList):
                trainable = {k: m for k, m in members.named_children() if any(p.requires_grad for p in m.parameters())}
                reached = {type(member) for member in trainable.values() if _has_gradient(member)}
                skipped += [
                    f"{name}.{key}".removeprefix(".")
                    for key, member in trainable.items()
                    if type(member) in reached and not _has_gradient(member)
                ]
        return skipped

    def is_leaf(self, name: str) -> bool:
        if self._function and not name:
            return False
        return all(child is None or key in _STORES for key, child in self.modules[name]._modules.items())
