"""A value for each class under a key of its own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchmetrics_lite import opaque
from torchmetrics_lite.core.accumulator import Accumulator
from torchmetrics_lite.core.notices import Gaps
from torchmetrics_lite.core.results import as_chosen
from torchmetrics_lite.core.sharing import Holder
from torchmetrics_lite.distributed.groups import GroupHandle
from torchmetrics_lite.feeding import keywords_of
from torchmetrics_lite.lanes import calls_itself, keywords_for
from torchmetrics_lite.wrappers.abstract import WrapperMetric, checked


class ClasswiseWrapper(WrapperMetric):
    """A per-class result as a dict with one key for each class.

    Args:
        metric: one whose value is `[classes, ...]`, as with `average=None`. `update` takes its inputs.
        labels: the names of the classes; by default their numbers.
        prefix, postfix: around each label. With neither given, the prefix is the metric's class name in lower case.

    >>> import torchmetrics_lite as tml
    >>> recall = ClasswiseWrapper(tml.Recall("multiclass", num_classes=2, average=None), ["cat", "dog"], prefix="r/")
    >>> tml.flatten(recall([0, 0, 1], [0, 1, 1]))
    {'r/cat': 1.0, 'r/dog': 0.5}
    """

    full_state_update = False

    _shares = True  # whether it reads the wrapped metric's statistic, and so has no holder of its own

    def __init__(
        self,
        metric: nn.Module,
        labels: Sequence[str] | None = None,
        prefix: str | None = None,
        postfix: str | None = None,
    ) -> None:
        Accumulator.__init__(self)  # the state is the wrapped metric's
        self.metric: Any = checked(self, "metric", metric)
        self.higher_is_better = self.metric.higher_is_better
        if calls_itself(metric) or self.metric._own_sync:
            self._shares = False
            self._take_hold(None, detailed=0, sync=True, ranks=GroupHandle(None))
            self._start_attributes()
        self.labels = None if labels is None else [str(label) for label in labels]
        if isinstance(labels, str) or (self.labels and len(set(self.labels)) < len(self.labels)):
            raise ValueError(f"ClasswiseWrapper: `labels` must be a list of distinct names, got {labels!r:.200}.")
        name = getattr(metric, "_default_name", type(metric).__name__)
        self.prefix = (prefix or "") if prefix or postfix else f"{name.lower()}_"
        self.postfix = postfix or ""

    def update(self, *args: Any, **kwargs: Any) -> None:
        """Add a batch to the wrapped metric."""
        self.metric.update(*args, **kwargs)

    def reset(self) -> None:
        """Forget all data."""
        super().reset()
        self.metric.reset()

    def cautions(self, statistic: Any) -> dict[str, str]:
        return self.metric.cautions(statistic)

    def _gaps(self, statistic: Any, value: Any) -> Gaps:
        return self.metric._gaps(statistic, value)

    def formula(self, statistic: Any) -> dict[str, Tensor]:
        return self._by_class(self.metric._value(statistic), getattr(statistic, "samplewise", False))

    def _by_class(self, values: Any, samplewise: bool) -> dict[str, Tensor]:
        values = torch.stack(values) if isinstance(values, list) and all(map(torch.is_tensor, values)) else values
        if not isinstance(values, Tensor) or values.ndim == 0:
            raise ValueError("ClasswiseWrapper needs one value for each class: give its metric average=None.")
        if samplewise and values.ndim > 1:
            values = values.transpose(0, 1)
        labels = range(len(values)) if self.labels is None else self.labels
        if len(labels) != len(values):
            raise ValueError(f"ClasswiseWrapper has {len(labels)} `labels` for {len(values)} classes.")
        return {f"{self.prefix}{label}{self.postfix}": value for label, value in zip(labels, values, strict=True)}

    def _named(self, values: Any) -> dict[str, Tensor]:
        samplewise = getattr(self.metric, "multidim_average", None) == "samplewise"
        return as_chosen(self._by_class(values, samplewise), self._holder.result_dtype)

    def _value_of_all_data(self, *, sync: bool | None = None) -> Any:
        if self._shares:
            return super()._value_of_all_data(sync=sync)
        return self._named(opaque.with_sync([self.metric], self._sync_or_default(sync), self.metric.compute))

    def _opaque_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._shares or self._own_compute or type(self).update is not ClasswiseWrapper.update:
            return super()._opaque_call(args, kwargs)
        value = opaque.undone_on_error(opaque.tree_of([self]), lambda _: self._named(self.metric(*args, **kwargs)))
        self._update_count += 1
        return value

    @property
    def _holder(self) -> Holder:
        return self.metric._holder if self._shares else vars(self)["_holder"]

    @_holder.setter
    def _holder(self, holder: Holder) -> None:
        vars(self)["_holder"] = holder

    def _is_opaque(self) -> bool:
        return not self._shares or type(self).update is not ClasswiseWrapper.update or self.metric._is_opaque()

    def _update_keywords(self) -> list[str] | None:
        return keywords_for(self.metric) if type(self).update is ClasswiseWrapper.update else keywords_of(self.update)

    def __getattr__(self, name: str) -> Any:
        """Options and states are those of the wrapped metric."""
        modules = vars(self).get("_modules", {})
        if name in modules or name.startswith("_") or "metric" not in modules or not hasattr(modules["metric"], name):
            return super().__getattr__(name)
        return getattr(modules["metric"], name)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        # torchmetrics saves each state of the wrapped metric under the wrapper too.
        inner = f"{prefix}metric."
        for name in [key.removeprefix(inner) for key in state_dict if key.startswith(inner)]:
            if "." not in name:
                state_dict.pop(prefix + name, None)
        super()._load_from_state_dict(state_dict, prefix, *args)
