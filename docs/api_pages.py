"""A Sphinx extension that writes the API reference: a page of autodoc's directives for each public module.

The names come from the imported packages, since many classes, functions and docstrings are made at run time.
"""

import inspect
import pkgutil
import re
import shutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from numpy.typing import ArrayLike
from sphinx.application import Sphinx
from sphinx.util.typing import stringify_annotation

import profiler
import torchmetrics_lite

FOLDER = Path(__file__).with_name("api")
PACKAGES = ("torchmetrics_lite", "profiler")


@cache
def public_modules() -> list[ModuleType]:
    """Of the metrics, those that a parent's `__all__` names. Of the profiler, all with no leading underscore."""
    on_demand = ["detection.files", "pycocotools", *(f"pycocotools.{name}" for name in ("coco", "cocoeval", "mask"))]
    metrics = [*_with_exported_modules(torchmetrics_lite)]
    metrics += [import_module(f"torchmetrics_lite.{name}") for name in on_demand]
    inner = [found.name for found in pkgutil.walk_packages(profiler.__path__, "profiler.") if "._" not in found.name]
    return [*sorted(metrics, key=lambda module: module.__name__), profiler, *map(import_module, inner)]


def _with_exported_modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for name in module.__all__:
        if inspect.ismodule(item := getattr(module, name)):
            yield from _with_exported_modules(item)


def exports(module: ModuleType) -> dict[str, Any]:
    """What a module's `__all__` names, or else what it defines. Modules are left out."""
    names = getattr(module, "__all__", None)
    if names is None:
        own = {name: item for name, item in vars(module).items() if not name.startswith("_")}
        names = [name for name, item in own.items() if not callable(item) or item.__module__ == module.__name__]
    items = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    return {name: item for name, item in items.items() if not inspect.ismodule(item)}


@cache
def homes() -> dict[tuple[str, int], str]:
    """For the name and the id of each export, the one module that describes it: the outermost below its package."""
    outermost_first = sorted(public_modules(), key=lambda module: (module.__name__ in PACKAGES, len(module.__name__)))
    found: dict[tuple[str, int], str] = {}
    for module in outermost_first:
        for name, item in exports(module).items():
            found.setdefault((name, id(item)), module.__name__)
    return found


@cache
def public_classes() -> dict[type, str]:
    """Each class with the path under which it is described."""
    exported = [pair for module in public_modules() for pair in exports(module).items()]
    return {item: f"{homes()[name, id(item)]}.{name}" for name, item in exported if inspect.isclass(item)}


def is_private(cls: type) -> bool:
    return cls.__module__.startswith(PACKAGES) and cls not in public_classes()


def nearest_public_bases(cls: type) -> list[type]:
    found = [near for base in cls.__bases__ for near in (nearest_public_bases(base) if is_private(base) else [base])]
    return [base for base in dict.fromkeys(found) if base is not object]


def members(cls: type) -> list[str]:
    """Its methods and properties that have a docstring, with those of private bases, which have no entry."""
    shown_elsewhere = {base for public in nearest_public_bases(cls) for base in public.__mro__}
    names = {name for base in cls.__mro__[:-1] if base not in shown_elsewhere for name in vars(base)}
    public = {name: inspect.getattr_static(cls, name) for name in names if name[0] != "_" or name == "__call__"}
    return sorted(name for name, member in public.items() if _is_documented(member))


def _is_documented(member: Any) -> bool:
    return (inspect.isroutine(member) or isinstance(member, property)) and bool(member.__doc__)


def page(module: ModuleType) -> str:
    """The module's docstring, a table of all its classes and functions, and the entries of those whose home it is."""
    path, items = module.__name__, exports(module)
    title = path.removeprefix("torchmetrics_lite.")  # the whole path is too wide for the sidebar
    blocks = [f"{title}\n{'=' * len(title)}", f"Module `{path}`.", f".. automodule:: {path}\n   :no-index:"]
    if rows := [f"   ~{homes()[name, id(item)]}.{name}" for name, item in items.items() if callable(item)]:
        blocks += [".. currentmodule:: None", ".. autosummary::\n   :nosignatures:", "\n".join(rows)]
    blocks.append(f".. currentmodule:: {path}")
    blocks += [entry(path, name, item) for name, item in items.items() if homes()[name, id(item)] == path]
    return "\n\n".join(blocks) + "\n"


def entry(module: str, name: str, item: Any) -> str:
    if not callable(item):
        value = f"\n   :value: {item!r}" if len(repr(item)) < 40 else ""
        return f".. py:data:: {name}{value}"
    if not inspect.isclass(item):
        return f".. autofunction:: {module}::{name}"
    lines = [f".. autoclass:: {module}::{name}"]
    if nearest_public_bases(item):
        lines.append(":show-inheritance:")
    if shown := members(item):
        lines.append(f":members: {', '.join(shown)}")
    return "\n   ".join(lines)


def described_modules() -> list[ModuleType]:
    return [module for module in public_modules() if exports(module)]


def write_pages(app: Sphinx) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for module in described_modules():
        (FOLDER / f"{module.__name__}.rst").write_text(page(module), encoding="utf-8")


def list_pages(app: Sphinx, name: str, source: list[str]) -> None:
    """The list is not in api.md itself, since a git host has none of these pages."""
    if name == "docs/api":
        pages = [f"api/{module.__name__}" for module in described_modules()]
        source[0] += "\n".join(["", "```{toctree}", ":titlesonly:", *pages, "```", ""])


def show_public_bases(app: Sphinx, name: str, cls: type, options: Any, bases: list[Any]) -> None:
    bases[:] = [
        f":py:class:`~{public_classes()[base]}`" if base in public_classes() else base
        for base in nearest_public_bases(cls)
    ]


def link_classes(app: Sphinx, kind: str, name: str, item: Any, options: Any, lines: list[str]) -> None:
    """A public class's name between backticks becomes a link to it."""
    links = {f"`{cls.__name__}`": f":py:class:`~{path}`" for cls, path in public_classes().items()}
    for index, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[index] = re.sub(r"(?<![`:])`\w+`", lambda quoted: links.get(quoted[0], quoted[0]), line)


def keep_colons(app: Sphinx, kind: str, name: str, item: Any, options: Any, lines: list[str]) -> None:
    """Napoleon takes all before the first colon of a property's docstring for its type, so it is given an empty one."""
    if kind in ("property", "attribute") and lines:
        lines[0] = f": {lines[0]}"


def tidy_signature(
    app: Sphinx, kind: str, name: str, item: Any, options: Any, signature: str | None, returned: str | None
) -> tuple[str, str | None] | None:
    """NumPy's `ArrayLike` keeps its name. A result that is built from private fields shows no constructor."""
    if not signature:
        return None
    if kind == "class" and re.search(r", _\w+:", signature):
        return "", None
    return signature.replace(stringify_annotation(ArrayLike, "smart"), "ArrayLike"), returned


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", list_pages)
    app.connect("autodoc-process-bases", show_public_bases)
    app.connect("autodoc-process-docstring", link_classes)
    app.connect("autodoc-process-docstring", keep_colons, priority=400)  # before Napoleon
    app.connect("autodoc-process-signature", tidy_signature)
