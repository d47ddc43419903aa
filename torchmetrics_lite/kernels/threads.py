"""Spreading a CPU kernel that releases the GIL over torch's thread count."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from torchmetrics_lite.tensors.arithmetic import quiet

T = TypeVar("T")


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """To start a thread takes longer than a pass over a million floats, so they are kept. A fork gets its own."""
    return ThreadPoolExecutor(os.cpu_count(), "torchmetrics_lite")


def in_threads(job: Callable[[slice], T], size: int, grain: int) -> list[T]:
    """Run `job` on consecutive slices of `range(size)`, each of `grain` or more, within torch's thread count.

    The caller takes any slice that no thread has begun: torch's own may still be spinning on the other cores.
    """
    count = max(1, min(torch.get_num_threads(), size // grain))
    first, *rest = (slice(size * part // count, size * (part + 1) // count) for part in range(count))
    others = [(part, _pool(os.getpid()).submit(quiet(job), part)) for part in rest]  # NumPy's settings are a thread's
    return [job(first), *(job(part) if other.cancel() else other.result() for part, other in others)]
