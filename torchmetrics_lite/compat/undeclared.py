"""State that a subclass keeps in plain attributes, with no `add_state`. Its own `reset` shows which those are."""

import copy
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat import attributes, trees
from torchmetrics_lite.compat.attributes import States

_DEPTH = 3  # of containers within containers, to which a write in place is seen
_NO_STATE = {*attributes.PASSING, *vars(nn.Module()), "_defaults", "_reductions", "_persistent_states"} - {"_buffers"}


def has_state(metric: Any) -> bool:
    """Whether its own `reset` would take something from a plain attribute."""
    taken = trees.with_empty_attributes([metric], lambda: reset_apart(metric)) if metric._own_reset else {}
    vars(metric).update(taken)
    return bool(taken)


def reset_apart(metric: Any) -> States:
    """Run the metric's `reset` on copies of its plain attributes, and return the originals of those that it changed."""
    own, states = vars(metric), attributes.states_of(metric)
    before = {name: value for name, value in own.items() if name not in states and name not in _NO_STATE}
    taken: States = {}
    try:
        own.update({name: _copied(value, _DEPTH) for name, value in before.items()})
        metric.reset()
        taken = {name: value for name, value in before.items() if not _alike(value, own.get(name), _DEPTH)}
    finally:
        own.update({name: value for name, value in before.items() if name not in taken})
    return taken


def _copied(value: Any, depth: int) -> Any:
    """A copy of what a `reset` could empty in place. The items of a list are the data, so only containers go deeper."""
    if isinstance(value, Tensor | np.ndarray) and not isinstance(value, nn.Parameter):
        return value.clone() if isinstance(value, Tensor) else value.copy()
    if not depth or not _is_container(value):
        return value
    other = copy.copy(value)
    if isinstance(value, list | deque) and value and _is_container(value[0]):
        other.clear()
        other.extend(_copied(item, depth - 1) for item in value)
    elif not isinstance(value, list | deque | set):
        for key, item in _entries(value).items():
            _entries(other)[key] = _copied(item, depth - 1)
    return other


def _alike(first: Any, second: Any, depth: int) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Tensor):
        return first.device == second.device and torch.equal(first, second)
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    if not depth or not _is_container(first):
        return False
    if isinstance(first, set):
        return first == second
    if not isinstance(first, list | deque):
        first, second = ([*_entries(value).values()] for value in (first, second))
    return len(first) == len(second) and all(_alike(*pair, depth - 1) for pair in zip(first, second, strict=True))


def _is_container(value: Any) -> bool:
    """An object that has a `reset` of its own, such as a meter, contains its attributes."""
    is_meter = hasattr(type(value), "reset") and hasattr(value, "__dict__") and not isinstance(value, nn.Module)
    return isinstance(value, list | deque | set | dict) or (is_meter and not is_ours(type(value)))


def _entries(container: Any) -> dict[Any, Any]:
    return container if isinstance(container, dict) else vars(container)
