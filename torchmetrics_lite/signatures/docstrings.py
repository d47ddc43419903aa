"""Each built-in metric's whole docstring, put together from what it and its base classes say once.

A docstring has a summary, then any of the sections "Inputs:", "Returns:" and "Args:", then an example. A class takes
what it lacks from its bases, and shows only the arguments of its own constructor and the inputs of its own task.
"""

import inspect
import re
import sys
from functools import cache
from typing import Any, NamedTuple, get_args

_TASKS = ("binary", "multiclass", "multilabel")
_SECTION = re.compile(r"^(Inputs|Returns|Args):\n((?:    .*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^    ([\w, ]+): (.*(?:\n        .*)*)", re.MULTILINE)
_COMMON = "kwargs: `sync_on_compute` and the other options of `Metric`."


class _Said(NamedTuple):
    summary: str
    sections: dict[str, str]
    example: str


_WRITTEN: dict[type, str] = {}  # each class's docstring as it stands in the source

_signature = cache(inspect.signature)


def put_together(cls: Any) -> None:
    """Note what a new class says. If it is one for users to build, they will see the whole docstring."""
    _WRITTEN[cls] = vars(cls).get("__doc__") or ""
    if _WRITTEN[cls]:
        cls.__doc__ = _Lazy()


class _Lazy:
    """Few programs read a docstring, and none should pay for them all at import."""

    def __get__(self, instance: Any, owner: Any) -> str:
        package = sys.modules[".".join(owner.__module__.split(".")[:2])]
        is_public = owner.__name__ in getattr(package, "__all__", ())
        if not is_public or not (_said(owner).example or hasattr(owner, "_sample")):
            return _WRITTEN[owner]  # of a base class
        example = _said(owner).example or _example(owner, owner.__name__, "metric = {name}({options})")
        return _whole(owner, _summary(owner), [*parameters_of(owner)], example)


def for_function(cls: Any, name: str, options: list[str]) -> str:
    """The docstring of a class's function form."""
    summary = f"{_summary(cls)}\n\nIt is the value of `{cls.__name__}` on these inputs alone."
    return _whole(cls, summary, options, _example(cls, name, None))


def parameters_of(cls: Any) -> dict[str, inspect.Parameter]:
    """The constructor's parameters, with the keywords that its `**kwargs` are declared to take beyond `Metric`'s."""
    _, *given = _signature(cls.__init__).parameters.values()
    found = {parameter.name: parameter for parameter in given}
    if (rest := found.pop("kwargs", None)) is not None:
        keywords = [keys for kind in get_args(rest.annotation) for keys in kind.__annotations__]
        for name in keywords[keywords.index("compute_with_cache") + 1 :] if keywords else ():
            found.setdefault(name, _declaration(cls, name).replace(kind=inspect.Parameter.KEYWORD_ONLY))
        found["kwargs"] = rest
    return found


def _declaration(cls: Any, name: str) -> inspect.Parameter:
    constructors = (_signature(vars(base)["__init__"]) for base in cls.__mro__ if "__init__" in vars(base))
    return next(constructor.parameters[name] for constructor in constructors if name in constructor.parameters)


@cache
def _said(cls: type) -> _Said:
    text, mark, example = inspect.cleandoc(_WRITTEN.get(cls, "")).partition(">>>")
    return _Said(_SECTION.sub("", text).strip(), dict(_SECTION.findall(text)), mark + example)


def _task_of(cls: type) -> str | None:
    return getattr(cls, "_fixed_task", None)


def _summary(cls: type) -> str:
    """That of a form for one task goes on with that of the class which it is a form of."""
    general = cls.__name__[len(_task_of(cls) or "") :]
    summaries = [_said(base).summary for base in cls.__mro__ if base is cls or base.__name__ == general]
    return "\n\n".join(summaries)


def _entries(cls: type, section: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        entries.update(_own_entries(base, section))
    return entries


@cache
def _own_entries(cls: type, section: str) -> dict[str, str]:
    found = _ENTRY.findall(_said(cls).sections.get(section, ""))
    return {name: text for names, text in found for name in names.split(", ")}


def _whole(cls: type, summary: str, options: list[str], example: str) -> str:
    """The summary, the sections for this class's task and these `options`, and the example."""
    other_tasks = set(_TASKS) - ({_task_of(cls)} if _task_of(cls) else set(getattr(cls, "_forms", ())))
    described = _entries(cls, "Args")
    returns = [_said(base).sections["Returns"].strip() for base in cls.__mro__ if "Returns" in _said(base).sections]
    sections = {
        "Inputs": [f"{name}: {text}" for name, text in _entries(cls, "Inputs").items() if name not in other_tasks],
        "Returns": returns[:1],
        "Args": [_COMMON if name == "kwargs" else f"{name}: {described.get(name, '')}" for name in options],
    }
    shown = [f"{title}:" + "".join(f"\n    {line}" for line in lines) for title, lines in sections.items() if lines]
    return "\n\n".join([summary, *shown, example])


def _example(cls: Any, name: str, build: str | None) -> str:
    """A run on the class's `_sample`: for each task, or under None, some options and the inputs."""
    task = _task_of(cls)
    options, inputs = cls._sample[task]
    needed = [f'task="{task or "multiclass"}"'] * ("task" in parameters_of(cls))
    options = ", ".join(filter(None, [*needed, getattr(cls, "_sample_options", ""), options]))
    if build is None:
        lines = [f"from torchmetrics_lite.functional import {name}", f"value = {name}({inputs}, {options})"]
    else:
        package = cls.__module__.split(".")[1]
        lines = [f"from torchmetrics_lite.{package} import {name}", build.format(name=name, options=options)]
        lines += [f"metric.update({inputs})", "value = metric.compute()"]
    return "\n".join(f">>> {line}".replace(", )", ")") for line in lines)
