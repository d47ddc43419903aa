"""Writes the `.pyi` files from which editors and type checkers read the functions that are made from classes."""

import ast
import inspect
import textwrap
from pathlib import Path

import torchmetrics_lite as tml

HEAD = """# Written by `make stubs`, from the classes. Do not edit.
from typing import Any, Literal

from torch import Tensor
from typing_extensions import Unpack

from torchmetrics_lite.metric import MetricOptions
from torchmetrics_lite.signatures import Data
"""
MODULES = {
    "classification": [
        "classification.confusion import Normalize",
        "classification.scores import MultidimAverage",
        "classification.stores import Thresholds",
        "classification.task import Average, Task",
    ],
    "regression": ["regression.distances import Reduction"],
}


def definition(function):
    return ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]


def stub_of(function, cls):
    written = {"preds": "Data", "target": "Data", "sample_weight": "Data | None"}
    for base in cls.__mro__[: cls.__mro__.index(tml.Metric)]:
        arguments = definition(base.__init__).args
        written = {a.arg: ast.unparse(a.annotation) for a in [*arguments.args[1:], *arguments.kwonlyargs]} | written
    parameters = []
    for name, parameter in [*inspect.signature(function).parameters.items()][:-1]:
        parameters += ["*"] * (parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters)
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        parameters.append(f"{name}: {written[name]}{default}")
    result = ast.unparse(definition(cls.compute).returns)
    # The arguments are described where `help()` shows them. Here they would make most of a long file.
    kept = [part for part in function.__doc__.split("\n\n") if not part.startswith(("Args:", "It is the value"))]
    docstring = textwrap.indent('"""' + "\n\n".join(kept) + '\n"""', "    ")
    signature = ", ".join([*parameters, "**kwargs: Unpack[MetricOptions]"])
    return f"def {function.__name__}({signature}) -> {result}:\n{docstring}\n"


def stubs():
    """The text of each file."""
    texts = {}
    for name, imports in MODULES.items():
        module, lines, functions = getattr(tml.functional, name), [f"from torchmetrics_lite.{i}" for i in imports], []
        for function in map(vars(module).get, module.__all__):
            if (cls := inspect.getclosurevars(function).nonlocals.get("cls")) is None:
                lines.append(f"from {function.__module__} import {function.__name__} as {function.__name__}")
            else:
                functions.append(stub_of(function, cls))
        head = HEAD + "\n".join([*lines, "", f"__all__ = {module.__all__!r}", ""])
        texts[Path(module.__file__).with_suffix(".pyi")] = "\n".join([head, *functions])
    return texts


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
