"""torchmetrics' module paths under ours, and an error that helps for each of its names that we lack.

A path such as `classification.accuracy` is an empty module that gives whatever its package has.
"""

import re
import sys
from contextlib import suppress
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from torchmetrics_lite.compat.their_names import MODULES, NAMES, PACKAGES

_ROOT = "torchmetrics_lite"
_HOMES = ("", "aggregation", "collections", "metric", *MODULES)  # our modules that stand for one of torchmetrics


def install() -> None:
    """Call it once every one of `_HOMES` has been imported."""
    for package, names in MODULES.items():
        parent = sys.modules[f"{_ROOT}.{package}"]
        for name in names.split():
            path = f"{parent.__name__}.{name}"
            if package.startswith("functional") and name not in parent.__all__ and _plain(name) in _KNOWN:
                continue  # it is also the name of a function that we lack, which must not import as a module
            # Were it imported on demand, Python would put `functional.classification.roc` in the function's place.
            if path not in sys.modules:
                sys.modules[path] = _alias(path, parent)
            vars(parent).setdefault(name, sys.modules[path])
            _advise_in(sys.modules[path], parent)
    for home in _HOMES:
        _advise_in(sys.modules[f"{_ROOT}.{home}".rstrip(".")], None)
    sys.meta_path.append(_Adviser())


def _alias(path: str, parent: ModuleType) -> ModuleType:
    module = ModuleType(path, f"torchmetrics' path to some of `{parent.__name__}`.")
    vars(module).update(__spec__=ModuleSpec(path, None), __all__=parent.__all__)
    return module


def _advise_in(module: ModuleType, parent: ModuleType | None) -> None:
    # With a `__path__`, `from module import Name` asks the finders, where a plain module would lose our message.
    vars(module).setdefault("__path__", [])
    late = vars(module).get("__getattr__")  # a module may import some of its own names at first use
    vars(module)["__getattr__"] = partial(_missing, module.__name__, parent, late)


def _missing(path: str, parent: ModuleType | None, late: Any, name: str) -> Any:
    if late is not None:
        with suppress(AttributeError):
            return late(name)
    if parent is not None and name in parent.__all__:
        return getattr(parent, name)
    raise AttributeError(_advice(path, name) or f"module {path!r} has no attribute {name!r}")


class _Adviser(MetaPathFinder):
    """It is asked last, so only for what does not exist."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> None:
        parent, _, name = fullname.rpartition(".")
        if parent.partition(".")[0] == _ROOT and (advice := _advice(parent, name)):
            raise ModuleNotFoundError(advice)


def _advice(path: str, name: str) -> str | None:
    home = path.removeprefix(_ROOT).lstrip(".")
    is_alias = sys.modules[path].__spec__ is not None and sys.modules[path].__spec__.loader is None  # type: ignore[union-attr]
    known = _plain(name) in _KNOWN or name in PACKAGES.split() or (is_alias and not name.startswith("__"))
    if not known or not (is_alias or home in _HOMES or home.rpartition(".")[0] in MODULES):
        return None
    theirs = f"torchmetrics.{home}".rstrip(".")
    return (
        f"{path} has no {name!r}. Import it from torchmetrics: `from {theirs} import {name}`. Its metrics work in our "
        "collections, wrappers and trainer callbacks, beside ours."
    )


def _plain(name: str) -> str:
    """A class, its forms for each task and its functions are one name."""
    return re.sub("^(binary|multiclass|multilabel)", "", name.replace("_", "").lower())


_KNOWN = {_plain(name) for name in NAMES.split()}
