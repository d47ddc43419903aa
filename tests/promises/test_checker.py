"""The check of released names itself: each kind of break is found, and each kind of addition is allowed."""

import argparse
import json
import sys
from types import ModuleType

import pytest

from tests.promises import commands, signatures, snapshot

SOURCE = """
from dataclasses import dataclass
from typing import TypedDict
from typing_extensions import Unpack

__all__ = ["Base", "Child", "Refusal", "Result", "scale", "stretch"]

def scale(values, factor=2, *, clip=None): ...
stretch = scale

class Options(TypedDict, total=False):
    strict: bool

class Unexported:
    def clear(self): "Shown as a method of Base."
    def hook(self): ...

class Base(Unexported):
    limit = 3
    def __init__(self, size, width=1, *, strict=True): ...
    def add(self, value, weight=1.0): "Shown."
    def __len__(self): ...
    @classmethod
    def empty(cls, device="cpu"): "Shown."
    @property
    def total(self): ...
    def _helper(self): ...

class Child(Base):
    def __init__(self, power, *args, **kwargs: Unpack[Options]): ...

class Refusal(ValueError): ...

@dataclass(frozen=True)
class Result:
    macs: int
    name: str = ""
"""
PATH = "profiler.example"


@pytest.fixture
def faults_after(monkeypatch):
    def load(source):
        monkeypatch.setitem(sys.modules, PATH, ModuleType(PATH))
        exec(source, vars(sys.modules[PATH]))

    def faults(old, new):
        assert SOURCE.count(old) == 1
        load(SOURCE)
        released = json.loads(snapshot.as_json(snapshot.describe([PATH])))
        load(SOURCE.replace(old, new))
        return "\n".join(snapshot.breaks(released, PATH))

    return faults


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("stretch = scale", "", "stretch is gone"),
        (', "stretch"', "", "stretch is no longer exported"),
        ("stretch = scale", "stretch = 2", "stretch: it is no longer a function"),
        ("stretch = scale", "def stretch(values): ...", "stretch: `factor` is gone"),
        ("factor=2", "by=2", "scale: `factor` is gone"),
        ("*, clip=None", "**kwargs", "scale: `clip` is gone"),
        ("factor=2", "offset=0, factor=2", "scale: `factor` is no longer argument 2"),
        ("factor=2, *,", "*, factor=2,", "scale: `factor` is no longer argument 2"),
        ("values, factor=2", "values, /, factor=2", "scale: `values` is no longer a keyword"),
        ("factor=2", "factor", "scale: `factor` is now required"),
        ("clip=None", "clip=None, unit", "scale: `unit` is new and required"),
        ("factor=2", "factor=3", "scale: the default of `factor` was 2 and is 3"),
        ("value, weight=1.0", "weight, value=1.0", "Base.add: `value` is no longer argument 1"),
        ("weight=1.0", "weight=None", "Child.add: the default of `weight`"),
        ('device="cpu"', 'device="cuda"', "Base.empty: the default of `device`"),
        ("def add", "def append", "Base.add: it is gone"),
        ("def clear", "def wipe", "Base.clear: it is gone"),
        ("def __len__", "def _size", "Child.__len__: it is gone"),
        ("    @property\n", "", "Base.total: it has become a method"),
        ("limit = 3", "limit = property(len)", "Base.limit: it is now read-only"),
        ("width=1", "columns=1", "Child: `width` is gone"),
        ("strict=True", "strict=False", "Base: the default of `strict`"),
        (", **kwargs: Unpack[Options]", "", "Child: `**kwargs` is gone"),
        ("Child(Base):", "Child(Base):\n    def add(self): ...", "Child.add: `value` is gone"),
        ("Child(Base)", "Child", "Child: it is no longer a subclass of Base"),
        ("Refusal(ValueError)", "Refusal(Exception)", "Refusal: it is no longer a subclass of ValueError"),
        ("class Refusal(ValueError)", "def Refusal()", "Refusal: it is no longer a class"),
        ("macs: int", "flops: int", "Result.macs: it is gone"),
    ],
)
def test_a_break_is_found(old, new, fault, faults_after):
    assert f"{PATH}.{fault}" in faults_after(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"stretch"]', '"stretch", "Options"]'),
        ("factor=2", "factor=2, offset=0"),
        ("*, clip=None", "clip=None, *, unit=1"),
        ("values,", "values: list = (),"),
        ("def _helper", "def helper"),
        ("def hook(self)", "def other_hook(self, value)"),
        ("class Base(Unexported):", "class Base:\n    def clear(self): ..."),
        ("limit = 3", "limit = property(len, len)"),
        ("*args, **kwargs", "size, width=1, **kwargs"),
        ('name: str = ""', 'name: str = ""\n    flops: int = 0'),
    ],
)
def test_an_addition_or_an_unseen_change_is_allowed(old, new, faults_after):
    assert faults_after(old, new) == ""


