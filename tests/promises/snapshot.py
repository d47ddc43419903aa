"""The names that a release's user docs show, as plain data, and the ways in which the code falls short of them.

It says nothing of the module in which a name is defined, nor of base classes that are not exported.

A snapshot has a section for each module. In it, a name or a `Class.member` has one of these:

    "(x, y=1)"                           a function or a method
    {"class": "(x)", "base": "path"}     a class, which also has the members of its base
    "attribute", "read-only", "module"
    "as module:name"                     all that is said of that name
"""

import inspect
import json
from importlib import import_module

from tests.promises import signatures

PACKAGES = ("torchmetrics_lite", "profiler")
PROTOCOLS = ("__call__", "__contains__", "__delitem__", "__getitem__", "__iter__", "__len__", "__setitem__")
# Of these classes, users have only the constructors and the members that docs/custom-metrics.md shows.
ONLY_THESE_MEMBERS = {
    "torchmetrics_lite:Statistic": ["fields", "measure", "unmasked", "validate_args"],
    **{f"torchmetrics_lite:{field}": ["of"] for field in ("Fault", "Moments")},
    **{f"torchmetrics_lite:{field}": [] for field in ("Max", "Min", "Rows", "Sum")},
}


def exported(module):
    """Its `__all__`. Without one, as in `profiler.thop`: its plain values, and the functions of its subpackage."""
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    subpackage = ".".join(module.__name__.split(".")[:2])

    def is_own(value):
        if callable(value):
            return _is_definition(value) and subpackage in value.__module__
        return not inspect.ismodule(value)

    return sorted(name for name, value in vars(module).items() if name[0] != "_" and is_own(value))


def describe(public, paths=()):
    """The snapshot of what the `public` modules export. Of the modules in `paths`, it notes only that they exist."""
    homes, sections = {}, {path: {} for path in sorted({*public, *paths})}
    items = [
        (path, name, getattr(import_module(path), name)) for path in public for name in exported(import_module(path))
    ]
    for path, name, value in items:
        if _is_definition(value):
            homes.setdefault(value, f"{path}:{name}")
    for path, name, value in items:
        if not _is_definition(value):
            sections[path][name] = "module" if inspect.ismodule(value) else "attribute"
        elif homes[value] != f"{path}:{name}":
            sections[path][name] = f"as {homes[value]}"
        elif inspect.isclass(value):
            sections[path] |= _class_entries(name, value, homes)
        else:
            sections[path][name] = signatures.as_text(signatures.of_function(value))
    return sections


def as_json(sections):
    """One line for each entry."""

    def block(entries):
        lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
        return f"{{\n{lines}\n }}" if entries else "{}"

    return "{\n" + ",\n".join(f" {json.dumps(name)}: {block(entries)}" for name, entries in sections.items()) + "\n}\n"


def _is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] in PACKAGES


def _is_definition(value):
    return callable(value) and _is_ours(value) and hasattr(value, "__name__")


def _class_entries(name, cls, homes):
    base = next((base for base in cls.__mro__[1:] if base in homes), None)
    entry, inherited = {"class": None}, {}
    if parameters := _constructor(cls):
        # Keywords that are passed on to a base are written once, there.
        passes_on = base is not None and parameters[-1].kind is inspect.Parameter.VAR_KEYWORD
        root = [base for base in cls.__mro__ if base in homes][-1]
        common = [(p.name, p.default) for p in _constructor(root) or () if passes_on]
        parameters = [p for p in parameters if p.kind is not p.KEYWORD_ONLY or (p.name, p.default) not in common]
    if parameters is not None:
        entry["class"] = signatures.as_text(parameters)
    if base is not None:
        entry["base"], inherited = homes[base], _members(base, homes)
    elif foreign := [base for base in cls.__mro__[:-1] if base.__module__.partition(".")[0] in ("builtins", "torch")]:
        entry["base"] = f"{foreign[0].__module__}:{foreign[0].__name__}"
    own = {f"{name}.{member}": text for member, text in _members(cls, homes).items() if inherited.get(member) != text}
    return {name: entry, **own}


def _constructor(cls):
    """Its parameters; None if it is another library's."""
    for method in ("__init__", "__new__"):
        if found := [getattr(base, method) for base in cls.__mro__ if _is_ours(base) and method in vars(base)]:
            return signatures.of_constructor(found)
    return None


