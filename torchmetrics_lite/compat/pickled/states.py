"""The data of a metric that torchmetrics has pickled, and how another metric is given it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.compat import attributes, trees, views
from torchmetrics_lite.compat.attributes import States
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.tally import Tally

# The names that earlier releases of torchmetrics had for some states.
_FORMERLY = {"num_obs": "n_obs", **dict.fromkeys(("mean_value", "sum_value", "min_value", "max_value"), "value")}
_ADDED_LATER = ("max_abs_dev_x", "max_abs_dev_y")  # and not read


class TheirStates(NamedTuple):
    """A metric's states as torchmetrics kept them."""

    states: States
    defaults: States
    updates: int

    def is_empty(self, names: Any) -> bool:
        """Whether these states are as before any update."""
        return all(_is_default(self.states[name], self.defaults[name]) for name in names)


def data_in(pickled: Mapping[str, Any]) -> TheirStates:
    """The data among the attributes of a metric of torchmetrics."""
    defaults = {name: default for name, default in pickled["_defaults"].items() if name in pickled}
    updates = pickled.get("_num_vals_seen", pickled.get("_update_count", int(pickled.get("_update_called", 0))))
    return TheirStates({name: pickled[name] for name in defaults}, defaults, updates)


def built_in_names(metric: Any, data: TheirStates) -> set[str]:
    """Those of the states that are no `add_state` states here: a built-in metric's, or the places of a window."""
    if _is_a_window(metric):
        return {f"{name}_{place}" for name in _names_in_window(data) for place in range(metric.window)}
    names = views.naming(metric).names if trees.has_tally(metric) else ()
    return {name if name in data.states else _FORMERLY.get(name, name) for name in names} & data.states.keys()


def give(metric: Any, data: TheirStates) -> None:
    """Replace the data of a metric of either library by a copy of these. A ValueError says why that cannot be."""
    added = {name: attributes.unshared(data.states[name]) for name in attributes.states_of(metric).keys() & data.states}
    if attributes.has_attributes(metric):
        vars(metric).update(added, _update_count=data.updates, _computed=None, _has_other_data=not data.is_empty(added))
    if trees.has_tally(metric):
        tally = _tally_of(metric, data, data.states.keys() - added.keys())
        tally.correction = data.updates
        sharing.give([metric], tally)
    elif _is_a_window(metric):
        _fill_window(metric, data)


def _tally_of(metric: Any, data: TheirStates, names: set[str]) -> Tally:
    if data.is_empty(names):
        return Tally(metric._statistic)
    states = {**dict.fromkeys(_ADDED_LATER), **{name: data.states[name] for name in names}}
    states = {**{name: states[former] for name, former in _FORMERLY.items() if former in states}, **states}
    return views.tally_from(metric, {name: states[name] for name in views.naming(metric).names if name in states})


def _fill_window(running: Any, data: TheirStates) -> None:
    """Their window is a ring, with each state of the wrapped metric once for each place."""
    vars(running)["batches"] = []
    for step in range(max(data.updates - running.window, 0), data.updates):
        keys = {name: f"{name}_{step % running.window}" for name in _names_in_window(data)}
        states, defaults = ({name: side[key] for name, key in keys.items()} for side in (data.states, data.defaults))
        running._add_batch(partial(give, running.base_metric, TheirStates(states, defaults, 1)))


def _is_a_window(metric: Any) -> bool:
    return hasattr(type(metric), "_add_batch")


def _names_in_window(data: TheirStates) -> list[str]:
    return [name.removesuffix("_0") for name in data.states if name.endswith("_0")]


def _is_default(state: Any, default: Any) -> bool:
    if not (isinstance(state, Tensor) and isinstance(default, Tensor)):
        return not (isinstance(state, Tensor) or state)
    return state.is_meta or (state.shape == default.shape and torch.equal(state.cpu(), default.to("cpu", state.dtype)))
