"""Putting things back even if Ctrl-C arrives meanwhile, and keeping threads from changing a model at once.

A `with` block cannot promise the first, since an interrupt may fall inside its own exit. So each change is announced
before it is made, with a step that undoes it and that may be run twice.
"""

import functools
import gc
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from profiler._trace.interrupts import hold_signals

_P = ParamSpec("_P")
_T = TypeVar("_T")
_YOUNG_OBJECTS = 20_000  # between collections: the records of some hundreds of operators
_TURN = threading.RLock()  # one for all models, since they share the hooks and the random state


def in_turn(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Make calls from several threads wait for each other, and signals for a harmless moment."""

    @functools.wraps(function)
    def locked(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        def job() -> _T:
            hold_signals(undo.add)
            undo.add(gc.set_threshold, *gc.get_threshold())
            return function(*args, **kwargs)

        undo = Undo()
        with _TURN:
            return undo.after(job)

    return locked


class Undo:
    """Steps that are run after a job, the last first."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def add(self, step: Callable[..., object], *args: Any) -> None:
        self._steps.append(functools.partial(step, *args))

    def after(self, job: Callable[[], _T]) -> _T:
        try:
            try:
                return job()
            finally:
                self._unwind()
        finally:
            self._unwind()  # what an interrupt has left

    def _unwind(self) -> None:
        while self._steps:
            try:
                self._steps[-1]()
            except BaseException as error:
                if isinstance(error, Exception):  # it would fail again
                    self._steps.pop()
                self._unwind()
                raise
            self._steps.pop()


def without_full_collections(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """A count's many records would have the garbage collector walk them, and the whole process, over and over.

    It goes under `in_turn`, which puts the collector's thresholds back.
    """

    @functools.wraps(function)
    def spared(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        young, middle, _ = gc.get_threshold()
        gc.set_threshold(young and max(young, _YOUNG_OBJECTS), middle, 2**30)
        return function(*args, **kwargs)

    return spared
