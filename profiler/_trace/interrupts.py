"""Letting Ctrl-C, and other signals that may raise, take effect only where that does no harm.

Python raises between any two instructions. In a weak reference's callback the exception is lost, in an import it leaves
half a module, and in a context manager's entry or exit it leaves torch's settings changed. So a signal's handler runs
at once only in the user's own code. Elsewhere it waits for the next operator, or for the end of the call.
"""

import functools
import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

_T = TypeVar("_T")
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]
_FRAGILE_PACKAGES = ("profiler", "importlib", "weakref")
_FRAGILE_METHODS = ("__enter__", "__exit__", "__del__")


class _Signals(threading.local):
    """Python handles signals in the main thread, so those of any other thread stay empty."""

    def __init__(self) -> None:
        self.waiting: dict[int, Callable[[], object]] = {}
        self.raised: list[BaseException] = []  # kept, since TorchScript or a bare `except` may swallow it


_signals = _Signals()


def hold_signals(afterwards: Callable[..., None]) -> None:
    """Make signals wait, until the steps that are given to `afterwards` have run, the last first."""
    if threading.current_thread() is threading.main_thread():
        afterwards(_raise_if_interrupted)
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)) and getattr(handler, "func", None) is not _on_signal:
                afterwards(signal.signal, number, handler)
                signal.signal(number, functools.partial(_on_signal, handler))


def handle_signals() -> None:
    """Run the handlers that have waited. An exception must be harmless where this is called."""
    try:
        while _signals.waiting:
            _signals.waiting.popitem()[1]()
    except BaseException as error:
        _signals.raised[:] = [error]
        raise


def interruptible(function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> _T:
    """Call the user's code, which a signal stops at once."""
    handle_signals()
    if _signals.raised:
        raise _signals.raised[0]
    return function(*args, **kwargs)


def _raise_if_interrupted() -> None:
    try:
        interruptible(lambda: None)
    finally:
        _signals.raised.clear()


def _on_signal(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
    _signals.waiting[number] = functools.partial(handler, number, frame)
    for caller, _ in traceback.walk_stack(frame):
        if caller.f_code is interruptible.__code__:
            break
        package = str(caller.f_globals.get("__name__")).partition(".")[0]
        if package in _FRAGILE_PACKAGES or caller.f_code.co_name in _FRAGILE_METHODS:
            return
    handle_signals()
