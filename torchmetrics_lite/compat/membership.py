"""Lightning, and torchmetrics' collection and wrappers, take only instances of its base class. So ours count as such.

That class is abstract, and accepts virtual subclasses. It may be imported before ours or at any time after.
"""

import sys
from importlib.abc import MetaPathFinder
from typing import Any


def join(metric_class: type) -> None:
    """Register our base class with torchmetrics', now or as soon as that is imported."""
    if not _register(metric_class):
        sys.meta_path.insert(0, _Watcher(metric_class))


def _register(metric_class: type) -> bool:
    theirs = getattr(sys.modules.get("torchmetrics.metric"), "Metric", None)
    if joins := hasattr(theirs, "register"):
        theirs.register(metric_class)  # type: ignore[union-attr]
    return joins


class _Watcher(MetaPathFinder):
    """Finds no module. It is asked for each, and torchmetrics imports many more after that of its base class."""

    def __init__(self, metric_class: type) -> None:
        self.waiting: type | None = metric_class

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if self.waiting and name.startswith("torchmetrics.") and _register(self.waiting):
            self.waiting = None
