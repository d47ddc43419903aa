"""Leaving a model and its inputs exactly as they were, whatever the forward does to them."""

import functools
import operator
import random
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from profiler._count.operators import OperatorMode, describe, is_dense, storage_of, tensors_in
from profiler._trace.interrupts import handle_signals
from profiler._trace.ranks import answer_alone, is_collective
from profiler._trace.undo import Undo

_T = TypeVar("_T")
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})
_CONTAINERS = frozenset({dict, OrderedDict, list, set})
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
_MAX_ARRAY_BYTES = 2**20  # writes to an array cannot be seen coming, so each is copied; a data set should not be
# Through plain objects: enough for a pair of key-value caches and their layers. A module counts as the first, which
# leaves too few to crawl the data of a trainer that it refers to.
_HOPS = 3


class _Reachable:
    """Every tensor, scripted module, array, generator and mutable container that can be reached from the roots.

    An object's attribute dict is one of the containers. What is in `seen`, by its id, is passed by, and the rest is
    added to it. `opens_tensors` also follows the attributes of tensors.
    """

    def __init__(self, roots: tuple, seen: dict[int, Any], opens_tensors: bool) -> None:
        self.tensors: list[Tensor] = []
        self.modules: list[nn.Module] = []
        self.scripted: list[torch.jit.ScriptModule] = []
        self.containers: list[Any] = []
        self.arrays_and_generators: list[Any] = []
        self.empty: list[Any] = []  # apart, since each module has a dozen for hooks
        pending: deque[tuple[Any, int]] = deque([(roots, 0)])
        while pending:
            values, hops = pending.popleft()
            for value in values:
                kind = type(value)
                if kind in _ATOMS:
                    continue
                if kind in _CONTAINERS and not value:
                    self.empty.append(value)
                elif (key := id(value)) not in seen:
                    seen[key] = value
                    if kind is dict:
                        self.containers.append(value)
                        pending.append((value.values(), hops))
                    elif issubclass(kind, tuple):
                        pending.append((value, hops))
                    elif isinstance(value, Tensor):
                        self.tensors.append(value)
                        if opens_tensors and not (own := vars(value)):
                            self.empty.append(own)
                        elif opens_tensors and "_deferred_slot" not in own:
                            pending.append(((own,), hops))
                    elif (found := self._visit(value, hops)) is not None:
                        pending.append(found)

    def _visit(self, value: Any, hops: int) -> tuple[Any, int] | None:
        """Note the value, and give those inside it with the number of plain objects that lead to them."""
        if isinstance(value, (dict, list, set, deque)):
            self.containers.append(value)
            return (value.values() if isinstance(value, dict) else value), hops
        if isinstance(value, torch.jit.ScriptModule):
            self.scripted.append(value)
            return [vars(value), *value.children(), *tensors_in(list(attributes(value).values()))], max(hops, 1)
        if isinstance(value, nn.Module):
            self.modules.append(value)
            return [vars(value)], max(hops, 1)
        if isinstance(value, (np.ndarray, *_GENERATORS)):
            self.arrays_and_generators.append(value)
        elif hops < _HOPS and is_plain_object(value):
            slots = [name for base in type(value).__mro__ for name in getattr(base, "__slots__", ())]
            return [getattr(value, name, None) for name in ("__dict__", *slots)], hops + 1
        return None


def is_plain_object(value: Any) -> bool:
    """Not a class or a function, nor one of the standard library's objects, such as a logger or a queue."""
    package = str(type(value).__module__).partition(".")[0]
    return isinstance(value, SimpleNamespace) or not (isinstance(value, type) or package in sys.stdlib_module_names)


def reachable_tensors(*roots: Any) -> list[Tensor]:
    return _Reachable(roots, {}, opens_tensors=False).tensors


def has_own_data(tensor: Tensor) -> bool:
    """Not a wrapper, whose data lie in other tensors or nowhere."""
    return type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__


def attributes(module: nn.Module) -> dict[str, Any]:
    """A module's own attributes. A scripted one keeps them in C++."""
    if isinstance(module, torch.jit.ScriptModule):
        found = torch._C._jit_debug_module_iterators(module._c)["named_attributes"]  # type: ignore[attr-defined]
        return {name: value for name, value in found if not isinstance(value, torch._C.ScriptModule)}
    return vars(module)


def _contents(container: Any) -> list:
    """A flat list, which is quick to compare: of a dict, its keys and then its values."""
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _changed(containers: list[tuple[Any, list]]) -> list[tuple[Any, list]]:
    """Of containers with what each held, those that now hold something else."""
    return [
        (container, before)
        for container, before in containers
        if len(now := _contents(container)) != len(before) or not all(map(operator.is_, now, before))
    ]


def _refill(container: Any, contents: list) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents, contents[len(contents) // 2 :], strict=False):
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)


