"""A command's arguments as plain data, and whether every command line that they allowed still means the same.

Flags count as they are spelt in full: the docs show none of the abbreviations that argparse takes.
"""

import argparse
from unittest import mock


class _Parsing(BaseException):
    """It stops a command at the moment when its parser is complete."""


def parser_of(main):
    def stop(parser, *args, **kwargs):
        raise _Parsing(parser)

    try:
        with mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_intermixed_args=stop):
            main([])
    except _Parsing as stopped:
        return stopped.args[0]
    raise AssertionError(f"{main} has parsed no arguments")


def describe(command, parser):
    """{command or subcommand: {flag, or a positional argument's place: its properties}}, without hidden flags."""
    own = {}
    sections, place = {command: own}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                sections |= describe(f"{command} {name}", inner)
            continue
        if action.help == argparse.SUPPRESS:
            continue
        properties = {"nargs": action.nargs, "choices": action.choices and [*action.choices]}
        properties["default"] = None if action.default in (None, argparse.SUPPRESS) else repr(action.default)
        # argparse's own mark for a positional argument differs between versions of Python.
        required = action.required if action.option_strings else action.nargs not in ("?", "*")
        properties["required"] = required or None
        place += not action.option_strings
        for name in action.option_strings or [f"argument {place}"]:
            own[name] = {key: value for key, value in properties.items() if value is not None}
    return sections


def breaks(released, current):
    """Each way in which a command line that suited the released arguments of one command may now differ."""
    for name, old in released.items():
        if (new := current.get(name)) is None:
            yield f"{name} is gone"
            continue
        for key in ("nargs", "default"):
            if old.get(key) != new.get(key):
                yield f"the {key} of {name} was {old.get(key)} and is {new.get(key)}"
        if "choices" in new and not ("choices" in old and {*old["choices"]} <= {*new["choices"]}):
            yield f"{name} now takes only {new['choices']}"
    for name, new in current.items():
        if new.get("required") and not released.get(name, {}).get("required"):
            yield f"{name} is now required"
