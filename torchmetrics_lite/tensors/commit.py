"""Changing state wholly or not at all.

All that can fail or take time is done first, and leaves only a list of writes. Each write is a function of C with its
arguments, and one call of C runs them all. Python handles a signal only between its own instructions, so Ctrl-C comes
before the first write or after the last.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

T = TypeVar("T")

Write = partial[Any]

_MOST_NESTED = 64  # locks that are taken by nested `with` statements, which no Ctrl-C can leave held
_FOR_COMPILED_CODE = threading.RLock()  # torch.compile cannot make one


def commit(writes: list[Write]) -> None:
    """Make all the writes, with no instruction of Python between them."""
    if is_dynamo_compiling():
        for write in writes:
            write()
    else:
        list(map(partial.__call__, writes))


def as_one(writes: list[Write]) -> Write:
    """One write that makes them all."""
    return partial(commit, writes) if is_dynamo_compiling() else partial(list, map(partial.__call__, writes))


def with_sums_joined(writes: list[Write]) -> list[Write]:
    """The writes, with the sums of like tensors last, in one launch for each type. CUDA needs them laid out alike."""
    others, sums = [], defaultdict(list)
    for write in writes:
        if write.func is Tensor.add_ and _are_alike(*write.args):
            sums[write.args[0].dtype].append(write.args)
        else:
            others.append(write)
    return others + [partial(torch._foreach_add_, *zip(*pairs, strict=True)) for pairs in sums.values()]


def _are_alike(state: Tensor, part: Tensor) -> bool:
    return (state.dtype, state.shape, state.stride()) == (part.dtype, part.shape, part.stride())


def new_lock() -> Any:
    return _FOR_COMPILED_CODE if is_dynamo_compiling() else threading.RLock()


def locked(locks: Sequence[Any], job: Callable[[], T]) -> T:
    """Run `job` holding all the locks. Every thread takes them in the same order."""
    if is_dynamo_compiling() or not locks:
        return job()
    if len(locks) == 1:
        with locks[0]:
            return job()
    if len(locks) > _MOST_NESTED:
        with ExitStack() as stack:
            for lock in sorted(locks, key=id):
                stack.enter_context(lock)
            return job()
    first, *rest = sorted(locks, key=id)
    with first:
        return locked(rest, job)
