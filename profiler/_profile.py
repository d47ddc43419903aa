"""`profile`: from a model to its report."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import nn

from profiler._count.formulas import Cost
from profiler._results.figures import Layer, lineage, total
from profiler._results.report import Report
from profiler._trace.model import Tree, example_for, initialised, unwrap
from profiler._trace.record import Recording, record
from profiler._trace.records import Call


class UncountedError(RuntimeError):
    """With `strict=True`: the model runs an operator that has no formula."""


class UncountedWarning(UserWarning):
    """The model runs an operator that has no formula, so the figures are too low."""


def profile(
    model: nn.Module | Any,
    inputs: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_size: Sequence[int] | Sequence[Sequence[int]] | None = None,
    fold_bn: bool = True,
    strict: bool = False,
    formulas: Mapping[Any, Callable[..., Cost]] | None = None,
    execute: bool | None = None,
) -> Report:
    """Count what one forward of the model costs in eval mode. The model and its inputs are left as they were.

    Args:
        model: Any module, also a compiled, scripted, lazy, data-parallel or meta one, or an exported program.
        inputs: A tuple of the forward's positional arguments. Anything else is its one argument, except that a dict
            whose keys all name parameters of the forward is taken as keyword arguments.
        kwargs: The forward's keyword arguments.
        input_size: In place of `inputs`: a shape, batch included, or several, for floating-point inputs.
        fold_bn: Whether a BatchNorm that can fold into the layer before it costs nothing.
        strict: Raise `UncountedError` rather than warn when an operator has no formula.
        formulas: Your own counts. An operator, or its name, maps to `formula(args, output)`, and a module class to
            `formula(module, args, output)`, which replaces everything inside it. Each returns a `Cost`.
        execute: By default the count comes from shapes alone, unless the forward needs the values of its layers.
            True always runs the arithmetic, and False raises rather than run it.

    >>> model = nn.Sequential(nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU())
    >>> report = profile(model, input_size=(1, 4, 10, 10))
    >>> report.macs, report.flops, report.params, [layer.folded for layer in report.layers]
    (18432, 36352, 304, [False, True, False])
    """
    model = unwrap(model)
    example = example_for(model, inputs, kwargs, input_size)
    report = _summarise(record(initialised(model, example), example, formulas, execute), fold_bn)
    if report.uncounted:
        missing = ", ".join(f"{name} (calls: {calls})" for name, calls in report.uncounted.items())
        message = f"{report.name}: no count for {missing}. Give one with formulas={{operator or module class: formula}}"
        if strict:
            raise UncountedError(message)
        warnings.warn(message, UncountedWarning, stacklevel=2)
    return report


def _summarise(recording: Recording, fold_bn: bool = True) -> Report:
    tree, calls = recording
    # A module's own parameters go on the first of its rows that reads weights.
    holders: dict[int, Call] = {}
    for call in sorted(calls, key=lambda call: not call.weight_bytes):
        holders.setdefault(id(call.scope.module), call)
    params: Counter[Call] = Counter()
    for name, count in tree.params.items():
        if (holder := holders.get(id(tree.modules[name]))) is None and count:
            around = (holders.get(id(tree.modules[parent])) for parent in lineage(name))
            holder = next((call for call in around if call is not None and call.is_module), None)
        if holder is not None:
            params[holder] += count
    layers = tuple(_layer(call, tree, params[call], fold_bn) for call in calls)
    uncounted = Counter(call.operator for call in calls if call.cost is None)
    uncounted.update(f"the parameters of {name!r}, a lazy module that never ran" for name in set(tree.unshaped))
    macs: Counter[str] = Counter()
    for call in calls:
        if call.dtype is not None and call.cost is not None:
            macs[str(call.dtype).removeprefix("torch.")] += call.cost.macs
    return Report(
        **total(layers, params=sum(tree.params.values())),
        name=tree.kind(""),
        dtype=macs.most_common(1)[0][0] if macs else None,
        layers=layers,
        uncounted=dict(uncounted),
        _modules={name: (tree.kind(name), count) for name, count in tree.params.items()},
    )


def _layer(call: Call, tree: Tree, params: int, fold_bn: bool) -> Layer:
    name = call.scope.name
    is_class = tree.is_leaf(name) and tree.kind(name) != "Module"  # exported programs keep weights in bare modules
    row: dict[str, Any] = {
        "name": name,
        "kind": tree.kind(name) if is_class else call.operator.removeprefix("aten."),
        "operator": call.operator,
        "output_shape": call.output_shape,
        "params": params,
    }
    if call.norm is not None:
        row["reason"] = call.norm.obstacle or (None if fold_bn else "folding is turned off")
        if row["reason"] is None:
            return Layer(**row, folded=True)
    row |= vars(call.cost) if call.cost else {}
    return Layer(**row, weight_bytes=call.weight_bytes, output_bytes=call.output_bytes, input_bytes=call.input_bytes)
