"""Sharing a data set between ranks so that each sample counts once."""

from collections.abc import Iterator, Sized
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from torchmetrics_lite.distributed.groups import rank_and_size
from torchmetrics_lite.tensors.inputs import integer


class DistributedEvalSampler(DistributedSampler[int]):
    """Deals the samples to the ranks in turn, in order, and repeats none.

    Args:
        dataset: anything with a length.
        num_replicas, rank: by default those of the default process group, or one process outside any.
        pad: give every rank the same number of samples, as FSDP needs. `weights` then marks the repeats.
        start: skip this many samples of the data set, to resume from a checkpoint.

    >>> sampler = DistributedEvalSampler(range(3), num_replicas=2, rank=1, pad=True)
    >>> list(sampler), sampler.weights
    ([1, 2], tensor([1., 0.]))
    """

    # It derives from torch's sampler so that Lightning leaves it in place instead of wrapping it in one that pads.

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        *,
        pad: bool = False,
        start: int = 0,
    ) -> None:
        own_rank, size = rank_and_size()
        replicas = size if num_replicas is None else integer("num_replicas", num_replicas, 1)
        data: Any = dataset
        super().__init__(data, replicas, own_rank if rank is None else integer("rank", rank, 0), shuffle=False)
        self.pad, self.start, self._size = pad, integer("start", start, 0), len(dataset)
        if start > self._size:
            raise ValueError(f"`start` is {start}, beyond the {self._size} samples of the data set.")
        stop = self._size + (-(self._size - start) % replicas if pad else 0)
        self._positions = range(start + self.rank, stop, replicas)
        self.num_samples, self.total_size = len(self._positions), stop - start

    def __iter__(self) -> Iterator[int]:
        return (min(position, self._size - 1) for position in self._positions)

    @property
    def weights(self) -> Tensor:
        """`[len(self)]`: 1 for a sample and 0 for padding. `weights.split(batch_size)` follows the loader's batches."""
        return torch.tensor([float(position < self._size) for position in self._positions])

    def position(self, samples_per_rank: int) -> int:
        """The `start` that resumes after every rank has taken this many samples: steps times the batch size."""
        return min(self.start + integer("samples_per_rank", samples_per_rank, 0) * self.num_replicas, self._size)