def _members(cls, homes):
    """Those that the user docs show, whichever of our classes defines them. torch's differ between its versions."""
    names = {name for base in cls.__mro__ if _is_ours(base) for name in vars(base)}
    names.update(getattr(cls, "__dataclass_fields__", ()))
    names = ONLY_THESE_MEMBERS.get(homes[cls], [name for name in names if _is_shown(cls, name, homes)])
    return {name: _member(cls, name) for name in sorted(names)}


def _is_shown(cls, name, homes):
    """The API reference shows a method only where an exported class has it with a docstring."""
    if name[0] == "_":
        return name in PROTOCOLS
    if not _member(cls, name).startswith("("):
        return True
    methods = [inspect.getattr_static(base, name, None) for base in cls.__mro__ if base in homes]
    return any(method is not None and method.__doc__ for method in methods)


def _member(cls, name):
    """None if there is none."""
    # `getattr` would also find what the class of classes has, such as `__call__`.
    found = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
    if name in getattr(cls, "__dataclass_fields__", ()):
        return "read-only" if cls.__dataclass_params__.frozen else "attribute"
    if not found:
        return None
    if isinstance(found[0], property):
        return "attribute" if found[0].fset else "read-only"
    if isinstance(found[0], staticmethod | classmethod) or inspect.isfunction(found[0]):
        return signatures.as_text(signatures.of_function(getattr(cls, name), bound=inspect.isfunction(found[0])))
    return "attribute"


def breaks(released, path):
    """Each way in which the module at `path` falls short of its section."""
    try:
        module = import_module(path)
    except ImportError as error:
        yield f"{path} cannot be imported: {error}"
        return
    for name in [name for name in released[path] if "." not in name]:
        if not hasattr(module, name):
            yield f"{path}.{name} is gone"
            continue
        if name not in exported(module):
            yield f"{path}.{name} is no longer exported"
        yield from (f"{path}.{name}{fault}" for fault in _breaks_of(released, f"{path}:{name}", getattr(module, name)))


def _breaks_of(released, place, value):
    path, name = place.split(":")
    entry = released[path][name]
    if isinstance(entry, dict):
        yield from _class_breaks(released, place, value) if inspect.isclass(value) else [": it is no longer a class"]
    elif entry.startswith("as "):
        yield from _breaks_of(released, entry.removeprefix("as "), value)
    elif entry == "module" and not inspect.ismodule(value):
        yield ": it is no longer a module"
    elif entry.startswith("(") and not callable(value):
        yield ": it is no longer a function"
    elif entry.startswith("("):
        yield from (
            f": {fault}" for fault in signatures.breaks(entry, signatures.as_text(signatures.of_function(value)))
        )


def _class_breaks(released, place, cls):
    path, name = place.split(":")
    entry = released[path][name]
    if entry["class"] is not None:
        current = signatures.as_text(_constructor(cls) or [])
        yield from (f": {fault}" for fault in signatures.breaks(entry["class"], current))
    if "base" in entry:
        home, base = entry["base"].split(":")
        if not issubclass(cls, getattr(import_module(home), base, ())):
            yield f": it is no longer a subclass of {base}"
    for member, old in _released_members(released, place).items():
        yield from (f".{member}: {fault}" for fault in _member_breaks(old, _member(cls, member)))


def _released_members(released, place):
    path, name = place.split(":")
    if path not in released:  # a base from another library
        return {}
    own = {key.partition(".")[2]: entry for key, entry in released[path].items() if key.startswith(f"{name}.")}
    base = released[path][name].get("base")
    return {**(_released_members(released, base) if base else {}), **own}


def _member_breaks(old, new):
    if new is None:
        return ["it is gone"]
    if old.startswith("(") != new.startswith("("):
        return ["it is no longer a method" if old.startswith("(") else "it has become a method"]
    if not old.startswith("("):
        return ["it is now read-only"] if (old, new) == ("attribute", "read-only") else []
    # `update` and `compute` may pass all their arguments on. test_released_state.py calls them by their keywords.
    return [] if signatures.only_passes_on(old) or signatures.only_passes_on(new) else signatures.breaks(old, new)
