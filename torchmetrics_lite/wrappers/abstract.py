"""What wrappers have in common."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite import opaque
from torchmetrics_lite._ours import is_ours
from torchmetrics_lite.compat.attributes import is_their_collection
from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.feeding import Arguments
from torchmetrics_lite.lanes import Keywords, feed_each, keywords_for, values_of
from torchmetrics_lite.metric import Metric, MetricOptions


class WrapperMetric(Metric):
    """The base of metrics whose state is in the metrics that they hold. Those synchronise, and it does not.

    A subclass writes `update` and `compute`, and a `reset` that resets what it holds.

    >>> from torchmetrics_lite import MeanSquaredError
    >>> class OfLogs(WrapperMetric):
    ...     def __init__(self, metric):
    ...         super().__init__()
    ...         self.metric = metric
    ...     def update(self, preds, target):
    ...         self.metric.update(preds.log2(), target.log2())
    ...     def compute(self):
    ...         return self.metric.compute()
    >>> OfLogs(MeanSquaredError())(torch.tensor([2.0]), torch.tensor([8.0]))
    tensor(4., dtype=torch.float64)
    """

    def __init__(self, **kwargs: Unpack[MetricOptions]) -> None:
        super().__init__(**kwargs)

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        return compute

    def _sync_or_default(self, sync: bool | None) -> bool | None:
        """Unless the wrapper is told not to synchronise, that is left to each of its metrics."""
        return False if sync is None and not self.sync_on_compute else sync


class Dealer(WrapperMetric):
    """A wrapper that deals a batch out to its metrics, and joins their values."""

    def _wrapped_metrics(self) -> Sequence[Any]:
        raise NotImplementedError

    def _deal(self, *args: Any, **kwargs: Any) -> Iterable[Arguments | None]:
        """Each metric's batch, or None for one that gets none."""
        return [(args, kwargs)]

    def _join(self, values: list[Any]) -> Any:
        """The wrapper's value, from those of its metrics."""
        raise NotImplementedError

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch to every wrapped metric or, if one raises, to none."""
        feed_each(self._wrapped_metrics(), self._deal(*args, **kwargs))

    def compute(self, *, sync: bool | None = None) -> Any:
        """The value over all data since the last reset. `sync` is as for any metric."""
        wrapped = {str(place): metric for place, metric in enumerate(self._wrapped_metrics())}
        return self._join([*values_of(wrapped, self._sync_or_default(sync)).values()])

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        for metric in self._wrapped_metrics():
            metric.reset()

    def _opaque_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        methods = type(self).update, type(self).compute
        if self._holder.on_step or not all(is_ours(method) for method in methods):
            return super()._opaque_call(args, kwargs)  # which runs a subclass's own methods
        value = self._call_wrapped(args, kwargs)
        self._update_count += 1
        return as_chosen(value, self._holder.result_dtype)

    def _call_wrapped(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call each metric on its batch, and join their values. If one raises, none has changed."""

        def call_each(_: Any) -> Any:
            dealt = zip(self._wrapped_metrics(), self._deal(*args, **kwargs), strict=True)
            return self._join([metric(*batch[0], **batch[1]) for metric, batch in dealt if batch is not None])

        return opaque.undone_on_error(opaque.tree_of([self]), call_each)

    def _update_keywords(self) -> Keywords:
        own = super()._update_keywords()
        return keywords_for(self._wrapped_metrics()[0]) if own is None and type(self).update is Dealer.update else own


def checked(wrapper: Any, name: str, metric: Any, collections: bool = False) -> Any:
    """A wrapper's argument `name`, if it is a metric, or a collection where `collections` are allowed."""
    is_collection = hasattr(type(metric), "_holders") or is_their_collection(metric)
    if not (opaque.is_metric(metric) or (collections and is_collection)):
        wanted = "a metric or a collection" if collections else "a metric"
        raise ValueError(f"{type(wrapper).__name__}: `{name}` must be {wanted}, got {metric!r:.60}.")
    return metric


def stacked(values: Sequence[Any]) -> Any:
    """Results as one, with a new first dimension. Those whose shapes differ stay a list."""
    if all(isinstance(value, dict) for value in values) and all(value.keys() == values[0].keys() for value in values):
        return {key: stacked([value[key] for value in values]) for key in values[0]}
    rows = [stacked(value) if isinstance(value, list) and value else value for value in values]
    rows = [torch.tensor(row, dtype=torch.float64) if isinstance(row, int | float) else row for row in rows]
    if not all(isinstance(row, Tensor) and row.shape == rows[0].shape for row in rows):
        return list(values)
    device = next((row.device for row in rows if not row.is_cpu), rows[0].device)  # one with no data is on the CPU
    return torch.stack([row.to(device) for row in rows])
