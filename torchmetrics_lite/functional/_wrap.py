"""The function form of a metric class."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from torchmetrics_lite.docstrings import for_function, parameters_of
from torchmetrics_lite.metric import Metric

__all__ = ["function_of"]

_Parameter = inspect.Parameter


def function_of(cls: type[Metric], order: str = "") -> Callable[..., Any]:
    """`f(preds, target, *options, sample_weight=None)`, which builds the metric and evaluates it once.

    `order` names the first positional options, where torchmetrics' function and class have them in different orders.
    Editors and type checkers read the `.pyi` files beside this one, which `make stubs` writes from the functions.
    """
    options = parameters_of(cls)
    first = order.split()
    positional = first + [
        name for name, p in options.items() if p.kind is p.POSITIONAL_OR_KEYWORD and name not in first
    ]
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def function(preds: Any, target: Any, *args: Any, sample_weight: Any = None, **kwargs: Any) -> Any:
        if len(args) > len(positional):
            raise TypeError(f"{name}() takes at most {len(positional) + 2} positional arguments, got {len(args) + 2}.")
        metric = cls(**dict(zip(positional, args, strict=False)), **kwargs)
        return metric.evaluate(preds, target, sample_weight)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "torchmetrics_lite.functional"
    inputs = [_Parameter(argument, _Parameter.POSITIONAL_OR_KEYWORD) for argument in ("preds", "target")]
    own = [options[key].replace(kind=_Parameter.POSITIONAL_OR_KEYWORD) for key in positional]
    keywords = [p for key, p in options.items() if p.kind is p.KEYWORD_ONLY and key not in positional]
    weight = _Parameter("sample_weight", _Parameter.KEYWORD_ONLY, default=None)
    function.__doc__ = for_function(cls, name, [parameter.name for parameter in (*own, *keywords, weight)])
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [*inputs, *own, *keywords, weight, _Parameter("kwargs", _Parameter.VAR_KEYWORD)]
    )
    return function
