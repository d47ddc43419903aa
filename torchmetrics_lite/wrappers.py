"""Metrics that present another metric's value differently."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torchmetrics_lite.accumulator import Accumulator
from torchmetrics_lite.feeding import keywords_of
from torchmetrics_lite.metric import Metric
from torchmetrics_lite.notices import Gaps
from torchmetrics_lite.sharing import Holder

__all__ = ["ClasswiseWrapper"]


class ClasswiseWrapper(Metric):
    """A per-class result as a dict with one key for each class.

    Keys are `prefix + label + postfix`. With neither given, the prefix is the metric's class name in lower case.

    >>> import torchmetrics_lite as tml
    >>> recall = ClasswiseWrapper(tml.Recall("multiclass", num_classes=2, average=None), ["cat", "dog"], prefix="r/")
    >>> tml.flatten(recall([0, 0, 1], [0, 1, 1]))
    {'r/cat': 1.0, 'r/dog': 0.5}
    """

    def __init__(
        self, metric: Metric, labels: Sequence[str] | None = None, prefix: str | None = None, postfix: str | None = None
    ) -> None:
        Accumulator.__init__(self)  # the state is the wrapped metric's
        if not isinstance(metric, Metric):
            raise ValueError(f"ClasswiseWrapper: `metric` must be a torchmetrics_lite metric, got {metric!r:.60}.")
        self.metric = metric
        self.labels = None if labels is None else [str(label) for label in labels]
        if isinstance(labels, str) or (self.labels and len(set(self.labels)) < len(self.labels)):
            raise ValueError(f"ClasswiseWrapper: `labels` must be a list of distinct names, got {labels!r:.200}.")
        self.prefix = (prefix or "") if prefix or postfix else f"{metric._default_name.lower()}_"
        self.postfix = postfix or ""

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch to the wrapped metric."""
        self.metric.update(*args, **kwargs)

    def cautions(self, statistic: Any) -> dict[str, str]:
        return self.metric.cautions(statistic)

    def _gaps(self, statistic: Any, value: Any) -> Gaps:
        return self.metric._gaps(statistic, value)

    def formula(self, statistic: Any) -> dict[str, Tensor]:
        values = self.metric._value(statistic)
        if not isinstance(values, Tensor) or values.ndim == 0:
            raise ValueError("ClasswiseWrapper needs one value for each class: give its metric average=None.")
        if getattr(statistic, "samplewise", False) and values.ndim > 1:
            values = values.transpose(0, 1)
        labels = range(len(values)) if self.labels is None else self.labels
        if len(labels) != len(values):
            raise ValueError(f"ClasswiseWrapper has {len(labels)} `labels` for {len(values)} classes.")
        return {f"{self.prefix}{label}{self.postfix}": value for label, value in zip(labels, values, strict=True)}

    @property
    def _holder(self) -> Holder:  # type: ignore[override]
        return self.metric._holder

    def _is_opaque(self) -> bool:
        return type(self).update is not ClasswiseWrapper.update or self.metric._is_opaque()

    def _keywords(self) -> list[str] | None:
        return self.metric._keywords() if type(self).update is ClasswiseWrapper.update else keywords_of(self.update)