def _storages(tensors: list[Tensor]) -> list[Any]:
    """The memory of the dense ones, and that of the tensors inside a wrapper."""
    found = []
    for tensor in tensors:
        if has_own_data(tensor):
            found += [storage_of(tensor)] if is_dense(tensor) else []
        elif hasattr(tensor, "__tensor_flatten__"):
            found += _storages(tensors_in([getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]))
    return found


def _bytes(storage: Any) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def _set_version(tensor: Tensor, version: int) -> None:
    """A graph that awaits its backward pass refuses a tensor whose count of writes has gone up."""
    preserved = torch.autograd._unsafe_preserve_version_counter(tensor)
    vars(preserved).update(prev_versions=(version,), prev_version=version)  # torch 2.6 has the second name
    preserved.__exit__()


def _restorer(value: Any) -> Callable[[], None] | None:
    """A function that gives an array or a generator its present state again."""
    if isinstance(value, np.ndarray):
        is_saved = value.flags.writeable and value.nbytes <= _MAX_ARRAY_BYTES
        return functools.partial(np.copyto, value, value.copy()) if is_saved else None
    if isinstance(value, np.random.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, random.Random):
        return None if isinstance(value, random.SystemRandom) else functools.partial(value.setstate, value.getstate())
    return functools.partial(value.set_state, value.get_state())


class Snapshot:
    """The attributes, containers and tensors that some objects hold. A tensor is copied only before it is written."""

    def __init__(self, *roots: Any) -> None:
        self.tensors: list[Tensor] = []
        self._seen: dict[int, Any] = {}
        self._empty: list[Any] = []
        self._containers: list[tuple[Any, list]] = []
        self._scripted: list[tuple[Any, dict[str, Any]]] = []
        self._classes: list[tuple[Any, type]] = []  # a lazy module changes its own, and those of its parameters
        self._aliases: list[tuple[Tensor, Tensor, bool]] = []
        self._grads: list[tuple[Tensor, Tensor | None]] = []
        self._versions: list[tuple[Tensor, int]] = []
        self._restorers: list[Callable[[], None]] = []
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # the run's own storages
        self.include(*roots)

    def include(self, *roots: Any) -> list[Tensor]:
        """Add what these hold, as it is now, unless the snapshot has it already. Gives the tensors that are new."""
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            found = _Reachable(roots, self._seen, opens_tensors=True)
            grads = [(tensor, tensor.grad) for tensor in found.tensors if tensor.is_leaf]
            tensors = [*found.tensors, *(grad for _, grad in grads if grad is not None)]
            plain = [tensor for tensor in tensors if has_own_data(tensor) and is_dense(tensor)]
            self._aliases += [(tensor, tensor.data, tensor.requires_grad) for tensor in plain]
            self._versions += [(tensor, tensor._version) for tensor in plain if not tensor.is_inference()]
        self._grads += grads
        self._empty += found.empty
        self._containers += [(container, _contents(container)) for container in found.containers]
        self._scripted += [(module, attributes(module)) for module in found.scripted]
        self._classes += [(value, type(value)) for value in (*found.modules, *plain)]
        self._restorers += filter(None, map(_restorer, found.arrays_and_generators))
        self.tensors += found.tensors
        return found.tensors

    def guard(self) -> OperatorMode:
        """A context in which every operator passes through `protect`, and none reaches another rank."""
        return OperatorMode(self._run_guarded)

    def _run_guarded(self, func: Any, args: tuple, kwargs: dict) -> Any:
        handle_signals()
        if is_collective(described := describe(func)):
            with self.guard():
                return answer_alone(described, args, kwargs)
        self.protect(func, args, kwargs)
        if func is torch.ops.aten.detach.default:  # all that shows of `numpy()`, whose array may be written
            self.save(args[0])
        output = func(*args, **kwargs)
        self.note_results(output, tensors_in([args, list(kwargs.values())]))
        return output

    def protect(self, func: Any, args: tuple, kwargs: dict) -> None:
        """Save the tensors that an operator is about to write."""
        for tensor in describe(func).changes(args, kwargs):
            self.save(tensor)

    def note_results(self, output: Any, operands: list[Tensor]) -> None:
        """What an operator has allocated needs no saving. All else does, even what only a closure holds."""
        old = set(map(id, _storages(operands)))
        self._made.update({id(storage): storage for storage in _storages(tensors_in(output)) if id(storage) not in old})

    def save(self, tensor: Tensor) -> None:
        for storage in _storages([tensor]):
            if id(storage) not in self._made and id(storage) not in self._saved:
                self._saved[id(storage)] = storage, storage.clone()

    def save_smallest(self, limit: int) -> None:
        """Save tensors ahead of operators that will not be watched, as many as fit in `limit` bytes."""
        sizes = [(tensor.untyped_storage().nbytes(), tensor) for _, tensor, _ in self._aliases]
        for size, tensor in sorted(sizes, key=operator.itemgetter(0)):
            if (limit := limit - size) >= 0:
                self.save(tensor)

    def replace(self, new: Mapping[int, Any]) -> None:
        """Put other values in the place of those of these ids, in every dict and list."""
        for container, before in self._containers:
            if isinstance(container, (dict, list)) and not new.keys().isdisjoint(map(id, before)):
                for key, value in list(container.items() if isinstance(container, dict) else enumerate(container)):
                    if id(value) in new:
                        container[key] = new[id(value)]

    def rewinder(self) -> Callable[[], None]:
        """A function that restores only attributes and `requires_grad`, and so holds no old data or gradients."""
        containers = [*self._containers, *((container, []) for container in self._empty)]
        flags = [(tensor, requires_grad) for tensor, _, requires_grad in self._aliases if tensor.is_leaf]

        def rewind() -> None:
            for container, before in _changed(containers):
                _refill(container, before)
            for tensor, requires_grad in flags:
                if tensor.requires_grad != requires_grad:
                    tensor.requires_grad_(requires_grad)

        return rewind

    def _changed_containers(self) -> list[tuple[Any, list]]:
        return [*((container, []) for container in filter(None, self._empty)), *_changed(self._containers)]

    def additions(self) -> list:
        """The values that have been stored since the snapshot."""
        added = []
        for container, before in self._changed_containers():
            old = set(map(id, before))
            added += [value for value in _contents(container) if id(value) not in old]
        return added

    def restore(self) -> None:
        """It may be interrupted and called again."""
        for container, before in self._changed_containers():
            _refill(container, before)
        for module, values in self._scripted:
            for name, value in values.items():
                if isinstance(value, (Tensor, bool, int, float, str, list, tuple, dict, type(None))):
                    module._c.setattr(name, value)
        for storage, original in self._saved.values():
            if storage.nbytes() != original.nbytes():
                storage.resize_(original.nbytes())
            if storage.device.type != "cpu" or not torch.equal(_bytes(storage), _bytes(original)):
                storage.copy_(original)  # only if need be, since a mapped file may be read-only
        with torch._C.DisableTorchFunction():
            for tensor, data, requires_grad in self._aliases:
                is_moved = tensor.untyped_storage() is not data.untyped_storage()
                if is_moved or tensor.size() != data.size() or tensor.stride() != data.stride():
                    tensor.data = data
                if tensor.requires_grad != requires_grad and tensor.is_leaf:
                    tensor.requires_grad_(requires_grad)
            for tensor, grad in self._grads:
                if tensor.is_leaf and tensor.grad is not grad:
                    tensor.grad = grad
            for tensor, version in self._versions:
                if tensor._version != version:
                    _set_version(tensor, version)
        for value, kind in self._classes:
            if type(value) is not kind:
                value.__class__ = kind
        for restore in self._restorers:
            restore()


