"""The spread of a metric over resamples of the data."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from torchmetrics_lite.compat import trees
from torchmetrics_lite.compat.own_methods import handler_of, source_of
from torchmetrics_lite.core import sharing
from torchmetrics_lite.core.batch import batch_of
from torchmetrics_lite.core.columns import Arguments
from torchmetrics_lite.core.step import Step
from torchmetrics_lite.core.tally import Tally
from torchmetrics_lite.core.totals import known
from torchmetrics_lite.distributed.groups import rank_and_size
from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.tensors.devices import send, widen
from torchmetrics_lite.tensors.inputs import integer, number, one_of
from torchmetrics_lite.wrappers.abstract import Dealer, checked, is_plain
from torchmetrics_lite.wrappers.values import comparable, stacked


class BootStrapper(Dealer):
    """A metric's "mean" and "std" over resamples of each batch. Inputs are the metric's own, `[N, ...]`.

    How often a sample is drawn becomes its `sample_weight` where the metric takes one, so the inputs are not copied.
    The draws come from torch's generator on the CPU, and differ between ranks that have one seed. A resample whose
    value is undefined is left out of the summary.

    Args:
        base_metric: the metric to copy.
        num_bootstraps: the number of resamples.
        mean, std: whether the result has these keys.
        quantile: one or several to add under "quantile", each from 0 to 1.
        raw: whether to add every resample's value under "raw", `[num_bootstraps, ...]`.
        sampling_strategy: "poisson" draws each sample's count on its own; "multinomial" draws N from each batch.

    >>> from torchmetrics_lite import Accuracy
    >>> accuracy = BootStrapper(Accuracy("binary"), 200, quantile=[0.025, 0.975])
    >>> accuracy.update(torch.ones(100), torch.arange(100) % 2)
    >>> low, high = accuracy.compute()["quantile"]
    >>> bool(0.3 < low < 0.5 < high < 0.7)
    True
    """

    _ranks_draw_alike = False  # as they must where all get the same data

    def __init__(
        self,
        base_metric: nn.Module,
        num_bootstraps: int = 10,
        mean: bool = True,
        std: bool = True,
        quantile: float | Sequence[float] | Tensor | None = None,
        raw: bool = False,
        sampling_strategy: Literal["poisson", "multinomial"] = "poisson",
        **kwargs: Unpack[MetricOptions],
    ) -> None:
        super().__init__(**kwargs)
        held = trees.metrics_in(checked(self, "base_metric", base_metric)).values()
        if any("indexes" in (handler_of(metric)._update_keywords() or ()) for metric in held):
            raise ValueError(
                "BootStrapper draws rows, but the samples of a metric with `indexes` are its queries. Work out each "
                "query's value with the metric's function, and give those to a BootStrapper(MeanMetric())."
            )
        self.num_bootstraps = integer("num_bootstraps", num_bootstraps, 1)
        self.mean, self.std, self.raw, self.quantile = mean, std, raw, quantile
        for value in [] if quantile is None else torch.as_tensor(quantile, device="cpu").flatten().tolist():
            number("quantile", value, 0, 1)
        self.sampling_strategy = one_of("sampling_strategy", sampling_strategy, ("poisson", "multinomial"))
        self.metrics = nn.ModuleList(copy.deepcopy(base_metric) for _ in range(self.num_bootstraps))

    def _wrapped_metrics(self) -> Sequence[Any]:
        return [*self.metrics]

    def _take_each(self, step: Step, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """A resample may lack the scores which show that all are logits, so each is told what the whole batch shows."""
        first = source_of(self.metrics[0])
        if is_plain(self.metrics[0]) and "logits" in first._statistic.layout:
            logits = Tally.blank(first._statistic, first.device).take(first, args, kwargs, True).totals["logits"]
            for metric in self.metrics if known(logits) is not False else ():
                step.include(sharing.own([source_of(metric)]), batch_of({"logits": logits}, 0))
        return super()._take_each(step, args, kwargs)

    def _deal(self, *args: Any, **kwargs: Any) -> Iterator[Arguments | None]:
        size = _size_of([*args, *kwargs.values()])
        if size is None:
            raise ValueError("BootStrapper: no input has a first dimension of samples to draw from.")
        by_weights = _weights_can_repeat(self.metrics[0], len(args), kwargs)
        ones, generator = torch.ones(size, dtype=torch.float32, device="cpu"), self._generator()
        for _ in self.metrics:
            if self.sampling_strategy == "poisson" or not size:
                counts = torch.poisson(ones, generator).long()
                drawn = None if by_weights else torch.repeat_interleave(counts)
            else:
                drawn = torch.multinomial(ones, size, replacement=True, generator=generator)
                counts = drawn.bincount(minlength=size)
            if not counts.any():
                yield None
            elif by_weights:
                yield args, {**kwargs, "sample_weight": counts}
            else:
                yield [_taken(value, drawn, size) for value in args], _taken(kwargs, drawn, size)

    def _generator(self) -> torch.Generator | None:
        """Ranks that drew the same counts would give a spread as if their samples went together."""
        rank, size = rank_and_size()
        if size == 1 or self._ranks_draw_alike:
            return None
        return torch.Generator("cpu").manual_seed(int(torch.randint(2**31, (), device="cpu")) + rank)

    def _join(self, values: list[Any], step: Step | None) -> dict[str, Any]:
        raw = stacked(comparable(self.metrics[0], values)) if values else torch.empty(0, dtype=torch.float64)
        if not isinstance(raw, Tensor | dict):
            raise ValueError("BootStrapper needs a metric whose value has one shape for all resamples.")
        summaries = {
            "mean": (self.mean, lambda values: values.nanmean(0)),
            "std": (self.std, _deviation),
            "quantile": (self.quantile is not None, self._quantiles),
        }
        result = {name: _of_each(summary, raw) for name, (wanted, summary) in summaries.items() if wanted}
        return {**result, "raw": raw} if self.raw else result

    def _quantiles(self, values: Tensor) -> Tensor:
        wanted = send(torch.as_tensor(self.quantile, dtype=values.dtype), values.device)
        return values.nanquantile(wanted, dim=0) if len(values) else torch.full_like(wanted, torch.nan)


def _weights_can_repeat(metric: Any, positional: int, kwargs: Mapping[str, Any]) -> bool:
    """Whether a weight of n is n samples to it, and the user has given no weights."""
    source = source_of(metric)
    if not is_plain(metric) or any(getattr(source, option, False) for option in ("adjusted", "stored")):
        return False
    if getattr(source.statistic, "samplewise", False):
        return False
    taken = source._update_keywords() or []
    return "sample_weight" in taken and not any("weight" in name for name in [*taken[:positional], *kwargs])


def _has_samples(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _size_of(values: Sequence[Any]) -> int | None:
    for value in values:
        if isinstance(value, Mapping) and (size := _size_of([*value.values()])) is not None:
            return size
        if _has_samples(value):
            return len(value)
    return None


def _taken(value: Any, drawn: Any, size: int) -> Any:
    """The drawn samples of an input. What has no dimension of samples stays as it is."""
    if isinstance(value, Mapping):
        return {key: _taken(item, drawn, size) for key, item in value.items()}
    if not _has_samples(value):
        return value
    if len(value) != size:
        raise ValueError(f"BootStrapper: the inputs must have equally many samples, but have {size} and {len(value)}.")
    if isinstance(value, Tensor):
        return value.index_select(0, send(drawn, value.device))
    if not isinstance(value, list | tuple):
        return np.asanyarray(value)[drawn.numpy()]
    # An image that is drawn twice must count twice, which under one id it would not.
    items = [{k: v for k, v in item.items() if k != "image_id"} if isinstance(item, dict) else item for item in value]
    return [items[place] for place in drawn.tolist()]


def _deviation(values: Tensor) -> Tensor:
    count = values.isnan().logical_not().sum(0)
    return ((values - values.nanmean(0)).square().nansum(0) / (count - 1).clamp(min=0)).sqrt()


def _of_each(summary: Any, raw: Any) -> Any:
    """Of a dict, the entries whose shape differs between resamples have no summary."""
    if isinstance(raw, dict):
        found = {key: _of_each(summary, value) for key, value in raw.items() if not isinstance(value, list)}
        return {**found, "classes": raw["classes"][0]} if "classes" in found else found  # a detector's are ids
    return summary(raw if raw.is_floating_point() else widen(raw))
