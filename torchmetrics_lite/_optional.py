"""Imports of optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, package: str | None = None) -> ModuleType:
    """Import `module`, or raise an ImportError that gives the install command. `package` is pip's name, if another."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ImportError(
            f'This needs {package}: run `pip install {package}`, or install the extra "torchmetrics-lite[{extra}]".'
        ) from error
