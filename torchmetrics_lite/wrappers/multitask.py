"""A metric for each task of a model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from torch import nn
from typing_extensions import Self

from torchmetrics_lite.collections import affix
from torchmetrics_lite.compat import trees
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.signatures.bases import declared
from torchmetrics_lite.wrappers.abstract import Dealer, checked


class MultitaskWrapper(Dealer):
    """A dict with each task's value, from a dict of predictions and one of targets. Shapes are each metric's own.

    Args:
        task_metrics: a metric or a collection under each task's name.
        prefix, postfix: added to each key of a result.

    >>> import torchmetrics_lite as tml
    >>> tasks = MultitaskWrapper({"spam": tml.Accuracy("binary"), "age": tml.MeanAbsoluteError()})
    >>> tml.flatten(tasks({"spam": [1, 0], "age": [30.0]}, {"spam": [1, 1], "age": [34.0]}))
    {'spam': 0.5, 'age': 4.0}
    """

    def __init__(
        self, task_metrics: Mapping[str, nn.Module], prefix: str | None = None, postfix: str | None = None
    ) -> None:
        super().__init__()
        if not isinstance(task_metrics, Mapping):
            raise ValueError(f"MultitaskWrapper: `task_metrics` must be a dict, got {task_metrics!r:.60}.")
        self.task_metrics = nn.ModuleDict()
        for task, metric in task_metrics.items():  # a task may have the name of a method, such as "type"
            self.task_metrics._modules[task] = checked(self, f"task_metrics[{task!r}]", metric, collections=True)
        self._prefix, self._postfix = affix("prefix", prefix) or "", affix("postfix", postfix) or ""

    @partial(declared, general=Accumulator)
    def update(self, task_preds: Mapping[str, Any], task_targets: Mapping[str, Any]) -> None:
        """Add a batch to every task's metric or, if one raises, to none."""

    def items(self, flatten: bool = True) -> Iterator[tuple[str, Any]]:
        """Each key and its metric. With `flatten`, a collection gives its members, as Lightning's `log_dict` needs."""
        for task, metric in self.task_metrics.items():
            if flatten and not trees.is_metric(metric):
                yield from ((self._key(f"{task}_{name}"), member) for name, member in metric.items())  # type: ignore[operator]
            else:
                yield self._key(task), metric

    def keys(self, flatten: bool = True) -> Iterator[str]:
        """The keys of `items(flatten)`."""
        return (key for key, _ in self.items(flatten))

    def values(self, flatten: bool = True) -> Iterator[Any]:
        """The metrics of `items(flatten)`."""
        return (metric for _, metric in self.items(flatten))

    def clone(self, prefix: str | None = None, postfix: str | None = None) -> Self:
        """An independent copy, with the state.

        As in torchmetrics, it has only the `prefix` and `postfix` given here.
        """
        other = super().clone()
        other._prefix, other._postfix = affix("prefix", prefix) or "", affix("postfix", postfix) or ""
        return other

    def _key(self, name: str) -> str:
        return f"{self._prefix}{name}{self._postfix}"

    def _wrapped_metrics(self) -> Sequence[Any]:
        return [*self.task_metrics.values()]

    def _deal(self, task_preds: Mapping[str, Any], task_targets: Mapping[str, Any]) -> list[Arguments]:
        for name, given in (("task_preds", task_preds), ("task_targets", task_targets)):
            if not isinstance(given, Mapping) or set(given) != set(self.task_metrics):
                found = [*given] if isinstance(given, Mapping) else type(given).__name__
                raise ValueError(f"MultitaskWrapper: `{name}` must be a dict of {[*self.task_metrics]}, got {found}.")
        return [((task_preds[task], task_targets[task]), {}) for task in self.task_metrics]

    def _join(self, values: list[Any], step: Step | None) -> dict[str, Any]:
        return dict(zip(map(self._key, self.task_metrics), values, strict=True))
