"""State that is kept in a metric's attributes: that of an `add_state` subclass, or of a metric of torchmetrics.

Both name it in `_defaults` and `_reductions`, so each function here serves both. A state is a tensor or a list.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

States = dict[str, Any]

_TAIL = 1024  # of a list's items, the last so many are put back after an error. Earlier ones are taken to be settled
AS_PICKLED = "_as_pickled"  # until a reset, the data that a metric has been loaded from, if torchmetrics pickled it
PASSING = ("_update_count", "_computed", "_forward_cache", "_enable_grad", "_cache")


def is_theirs(value: Any) -> bool:
    """Whether it is a metric of torchmetrics."""
    return isinstance(value, nn.Module) and hasattr(type(value), "add_state") and not hasattr(type(value), "_tallied")


def is_their_collection(value: Any) -> bool:
    """Whether it is a `MetricCollection` of torchmetrics."""
    return isinstance(value, nn.ModuleDict) and hasattr(type(value), "add_metrics")


def has_attributes(metric: Any) -> bool:
    """Whether a metric keeps state in attributes, as all of torchmetrics' do."""
    return getattr(type(metric), "_keeps_attributes", None) is None or metric._keeps_attributes


def states_of(metric: Any) -> States:
    """Its own states. A wrapper of torchmetrics also lists those of the metric that it wraps."""
    own = vars(metric)
    return {name: own[name] for name in metric._defaults if name in own}


def saved_states(metric: Any, names: Collection[str] | None = None) -> States:
    """Copies of the named states, or of all."""
    states = {name: state for name, state in states_of(metric).items() if names is None or name in names}
    return copy.deepcopy(mapped(Tensor.detach, states))


def starting(metric: Any) -> States:
    """Each state as it is before any data, on the device where it is now."""
    states = states_of(metric)
    for name, state in states.items():
        default = metric._defaults[name]
        if isinstance(default, Tensor):
            states[name] = default.to(state.device if isinstance(state, Tensor) else default.device, copy=True)
        else:
            states[name] = []
    return states


def mapped(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """As `results.map_tensors`, for what users' code returns or stores: each container keeps its class."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        other = copy.copy(value)
        for key, item in value.items():
            other[key] = mapped(change, item)
        return other
    if isinstance(value, (list, tuple)) and (type(value) in (list, tuple) or hasattr(value, "_make")):
        return getattr(value, "_make", type(value))([mapped(change, item) for item in value])
    return value


def unshared(state: Any) -> Any:
    """A copy to which an `update` can add."""
    if isinstance(state, Tensor):
        return (state.detach() if isinstance(state, nn.Parameter) else state).clone()  # `from_pretrained` sets those
    return copy.copy(state) if isinstance(state, list) else state


def squeezed(value: Any) -> Any:
    """A result as torchmetrics gives it: a tensor of one element has no dimension."""
    return mapped(lambda tensor: tensor.squeeze() if tensor.numel() == 1 else tensor, value)


def beside(ours: Any, theirs: Any, metric: Any) -> Any:
    """Their state, on the device of ours."""
    device = device_of(ours, metric)
    return mapped(lambda tensor: tensor.detach().to(device), theirs)


def device_of(state: Any, metric: Any) -> torch.device:
    """Where a state is or, if it is an empty list, would be."""
    first = state[0] if isinstance(state, list) and state else state
    if isinstance(first, Tensor):
        return first.device
    return torch.device("cpu") if metric.compute_on_cpu else metric.device


def kept(metric: Any) -> Callable[[], None]:
    """What puts the metric's attributes back as they are now. Its cost does not grow with the lists."""
    before, tails = dict(vars(metric)), []
    for name, state in states_of(metric).items():
        if isinstance(state, Tensor):
            before[name] = state.detach().clone()
        elif isinstance(state, list):
            tails.append((state, max(len(state) - _TAIL, 0), state[-_TAIL:]))

    def put_back() -> None:
        vars(metric).update(before)
        for state, start, tail in tails:
            state[start:] = tail

    return put_back


def set_aside(metric: Any, keep_graph: bool) -> States:
    """Give the metric empty states, and return the attributes that it had."""
    own = vars(metric)
    empty = starting(metric)
    real = {name: own.get(name) for name in (*empty, *PASSING)}
    own.update(empty, _update_count=0, _computed=None, _enable_grad=keep_graph)
    return real


def reduction_name(reduction: Any) -> str | None:
    """The name of a `dim_zero_*` function of either library, such as "sum"; "callable" for any other; or None."""
    name = getattr(reduction, "__name__", "")
    known = name.startswith("dim_zero_") and reduction.__module__.startswith("torchmetrics")
    return None if reduction is None else name.removeprefix("dim_zero_") if known else "callable"


def merged(metric: Any, first: States, second: States, share: float = 0.5) -> States:
    """The metric's states after the data of both. In a mean, the second has that `share` of the weight."""
    states: States = {}
    for name, ours in first.items():
        theirs, reduction = second[name], metric._reductions[name]
        kind = reduction_name(reduction)
        if isinstance(ours, list) or isinstance(theirs, list):
            states[name] = [*items_of(ours), *items_of(theirs)]
        elif kind == "mean":
            states[name] = ours * (1 - share) + theirs * share
        elif kind in _PAIRWISE:
            states[name] = _PAIRWISE[kind](ours, theirs)
        else:
            states[name] = combined(reduction, [ours, theirs])
    return states


_PAIRWISE: dict[str | None, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "max": torch.maximum,
    "min": torch.minimum,
}


def combined(reduction: Any, states: Sequence[Any]) -> Any:
    """One state from that of each rank, in the layout that torchmetrics gives it."""
    if reduction_name(reduction) == "cat":
        items = [item for state in states for item in items_of(state)]
        if not all(isinstance(item, Tensor) for item in items):
            return items
        filled = [torch.atleast_1d(item) for item in items if item.numel()] or items[:1]
        return torch.cat(filled) if filled else torch.empty(0)
    if all(isinstance(state, Tensor) for state in states):
        # A rank with no data may still hold a scalar where the others' have grown a dimension.
        whole: Any = torch.stack(torch.broadcast_tensors(*states))
    else:
        lists = [*map(items_of, states)]
        whole = [items[place] for place in range(max(map(len, lists))) for items in lists if place < len(items)]
    return whole if reduction is None or not len(whole) else reduction(whole)


def items_of(state: Any) -> list[Any]:
    """A list state as it is, and a tensor as a list of one."""
    return [state] if isinstance(state, Tensor) else state
