"""A metric's values over epochs, and the best of them."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchmetrics_lite.compat import attributes, trees
from torchmetrics_lite.core.notices import warn
from torchmetrics_lite.wrappers.abstract import checked, stacked


class MetricTracker(nn.ModuleList):
    """A copy of a metric or a collection for each step, such as an epoch. `increment` starts the next.

    `update`, a call, `compute` and `reset` are those of the current step, and so are the inputs and their shapes.

    Args:
        metric: what to copy.
        maximize: whether the highest value is the best; for a collection, also a list with one for each member. By
            default it is each metric's `higher_is_better`.

    >>> from torchmetrics_lite import MeanAbsoluteError
    >>> tracker = MetricTracker(MeanAbsoluteError())
    >>> for error in (3.0, 1.0, 2.0):
    ...     tracker.increment()
    ...     tracker.update([error], [0.0])
    >>> tracker.best_metric(return_step=True)
    (1.0, 1)
    """

    def __init__(self, metric: nn.Module, maximize: bool | list[bool] | None = None) -> None:
        super().__init__()
        self._base_metric = checked(self, "metric", metric, collections=True)  # as in torchmetrics, it is item 0
        single = trees.is_metric(metric)
        members = {type(metric).__name__: metric} if single else dict(self._base_metric.items())
        if maximize is None:
            if unknown := [name for name, member in members.items() if member.higher_is_better is None]:
                raise ValueError(f"MetricTracker: {unknown} have no `higher_is_better`. Pass `maximize`.")
            directions = [bool(member.higher_is_better) for member in members.values()]
            maximize = directions[0] if single else directions
        fits = isinstance(maximize, list) and not single and [*map(type, maximize)] == [bool] * len(members)
        if not (isinstance(maximize, bool) or fits):
            wanted = "" if single else f", or a list of {len(members)}"
            raise ValueError(f"MetricTracker: `maximize` must be a bool{wanted}, got {maximize!r}.")
        self.maximize = maximize
        self._finished: dict[int, tuple[Any, Any]] = {}  # the value of a past step, and what it had seen by then

    @property
    def n_steps(self) -> int:
        """How often `increment` has been called."""
        return len(self) - 1

    def increment(self) -> None:
        """Start the next step."""
        self.append(copy.deepcopy(self._base_metric))

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch to the current step."""
        self._current("update").update(*args, **kwargs)

    @torch.jit.unused
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Add a batch to the current step, and return the value of that batch alone."""
        return self._current("forward")(*args, **kwargs)

    def compute(self) -> Any:
        """The value of the current step."""
        return self._current("compute").compute()

    def compute_all(self) -> Any:
        """The values of all steps, `[n_steps, ...]`, or a dict of such. Values whose shapes differ come as a list."""
        current = self._current("compute_all")
        return stacked([*map(self._past_value, range(1, self.n_steps)), current.compute()])

    def best_metric(self, return_step: bool = False) -> Any:
        """The best value as a float, or a dict of them; with `return_step`, also the steps, counted from 0.

        NaN is never the best. Where a value is not one number, the best is None, with a warning.
        """
        values = self.compute_all()
        if not isinstance(values, dict):
            best = _best("the value", values, self.maximize is True)
            return best if return_step else best[0]
        directions = zip(values.items(), self._directions(len(values)), strict=True)
        found = {key: _best(repr(key), steps, maximize) for (key, steps), maximize in directions}
        best_values, steps = ({key: pair[side] for key, pair in found.items()} for side in (0, 1))
        return (best_values, steps) if return_step else best_values

    def reset(self) -> None:
        """Forget the data of the current step."""
        self[-1].reset()  # type: ignore[operator]

    def reset_all(self) -> None:
        """Forget the data of all steps."""
        self._finished.clear()
        for step in self:
            step.reset()  # type: ignore[operator]

    def plot(self, val: Any = None, ax: Any = None) -> tuple[Any, Any]:
        """Draw the values over the steps, or the given result of `compute_all`. Returns the figure and the axes."""
        from torchmetrics_lite.plots.values import name_of, plot_values

        values = self.compute_all() if val is None else val
        if isinstance(values, dict):
            values = [dict(zip(values, step, strict=True)) for step in zip(*values.values(), strict=True)]
        return plot_values(list(values), name_of(self._base_metric), ax)

    def _current(self, method: str) -> Any:
        if not self.n_steps:
            raise ValueError(f"MetricTracker: `{method}` cannot be called before `.increment()` has been called.")
        return self[-1]

    def _past_value(self, step: int) -> Any:
        """The value of a finished step. It is kept, or `best_metric` after each epoch would compute them all again."""
        metric: Any = self[step]
        seen = [(m.update_count, m.update_called, m.dtype, m.device) for m in trees.metrics_in(metric).values()]
        if step not in self._finished or self._finished[step][1] != seen:
            self._finished[step] = metric.compute(), seen
        return attributes.mapped(Tensor.clone, self._finished[step][0])

    def _directions(self, keys: int) -> Sequence[bool]:
        """For each key of a result. A member whose value is a dict has several."""
        if isinstance(self.maximize, bool):
            return [self.maximize] * keys
        if keys == len(self.maximize) or len(set(self.maximize)) == 1:
            return self.maximize if keys == len(self.maximize) else self.maximize[:1] * keys
        values = [member.compute() for member in self._current("best_metric").values()]
        sizes = [len(value) if isinstance(value, dict) else 1 for value in values]
        return [maximize for maximize, size in zip(self.maximize, sizes, strict=True) for _ in range(size)]

    def _load_from_state_dict(self, *args: Any) -> None:
        self._finished.clear()
        super()._load_from_state_dict(*args)


def _best(name: str, steps: Any, maximize: bool) -> tuple[float | None, int | None]:
    numbers = steps.flatten().tolist() if isinstance(steps, Tensor) and steps.numel() == len(steps) else []
    if not (defined := [step for step, value in enumerate(numbers) if value == value]):
        warn(f"MetricTracker: {name} is not one number at any step, so its best is None.")
        return None, None
    step = (max if maximize else min)(defined, key=numbers.__getitem__)
    return numbers[step], step
