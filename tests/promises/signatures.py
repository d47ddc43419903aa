"""A callable's parameters as text, and whether every call that one such text allows is allowed by another.

The text is Python's own syntax without the annotations, which differ between versions of Python and torch. A default
of `...` is one that cannot be read.
"""

import ast
import inspect
from functools import cache
from inspect import Parameter
from typing import NamedTuple, get_args

from typing_extensions import is_typeddict

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
UNKNOWN = "..."


class Default(NamedTuple):
    """A default that a signature prints as the given text."""

    text: str

    def __repr__(self):
        return self.text


def of_function(function, bound=False):
    """The parameters, without the first if it is `bound`."""
    return [*inspect.signature(function).parameters.values()][bound:]


def of_constructor(constructors):
    """The parameters of the first of a class's constructors, with those that it passes on to the others.

    Its `*args` stand for the next one's positional parameters. Its `**kwargs` stand for the keys of their TypedDict, or
    without one for the keyword-only parameters of the others.
    """
    own, *later = (of_function(constructor, bound=True) for constructor in constructors)
    found = {p.name: p for p in own if p.kind not in VARIADIC}
    variadic = {p.kind: p for p in own if p.kind in VARIADIC}
    if later and variadic.pop(Parameter.VAR_POSITIONAL, None):
        found |= {p.name: p for p in of_constructor(constructors[1:]) if p.name not in found and p.kind in POSITIONAL}
    if rest := variadic.get(Parameter.VAR_KEYWORD):
        inherited = [p for parameters in later for p in parameters]
        declared = [name for kind in get_args(rest.annotation) if is_typeddict(kind) for name in kind.__annotations__]
        for name in declared or [p.name for p in inherited if p.kind is p.KEYWORD_ONLY]:
            default = next((p.default for p in inherited if p.name == name), ...)
            default = ... if default is Parameter.empty else default
            found.setdefault(name, Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return sorted([*found.values(), *variadic.values()], key=lambda p: p.kind)


def as_text(parameters):
    plain = [Parameter(p.name, p.kind, default=_shown(p.default)) for p in parameters]
    return str(inspect.Signature(plain))


def _shown(default):
    if default is Parameter.empty:
        return default
    text = getattr(default, "__name__", None) or repr(default)
    try:
        return Default(ast.unparse(ast.parse(text, mode="eval")).replace("Ellipsis", UNKNOWN))
    except SyntaxError:  # such as an object that prints its address
        return Default(UNKNOWN)


@cache
def from_text(text):
    given = ast.parse(f"def function{text}: pass").body[0].args
    positional = [(a, Parameter.POSITIONAL_ONLY) for a in given.posonlyargs]
    positional += [(a, Parameter.POSITIONAL_OR_KEYWORD) for a in given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    listed = [
        *((argument, kind, default) for (argument, kind), default in zip(positional, defaults, strict=True)),
        (given.vararg, Parameter.VAR_POSITIONAL, None),
        *((a, Parameter.KEYWORD_ONLY, d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)),
        (given.kwarg, Parameter.VAR_KEYWORD, None),
    ]
    return [
        Parameter(argument.arg, kind, default=Parameter.empty if default is None else Default(ast.unparse(default)))
        for argument, kind, default in listed
        if argument is not None
    ]


def only_passes_on(text):
    """Whether it is `(*args, **kwargs)`, which says nothing of what is taken."""
    return tuple(p.kind for p in from_text(text)) == VARIADIC


def breaks(released, current):
    """Each way in which a call that suited the released text may now fail, or mean something else."""
    if released == current:
        return
    before, now = from_text(released), from_text(current)
    positional = [p for p in now if p.kind in POSITIONAL]
    by_name = {p.name: p for p in now if p.kind not in VARIADIC}
    kept = set()
    for place, old in enumerate(before):
        if old.kind in VARIADIC:
            if old.kind not in [p.kind for p in now]:
                yield f"`{old}` is gone"
            elif old.kind is old.VAR_POSITIONAL and len(positional) > place:
                yield f"`{positional[place].name}` has taken the place of `{old}`"
            continue
        at_its_place = positional[place] if place < len(positional) else None
        new = at_its_place if old.kind is old.POSITIONAL_ONLY else by_name.get(old.name)
        if new is None:
            yield f"`{old.name}` is gone"
            continue
        kept.add(new.name)
        if old.kind in POSITIONAL and new is not at_its_place:
            yield f"`{old.name}` is no longer argument {place + 1}"
        if new.kind is new.POSITIONAL_ONLY and old.kind is not old.POSITIONAL_ONLY:
            yield f"`{old.name}` is no longer a keyword"
        if old.default is not old.empty and new.default is new.empty:
            yield f"`{old.name}` is now required"
        elif old.default not in (old.empty, new.default) and UNKNOWN not in (old.default.text, new.default.text):
            yield f"the default of `{old.name}` was {old.default} and is {new.default}"
    yield from (
        f"`{name}` is new and required" for name, p in by_name.items() if name not in kept and p.default is p.empty
    )
