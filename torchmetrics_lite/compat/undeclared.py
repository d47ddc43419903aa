"""State that a subclass keeps in plain attributes, with no `add_state`. Its own `reset` shows which those are."""

import copy
from collections import deque
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import attributes, trees
from torchmetrics_lite.compat.attributes import States

_DEPTH = 4  # of containers within containers, to which a write in place is seen
_BY_NAME = {"_buffers", "_modules"}  # whose entries are attributes too
_OF_THE_BASE = (*attributes.PASSING, attributes.AS_PICKLED, "_defaults", "_reductions", "_persistent_states")
_NO_STATE = {*_OF_THE_BASE, *vars(nn.Module())} - _BY_NAME
_SEQUENCES = (list, tuple, deque)

_emptied: set[tuple[type, str]] = set()  # the containers that a class's `reset` empties. Their items need no copy


def has_state(metric: Any) -> bool:
    """Whether its own `reset` would take something from a plain attribute."""
    taken = trees.with_empty_attributes([metric], lambda: reset_apart(metric)) if metric._own_reset else {}
    vars(metric).update(taken)
    return bool(taken)


def reset_apart(metric: Any) -> States:
    """Run the metric's `reset` on copies of its plain attributes, and return the originals of those that it changed."""
    own, states, named = vars(metric), attributes.states_of(metric), _named_by_reset(metric.__class__)
    before = {name: value for name, value in own.items() if name not in states and name not in _NO_STATE}

    def stand_in(name: str, value: Any) -> Any:
        if name in _BY_NAME:
            return {key: stand_in(key, item) for key, item in value.items()}
        if (named is None or name in named) and (type(metric), name) not in _emptied:
            return _copied(value, _DEPTH)
        return copy.copy(value) if isinstance(value, list | deque | dict | set) else value

    taken: States = {}
    try:
        own.update({name: stand_in(name, value) for name, value in before.items()})
        metric.reset()
        taken = {name: value for name, value in before.items() if not _alike(value, own.get(name), _DEPTH + 1)}
    finally:
        own.update({name: value for name, value in before.items() if name not in taken})
    _emptied.update((type(metric), n) for n in taken if isinstance(own.get(n), list | deque | dict) and not own[n])
    return taken


@cache
def _named_by_reset(cls: type) -> set[str] | None:
    """The names in the code of a class's `reset`, and of its methods that this names. None if it could reach any."""
    names, pending = {"reset"}, ["reset"]
    for name in pending:
        for method in (vars(base).get(name) for base in cls.__mro__ if not is_ours(base) and base is not nn.Module):
            method = getattr(method, "fget", method)
            codes = [code] if (code := getattr(getattr(method, "__wrapped__", method), "__code__", None)) else []
            for code in codes:
                codes += [inner for inner in code.co_consts if hasattr(inner, "co_names")]
                pending += set(code.co_names) - names
                names.update(code.co_names)
    return None if names & {"getattr", "vars", "__dict__", "buffers", "children"} else names


def _copied(value: Any, depth: int) -> Any:
    """A copy of whatever a `reset` could write to in place."""
    if isinstance(value, Tensor | np.ndarray) and not isinstance(value, nn.Parameter):
        return value.clone() if isinstance(value, Tensor) else value.copy()
    if not depth or not _is_container(value):
        return value
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_copied(item, depth - 1) for item in value])
    try:
        other = copy.copy(value)
    except TypeError:  # such as a file
        return value
    if other is value:  # such as a logger
        return value
    if isinstance(value, list | deque):
        other.clear()
        other.extend(_copied(item, depth - 1) for item in value)
    elif not isinstance(value, set):
        for key, item in _entries(value).items():
            _entries(other)[key] = _copied(item, depth - 1)
    return other


def _alike(first: Any, second: Any, depth: int) -> bool:
    if first is second:
        return True
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        fit = (first.shape, first.dtype, first.device) == (second.shape, second.dtype, second.device)
        return fit and torch.allclose(first.to_dense(), second.to_dense(), 0, 0, equal_nan=True)
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    if not depth or not (_is_container(first) and _is_container(second)) or isinstance(first, set):
        return isinstance(first, set) and first == second
    first, second = (items if isinstance(items, _SEQUENCES) else _entries(items).values() for items in (first, second))
    return len(first) == len(second) and all(_alike(*pair, depth - 1) for pair in zip(first, second, strict=True))


def _is_container(value: Any) -> bool:
    """An object contains its attributes. A metric is set aside in its own way."""
    if isinstance(value, list | deque | set | dict) or type(value) is tuple or hasattr(type(value), "_make"):
        return True
    is_apart = is_ours(type(value)) or (isinstance(value, nn.Module) and bool(trees.metrics_in(value)))
    is_code = isinstance(value, Tensor | ModuleType) or (callable(value) and not isinstance(value, nn.Module))
    return hasattr(value, "__dict__") and not (is_apart or is_code)


def _entries(container: Any) -> dict[Any, Any]:
    return container if isinstance(container, dict) else getattr(container, "__dict__", {})
