"""The function form of a metric class."""

import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from torchmetrics_lite.signatures.bases import by_name
from torchmetrics_lite.signatures.docstrings import for_function, parameters_of
from torchmetrics_lite.signatures.exports import classes_in


def functions_of(package: ModuleType) -> dict[str, Callable[..., Any]]:
    """The function of each class in a package, by name.

    Editors and type checkers read them from the `.pyi` files beside this one, which `make stubs` writes.
    """
    return {function.__name__: function for function in map(_function_of, classes_in(package).values())}


def _function_of(cls: Any) -> Callable[..., Any]:
    """`f(preds, target, *options, sample_weight=None)`, which builds the metric and evaluates it once."""
    words = cls.__name__.replace("CorrCoef", "Corrcoef").replace("KL", "Kl")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower()
    inputs = [*inspect.signature(cls.update).parameters][1:3]
    options = {key: p for key, p in parameters_of(cls).items() if not (cls._outputs_inferred and key == "num_outputs")}
    first = cls._function_order.get(cls._fixed_task, "").split()
    own = first + [key for key, p in options.items() if p.kind is p.POSITIONAL_OR_KEYWORD and key not in first]

    def function(*args: Any, sample_weight: Any = None, **kwargs: Any) -> Any:
        given = by_name(name, inputs + own, inputs, args, kwargs)
        preds, target = given.pop(inputs[0]), given.pop(inputs[1])
        if cls._outputs_inferred:
            shape = preds.shape if isinstance(preds, Tensor) else np.shape(preds)
            given.setdefault("num_outputs", shape[1] if len(shape) == 2 else 1)
        return cls(**given).evaluate(preds, target, sample_weight)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "torchmetrics_lite.functional"
    parameters = [options[key].replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for key in own]
    parameters += [p for key, p in options.items() if p.kind is p.KEYWORD_ONLY and key not in own]
    parameters.append(Parameter("sample_weight", Parameter.KEYWORD_ONLY, default=None))
    function.__doc__ = for_function(cls, name, [parameter.name for parameter in parameters])
    parameters[:0] = [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD) for key in inputs]
    parameters.append(Parameter("kwargs", Parameter.VAR_KEYWORD))
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function