def test_a_class_with_listed_members_may_lose_the_others(faults_after, monkeypatch):
    monkeypatch.setattr(snapshot, "ONLY_THESE_MEMBERS", {f"{PATH}:Base": ["add"], f"{PATH}:Child": []})
    assert faults_after("def empty", "def blank") == ""
    assert "Base.add: it is gone" in faults_after("def add", "def append")


def test_a_lost_module_is_found():
    (fault,) = snapshot.breaks({PATH: {}}, PATH)
    assert fault.startswith(f"{PATH} cannot be imported")


@pytest.mark.parametrize(
    ("released", "current", "faults"),
    [
        ("(a, /, b)", "(x, /, b)", []),
        ("(a, /)", "(*, a)", ["`a` is gone", "`a` is new and required"]),
        ("(a, *more)", "(a)", ["`*more` is gone"]),
        ("(a, *more)", "(a, b=1, *more)", ["`b` has taken the place of `*more`"]),
        ("(*, a=1, b=2)", "(*, b=2, a=1)", []),
    ],
)
def test_the_rarer_kinds_of_parameter(released, current, faults):
    assert [*signatures.breaks(released, current)] == faults


ARGUMENTS = {
    "file": {},
    "--protocol": {"choices": ["coco", "voc"], "default": "coco"},
    "--batch": {"nargs": "+"},
    "--json": {"action": "store_true"},
    "--hidden": {"help": argparse.SUPPRESS},
}


def described(arguments):
    def main(argv):
        parser = argparse.ArgumentParser()
        inner = parser.add_subparsers().add_parser("run")
        for name, options in arguments.items():
            if options is not None:
                inner.add_argument(name, **options)
        parser.parse_args(argv)

    return json.loads(snapshot.as_json(commands.describe("tool", commands.parser_of(main))))["tool run"]


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ({"--json": None}, ["--json is gone"]),
        ({"file": None}, ["argument 1 is gone"]),
        ({"other": {}}, ["argument 2 is now required"]),
        ({"--batch": {"nargs": "+", "required": True}}, ["--batch is now required"]),
        ({"--batch": {}}, ["the nargs of --batch was + and is None"]),
        ({"--batch": {"nargs": "+", "default": [1]}}, ["the default of --batch was None and is [1]"]),
        ({"--protocol": {"choices": ["coco"], "default": "coco"}}, ["--protocol now takes only ['coco']"]),
        ({"--json": {"action": "store_true", "help": argparse.SUPPRESS}}, ["--json is gone"]),
        ({"--hidden": None}, []),
        ({"--plot": {}}, []),
        ({"--protocol": {"choices": ["coco", "voc", "yolo"], "default": "coco"}}, []),
        ({"--names": {}, "other": {"nargs": "?"}}, []),
    ],
)
def test_the_arguments_of_a_command(changes, faults):
    assert [*commands.breaks(described(ARGUMENTS), described(ARGUMENTS | changes))] == faults
