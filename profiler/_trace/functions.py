"""Profiling a function or a method: finding the modules that make up its model.

A module's method has that module. For any other function, the candidates are the modules that it refers to, which must
be known beforehand to be protected and put in eval mode. A run then shows which of them it uses, and which others.
"""

import dis
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from profiler._trace.deferred import Deferred
from profiler._trace.model import Tree, unwrap
from profiler._trace.records import IN_A_THREAD, Call
from profiler._trace.snapshot import is_plain_object

Named = list[tuple[str, Any]]

_HOPS = 3  # through attributes and items: enough for `self.pipeline.encoders[0]`, and too few to crawl a data set


class Function(NamedTuple):
    """What runs in place of a model's forward."""

    call: Callable[..., Any]
    name: str
    held: list[Any]  # what it refers to, which is restored like its inputs
    modules: list[nn.Module]  # those that it may call, with their wrappers
    parts: Named | None  # its model's modules and bare parameters; None once a run has confirmed them

    def on(self, original: nn.Module, copy: nn.Module) -> "Function":
        """The same method of a copy, in which lazy modules are to get their shapes."""
        if getattr(self.call, "__self__", None) is not original:
            raise ValueError(f"{self.name} has lazy modules whose parameters have no shapes yet: call it once first")
        return self._replace(call=types.MethodType(self.call.__func__, copy), held=[], modules=[])  # type: ignore[attr-defined]


def model_of(call: Callable[..., Any], inputs: Any, kwargs: Any) -> tuple[nn.Module, Function]:
    if isinstance(call, torch._C.ScriptMethod):
        raise TypeError(f"a scripted method does not know its module: give `lambda *x: model.{call.name}(*x)`")
    inner = _innermost(call)
    owner = inner.__self__ if inspect.ismethod(inner) else None
    given = [*enumerate(inputs if type(inputs) is tuple else [inputs]), *dict(kwargs or {}).items()]
    references = list(_references(call, set()))
    found = [item for name, value in references for item in _parts_in(name, value, _HOPS)]
    found += [(key if isinstance(key, str) else _name_of(v), v) for key, v in given if isinstance(v, nn.Module)]
    modules = [value for _, value in found if isinstance(value, nn.Module)]
    name = getattr(inner, "__name__", _name_of(inner))
    function = Function(call, name, [value for _, value in references], modules, _outermost(found))
    if owner is not None:
        function = function._replace(name=f"{_name_of(owner)}.{name}")
    if isinstance(owner, nn.Module) and len(function.parts or ()) == 1:
        return unwrap(owner), function._replace(parts=None)
    return _assembled(function.parts or []), function


def confirmed(function: Function, tree: Tree, calls: list[Call], others: Iterable[nn.Module]) -> nn.Module:
    """After a run on `tree`, the model of the parts that were used. `others` are modules that ran outside it."""
    used = {id(owner) for call in calls for block in call.reads for owner in block.owners}
    used |= {id(call.scope.module) for call in calls if call.scope.name}
    given = function.parts or []
    kept = [(name, p) for name, p in given if not isinstance(p, nn.Module) or used & set(map(id, p.modules()))]
    if any(call.operator.endswith(IN_A_THREAD) for call in calls):  # where any part may have been used
        kept = [*given]
    known = {id(parameter) for parameter in tree.modules[""].parameters()}
    for module in others:
        weights = list(module.parameters())  # those of a module that the function itself builds are deferred
        if not known.issuperset(map(id, weights)) and not any(isinstance(weight, Deferred) for weight in weights):
            kept.append((_name_of(module), module))
    kept = _outermost(kept)
    is_same = [id(part) for _, part in kept] == [id(part) for _, part in given]
    return tree.modules[""] if is_same else _assembled(kept)


def _name_of(value: Any) -> str:
    return value.__name__ if isinstance(value, type) else type(value).__name__


def _innermost(call: Any) -> Any:
    """Under its decorators and `functools.partial`."""
    call = inspect.unwrap(call, stop=inspect.ismethod)
    return _innermost(call.func) if isinstance(call, functools.partial) else call


def _references(call: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The values that a callable brings with it, by their names, and those of the helpers from its own file."""
    call = inspect.unwrap(call, stop=inspect.ismethod)
    if id(call) in seen:
        return
    seen.add(id(call))
    if isinstance(call, functools.partial):
        yield from _references(call.func, seen)
        yield from [*((_name_of(value), value) for value in call.args), *call.keywords.items()]
    elif inspect.ismethod(call):
        yield from _references(call.__self__, seen)
    elif inspect.isfunction(call):
        for name, value in _variables(call):
            is_helper = inspect.isfunction(value) and inspect.unwrap(value).__module__ == call.__module__
            if is_helper or isinstance(value, functools.partial):
                yield from _references(value, seen)
            else:
                yield name, value.__self__ if inspect.ismethod(value) else value
    else:
        yield _name_of(call) if isinstance(call, nn.Module) else "", call


def _variables(function: types.FunctionType) -> Named:
    """Its closure, its defaults and the globals that it reads. `getclosurevars` takes attributes for globals, too."""

    def global_names(code: types.CodeType) -> Iterator[str]:
        yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
        for constant in filter(inspect.iscode, code.co_consts):
            yield from global_names(constant)

    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [
        *((name, cell.cell_contents) for name, cell in cells if cell != types.CellType()),
        *((name, parameter.default) for name, parameter in inspect.signature(function).parameters.items()),
        *((name, function.__globals__.get(name)) for name in dict.fromkeys(global_names(function.__code__))),
    ]


def _parts_in(name: str, value: Any, hops: int) -> Iterator[tuple[str, Any]]:
    """The modules and parameters in a value, each named after the attribute or the key that holds it."""
    if isinstance(value, (nn.Module, nn.Parameter)):
        yield name, value
    elif hops and isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from _parts_in(f"{name}_{index}", item, hops - 1)
    elif hops and (isinstance(value, dict) or is_plain_object(value)):
        for key, item in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items():
            yield from _parts_in(str(key), item, hops - 1)


def _outermost(parts: Named) -> Named:
    """Each once, without its wrappers, and only if no other holds it."""
    unique: dict[int, tuple[str, Any]] = {}
    for name, part in parts:
        part = unwrap(part) if isinstance(part, nn.Module) else part
        unique.setdefault(id(part), (name, part))
    modules = [part for _, part in unique.values() if isinstance(part, nn.Module)]
    inside = {id(item) for m in modules for item in (*m.modules(), *m.parameters()) if item is not m}
    return [named for key, named in unique.items() if key not in inside]


def _assembled(parts: Named) -> nn.Module:
    """One module is itself the model, so that its layers keep their names. Several become the children of a new one."""
    if len(parts) == 1 and isinstance(parts[0][1], nn.Module):
        return parts[0][1]
    model, taken = nn.Module(), set()
    for name, part in parts:
        key = stem = name.replace(".", "_") or _name_of(part)
        for number in range(2, len(parts) + 1):
            key = f"{stem}_{number}" if key in taken else key
        taken.add(key)
        (model._modules if isinstance(part, nn.Module) else model._parameters)[key] = part
    return model
