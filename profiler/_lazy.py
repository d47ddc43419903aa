"""The modules that `import profiler` leaves until their first use. The package imports this `__getattr__`."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("lightning", "thop"):
        return importlib.import_module(f"profiler.{name}")
    raise AttributeError(f"module 'profiler' has no attribute {name!r}")
