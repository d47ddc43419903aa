"""Leaving out the sample that a `DistributedSampler` repeats. A rank has one at most, and it is the rank's last."""

from collections.abc import Mapping
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler

from torchmetrics_lite.core.columns import Arguments

_REMEDY = "Give the loader a DistributedEvalSampler, which repeats none."


def without_repeat(arguments: Arguments, loaders: list[Any], step: int) -> Arguments | None:
    """The arguments of `update` for the batch number `step`, less any repeat. None if nothing is left.

    Several `loaders` give one batch together, as they do for training.
    """
    if not any(_ends_in_a_repeat(_sampler_of(loader)) for loader in loaders):
        return arguments
    batches, sampler = getattr(loaders[0], "batch_sampler", None), _sampler_of(loaders[0])
    if len(loaders) > 1 or (batches is not None and type(batches).__iter__ is not BatchSampler.__iter__):
        raise ValueError(f"MetricsCallback cannot tell where the sample is that the sampler repeats. {_REMEDY}")
    last, others = divmod(len(sampler) - 1, 1 if batches is None else batches.batch_size)
    if step != last:
        return arguments
    args, kwargs = arguments
    return ([_first(value, others) for value in args], _first(kwargs, others)) if others else None


def _sampler_of(loader: Any) -> Any:
    return getattr(getattr(loader, "batch_sampler", None), "sampler", getattr(loader, "sampler", None))


def _ends_in_a_repeat(sampler: Any) -> bool:
    if not isinstance(sampler, DistributedSampler):
        return False
    samples = len(sampler.dataset) - getattr(sampler, "start", 0)  # type: ignore[arg-type]
    # One that goes further repeats on purpose, as for augmentation.
    return 0 <= (len(sampler) - 1) * sampler.num_replicas + sampler.rank - samples < sampler.num_replicas - 1


def _first(value: Any, count: int) -> Any:
    """All but the last of `count` + 1 samples. What has no samples stays as it is."""
    if isinstance(value, Mapping):
        return {key: _first(item, count) for key, item in value.items()}
    if not getattr(value, "ndim", isinstance(value, list | tuple)):
        return value
    if len(value) != count + 1:
        raise ValueError(
            f"MetricsCallback cannot leave out the sample that the sampler repeats: the batch has {count + 1} samples, "
            f"and an input {len(value)} rows. {_REMEDY}"
        )
    return value[:count]
