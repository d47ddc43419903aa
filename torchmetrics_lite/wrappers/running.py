"""A metric over the last few batches."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from torchmetrics_lite import feeding, opaque
from torchmetrics_lite.compat import attributes
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.fields import Fault
from torchmetrics_lite.core.statistic import Parts, Statistic
from torchmetrics_lite.lanes import Keywords, is_pure, keywords_for
from torchmetrics_lite.tensors.commit import commit
from torchmetrics_lite.tensors.inputs import integer
from torchmetrics_lite.wrappers.abstract import Dealer, checked


class Running(Dealer):
    """A metric's value over the last `window` batches. A call still gives that of its own batch.

    It keeps what each of those batches adds to the state, not the batches. Inputs and shapes are the metric's own.

    Args:
        base_metric: a metric whose batches are independent. It is copied.
        window: the number of batches.

    >>> from torchmetrics_lite import SumMetric
    >>> total = Running(SumMetric(), window=2)
    >>> for value in (1.0, 2.0, 4.0):
    ...     total.update(value)
    >>> total.compute()
    tensor(6., dtype=torch.float64)
    """

    _always_saved = True

    # For each batch, the parts of each statistic and the `add_state` states, under their metrics' paths.
    batches: list[dict[str, Any]]

    def __init__(self, base_metric: nn.Module, window: int = 5) -> None:
        super().__init__()
        self.window = integer("window", window, 1)
        self.base_metric = copy.deepcopy(checked(self, "base_metric", base_metric))
        self.higher_is_better = self.base_metric.higher_is_better
        for metric in opaque.tree_of([self.base_metric]).keepers:
            states = attributes.states_of(metric).items()
            unmergeable = any(metric._reductions[name] is None and isinstance(state, Tensor) for name, state in states)
            if unmergeable or (metric.full_state_update and states):
                raise ValueError(
                    f"Running cannot merge the batches of {type(metric).__name__}: it needs `full_state_update` False, "
                    "and a `dist_reduce_fx` for each tensor."
                )
        self._empty_base()
        self.add_state("batches", [])

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch, in place of the oldest once the window is full."""
        self._step(args, kwargs, called=False)

    def compute(self, *, sync: bool | None = None) -> Any:
        """The value over the window. In a process group, that is over the windows of all ranks."""
        base, batches = self.base_metric, self.batches
        try:
            for path, holder in opaque.inner_holders(base).items():
                sharing.own([holder]).add_all([batch["parts"][path] for batch in batches])
            added = [batch["added"] for batch in batches if batch["added"]]
            commit(opaque.merging_attributes(base, added) if added else [])
            for path, metric in opaque.metrics_in(base).items() if added else ():
                if path in added[0]:
                    vars(metric)["_update_count"] = sum(states[path]["_update_count"] for states in added)
            return super().compute(sync=sync)
        finally:
            self._empty_base()

    def _wrapped_metrics(self) -> Sequence[Any]:
        return [self.base_metric]

    def _join(self, values: list[Any]) -> Any:
        return values[0]

    def _call_wrapped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._step(args, kwargs, called=True)

    def _update_keywords(self) -> Keywords:
        return keywords_for(self.base_metric) if type(self).update is Running.update else super()._update_keywords()

    def _step(self, args: tuple[Any, ...], kwargs: dict[str, Any], called: bool) -> Any:
        base = self.base_metric

        def run() -> tuple[Any, dict[str, Any]]:
            value = (base if called else base.update)(*args, **kwargs)
            parts = {path: _parts_of(holder.statistic) for path, holder in opaque.inner_holders(base).items()}
            return value, {"parts": parts, "added": opaque.added_states(base)}

        if is_pure(base) and "_holder" in vars(base):
            alone = feeding.measure_alone(base._holder, args, kwargs, for_later=True)
            value, batch = base._batch_value(alone) if called else None, {"parts": {"": _parts_of(alone)}, "added": {}}
        else:
            value, batch = opaque.apart(opaque.tree_of([base]), run)
        batch = attributes.mapped(Tensor.detach, batch)
        self.batches = [*self.batches, batch][-self.window :]
        return attributes.mapped(Tensor.clone, value)  # it may be a view of the state

    def _empty_base(self) -> None:
        """The wrapped metric holds data only while its value is computed."""
        tree = opaque.tree_of([self.base_metric])
        for group in sharing.by_statistic(tree.holders):
            sharing.clear(group)
        for metric in tree.keepers:
            vars(metric).update(attributes.starting(metric), _update_count=0, _computed=None, _has_other_data=False)


def _parts_of(statistic: Statistic) -> Parts:
    faults = statistic.may_have_faults
    return {name: statistic[name] for name, field in statistic.layout.items() if faults or not isinstance(field, Fault)}
