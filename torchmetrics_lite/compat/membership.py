"""Lightning, and torchmetrics' collection and wrappers, take only instances of its classes. So ours count as such.

torchmetrics may be imported before this package or at any time after.
"""

import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from typing import Any


def join(ours: type, module: str) -> None:
    """Make our class a virtual subclass of the one of that name in torchmetrics' `module`, which is abstract."""
    when_imported(module, ours.__name__, lambda theirs: hasattr(theirs, "register") and theirs.register(ours))


def when_imported(module: str, name: str, job: Callable[[Any], Any]) -> None:
    """Run a job on a class of torchmetrics, now or as soon as that exists."""
    _watcher.waiting.append((module, name, job))
    _watcher.find_spec("torchmetrics.")


def collection_class(collection: Any) -> type:
    """The `__class__` of our collection, which `isinstance` reads if the type does not fit.

    torchmetrics' collection is not abstract, and takes no virtual subclass. So ours names that class to the code of
    torchmetrics, and its own to any other.
    """
    asked_by_theirs = sys._getframe(1).f_globals.get("__name__", "").startswith("torchmetrics.")
    return sys.modules["torchmetrics.collections"].MetricCollection if asked_by_theirs else type(collection)


class _Watcher(MetaPathFinder):
    """Finds no module. It is asked for each, and torchmetrics imports more after each class that is waited for."""

    def __init__(self) -> None:
        self.waiting: list[tuple[str, str, Callable[[Any], Any]]] = []

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        for entry in [*self.waiting] if fullname.startswith("torchmetrics.") else ():
            module, name, job = entry
            if theirs := getattr(sys.modules.get(module), "__dict__", {}).get(name):
                self.waiting.remove(entry)
                job(theirs)


_watcher = _Watcher()
sys.meta_path.insert(0, _watcher)
