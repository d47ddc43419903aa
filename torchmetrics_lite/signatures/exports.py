"""Finding a package's exports, so that a metric's name is written only in its class and its module's `__all__`."""

import sys
from types import ModuleType


def classes_in(module: ModuleType) -> dict[str, type]:
    """The classes among a module's names that have no leading underscore, sorted by name."""
    return {name: item for name, item in sorted(vars(module).items()) if isinstance(item, type) and name[0] != "_"}


def export_classes(name: str) -> None:
    """Give a module the `__all__` of its classes. A type checker that saw one assigned would take it for empty."""
    vars(sys.modules[name])["__all__"] = [*classes_in(sys.modules[name])]
