"""Whose threads the loops run on.

After each of its operators torch's workers spin for some milliseconds, and a new thread then finds no free core. So the
loops borrow those workers, where torch's C interface lends them. A forked process has lost them and would wait for
ever. There, and on an older torch, each call starts threads of its own.
"""

import ctypes
import multiprocessing
import os
from functools import partial
from typing import Any

import torch


def lend_torchs_threads(loops: Any) -> None:
    """A worker that imports this package only after its start may have been forked too."""
    if os.name != "posix" or multiprocessing.parent_process() is not None:
        return
    if (pool := getattr(ctypes.CDLL(torch._C.__file__), "torch_parallel_for", None)) is not None:
        loops.use_pool(ctypes.cast(pool, ctypes.c_void_p).value)
        os.register_at_fork(after_in_child=partial(loops.use_pool, 0))