def isolated(roots: tuple, job: Callable[[Snapshot, Undo], _T], then: Callable[[], None] = lambda: None) -> _T:
    """Run a job outside inference mode; afterwards restore the roots, the random state and torch's own settings.

    Operators that may write to the roots' tensors must go through the snapshot's `guard` or `protect`. `then` is
    called once the roots are restored, before the random state is.
    """
    snapshot, undo = Snapshot(*roots), Undo()
    undo.add(random.setstate, random.getstate())
    undo.add(np.random.set_state, np.random.get_state())
    undo.add(torch.set_rng_state, torch.get_rng_state())
    for device in {tensor.device for tensor in snapshot.tensors if not tensor.is_cpu}:
        if device.type != "meta" and (backend := torch.get_device_module(device)).is_available():
            undo.add(backend.set_rng_state, backend.get_rng_state(device), device)
    undo.add(vars(parametrize).update, {"_cache": parametrize._cache, "_cache_enabled": parametrize._cache_enabled})
    undo.add(then)
    undo.add(snapshot.restore)
    undo.add(_pop_modes, torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack())

    def start() -> _T:
        vars(parametrize).update(_cache={}, _cache_enabled=0)  # the caller's `cached()` would keep this run's weights
        return job(snapshot, undo)

    # Leaving these guards restores the grad mode, the dispatch keys and more, in steps that nothing can interrupt.
    with torch._C._EnableTorchFunction(), torch._C._InferenceMode(False):
        torch.set_grad_enabled(False)
        return undo.after(start)


def _pop_modes(dispatch_modes: int, function_modes: int) -> None:
    torch.set_grad_enabled(False)
    while torch._C._len_torch_dispatch_stack() > dispatch_modes:
        torch._C._pop_torch_dispatch_stack(None)
    while torch._C._len_torch_function_stack() > function_modes:
        torch._C._pop_torch_function_stack()
