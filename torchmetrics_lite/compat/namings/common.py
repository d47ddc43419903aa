"""What the families' namings share."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from torchmetrics_lite.compat.attributes import States, items_of
from torchmetrics_lite.compat.utilities import dim_zero_cat
from torchmetrics_lite.compat.views import NAMES
from torchmetrics_lite.statistic import Parts


def names_of(text: str) -> tuple[str, ...]:
    NAMES.update(text.split())
    return tuple(text.split())


NO_PLACE_FOR_WEIGHTS = "torchmetrics' `preds` and `target` have no place for the weights that this metric has had."
PAIRS = names_of("preds target")


def shaped(states: States, name: str, *shapes: tuple[int, ...]) -> Tensor:
    if not isinstance(state := states[name], Tensor) or state.shape not in shapes:
        found = tuple(state.shape) if isinstance(state, Tensor) else "of a list"
        raise ValueError(f"its `{name}` has the shape {found}, and this metric's options need {shapes[0]}.")
    return state


def rows_of(states: States, name: str) -> Tensor | None:
    return dim_zero_cat(states[name]) if len(items_of(states[name])) else None


def as_count(weight: Tensor) -> Tensor:
    return weight.long() if weight == weight.round() else weight


def replayed(metric: Any, names: tuple[str, ...]) -> Callable[[States], Parts]:
    """For states that are the inputs themselves."""
    return lambda states: (
        metric.statistic.measure(*(rows_of(states, n) for n in names)) if len(states[names[0]]) else {}
    )
