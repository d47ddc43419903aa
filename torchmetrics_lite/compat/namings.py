"""Helpers with which each family says how its statistic and torchmetrics' states give each other."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from torchmetrics_lite.compat.attributes import States, items_of
from torchmetrics_lite.compat.utilities import dim_zero_cat
from torchmetrics_lite.compat.views import NAMES
from torchmetrics_lite.core.tally import totals_of
from torchmetrics_lite.tensors.parts import Parts


def names_of(text: str) -> tuple[str, ...]:
    """The names in a text, which are noted as those of views."""
    NAMES.update(text.split())
    return tuple(text.split())


NO_PLACE_FOR_WEIGHTS = "torchmetrics' `preds` and `target` have no place for the weights that this metric has had."
PAIRS = names_of("preds target")


def shaped(states: States, name: str, *shapes: tuple[int, ...]) -> Tensor:
    """The state called `name`, if it has one of the `shapes`."""
    if not isinstance(state := states[name], Tensor) or state.shape not in shapes:
        found = tuple(state.shape) if isinstance(state, Tensor) else "of a list"
        raise ValueError(f"its `{name}` has the shape {found}, and this metric's options need {shapes[0]}.")
    return state


def rows_of(states: States, name: str) -> Tensor | None:
    """A "cat" state as one tensor; None if it is an empty list."""
    return dim_zero_cat(states[name]) if len(items_of(states[name])) else None


def as_count(weight: Tensor) -> Tensor:
    """A whole weight as int64, as torchmetrics has its counts."""
    return weight.long() if weight == weight.round() else weight


def replayed(metric: Any, names: tuple[str, ...]) -> Callable[[States], Parts]:
    """A `Naming.parts` for states that are the inputs themselves, which are measured again."""
    return lambda states: (
        totals_of(metric.statistic, *(rows_of(states, n) for n in names)).parts if len(states[names[0]]) else {}
    )
