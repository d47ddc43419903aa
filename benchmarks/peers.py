"""The other metric libraries, each by its quickest route, behind the interface that `epoch` drives."""

import re
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any

import torch

from benchmarks.harness import epoch


def torchmetrics_jobs(make: Callable[..., Any], batches: list[Any], step: str = "update") -> dict[str, Callable]:
    """Epochs of `make(torchmetrics, **options)`: as it comes, and with its input checks off."""
    import torchmetrics

    routes = {"torchmetrics": {}, "torchmetrics, checks off": {"validate_args": False}}
    device = batches[0][0].device
    return {name: epoch(make(torchmetrics, **options).to(device), batches, step) for name, options in routes.items()}


class Torcheval:
    """One metric of torcheval. It has no call, so a batch's own value comes from its function of the same name."""

    def __init__(self, name: str, device: torch.device, **options: Any) -> None:
        self.name, self.device, self.options = name, device, options

    def __getattr__(self, attribute: str) -> Any:
        """It is built at its first use, where a race leaves out a peer that is not installed."""
        from torcheval import metrics

        self.metric = getattr(metrics, self.name)(**self.options, device=self.device)
        self.function = getattr(metrics.functional, re.sub(r"(?<=.)(?=[A-Z][a-z]|F1)", "_", self.name).lower(), None)
        self.reset, self.update, self.compute = self.metric.reset, self.metric.update, self.metric.compute
        return object.__getattribute__(self, attribute)

    def __call__(self, *batch: torch.Tensor) -> torch.Tensor:
        self.update(*batch)
        return self.function(*batch, **self.options)


class Together:
    """Several metrics, for a library with no collection."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members

    def reset(self) -> None:
        for member in self.members.values():
            member.reset()

    def update(self, *batch: torch.Tensor) -> None:
        for member in self.members.values():
            member.update(*batch)

    def __call__(self, *batch: torch.Tensor) -> dict[str, Any]:
        return {name: member(*batch) for name, member in self.members.items()}

    def compute(self) -> dict[str, Any]:
        return {name: member.compute() for name, member in self.members.items()}


def prepared_epoch(
    metric: Any, prepare: Callable[..., Sequence[Any]], batches: list[Any], step: str = "update"
) -> Callable[[], Any]:
    """An epoch in which each batch first goes through `prepare`, which is timed too."""
    return lambda: epoch(metric, starmap(prepare, batches), step)()


def best_class(scores: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`max` is several times quicker than `argmax` on the CPU."""
    return scores.max(1).indices, target
