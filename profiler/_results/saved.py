"""Counts read back from JSON files: those of `Report.to_json`, and those of the command's `--json`."""

import json
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from profiler._results.figures import Figures, Layer, by_layers
from profiler._results.files import PathLike


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What it takes to compare one count with another. What its source does not record is None or empty.

    Attributes:
        mode: "forward", "train" or "decode". A prefill is a forward.
        input: The input's shape as text, such as "1x3x224x224".
        modules: The figures of each module with its children; "" is the whole model.
        uncounted: The operators without a formula, as text.
        has_masked_macs: Whether its source records them, as those up to version 0.2.0 do not.
    """

    name: str
    mode: str
    modules: dict[str, Figures]
    layers: Sequence[Layer]
    has_masked_macs: bool
    dtype: str | None = None
    input: str | None = None
    batch_size: int | None = None
    uncounted: str = ""


@dataclass(frozen=True, kw_only=True)
class _Layer:
    """Unlike a `Layer` it has no default for a figure that every file has, so that a missing one is never read as 0."""

    name: str
    kind: str = ""
    operator: str = ""
    output_shape: tuple[int, ...] = ()
    folded: bool = False
    reason: str | None = None
    masked_macs: int = 0
    macs: int
    flops: int
    other_flops: int
    params: int
    activations: int
    weight_bytes: int
    output_bytes: int
    input_bytes: int


@dataclass(frozen=True, kw_only=True)
class _Row:
    """A saved report, or a row of the command. A model that failed has None for its figures."""

    macs: int | None
    params: int | None
    layers: list[_Layer] | None
    uncounted: dict[str, int] | str | None
    name: str = ""
    model: str = ""
    dtype: str | None = None
    input: str | None = None
    mode: str | None = None
    cached_tokens: int | None = None
    batch: int | None = None
    trainable_params: int | None = None
    backward: dict | None = None
    masked_macs: int | None = None


def read_summaries(path: PathLike) -> list[Summary]:
    """The counts in a file, without the rows of models that failed. There is at least one."""
    try:
        content = json.loads(Path(path).read_bytes())
        rows = _as(list[_Row], content if isinstance(content, list) else [content], "$")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{str(path)!r} is not a file from --json or Report.to_json: {error}") from None
    summaries = [summary for row in rows if (summary := _summary(row)) is not None]
    if not summaries:
        raise ValueError(f"{str(path)!r} has no model that was counted")
    return summaries


def _as(kind: Any, value: Any, where: str) -> Any:
    """A value from JSON as the type `kind`. A ValueError says `where` it does not fit."""
    for option in get_args(kind) if isinstance(kind, UnionType) else [kind]:
        origin, items = get_origin(option) or option, get_args(option)
        if is_dataclass(option) and type(value) is dict:
            if lacking := [each.name for each in fields(option) if each.default is MISSING and each.name not in value]:
                raise ValueError(f"{where} has no `{lacking[0]}`")
            given = [each for each in fields(option) if each.name in value]
            return origin(**{each.name: _as(each.type, value[each.name], f"{where}.{each.name}") for each in given})
        if origin in (list, tuple) and type(value) is list:
            return origin(_as(items[0], item, f"{where}[{place}]") for place, item in enumerate(value))
        if origin is int and (value.is_integer() if type(value) is float else type(value) is str and value.isdecimal()):
            return int(value)
        if type(value) is origin:
            return value
    raise ValueError(f"{where} cannot be {value!r:.40}")


def _summary(row: _Row) -> Summary | None:
    if row.macs is None or row.params is None or row.layers is None:
        return None
    layers = [Layer(**vars(layer)) for layer in row.layers]
    modules = by_layers(layers)
    modules[""] = replace(modules[""], macs=row.macs, params=row.params, trainable_params=row.trainable_params)
    return Summary(
        name=row.model or row.name,
        mode="train" if row.backward else plain_mode(row.mode),
        modules=modules,
        layers=layers,
        has_masked_macs=row.masked_macs is not None or any(layer.masked_macs for layer in layers),
        dtype=row.dtype,
        input=row.input and input_text(row.input, row.cached_tokens),
        batch_size=row.batch,
        uncounted=calls_text(row.uncounted) if isinstance(row.uncounted, dict) else row.uncounted or "",
    )


def plain_mode(mode: str | None) -> str:
    return "forward" if mode is None or mode == "prefill" else mode


def input_text(shape: str, cached_tokens: int | None) -> str:
    """
    >>> input_text("8x1", 2048), input_text("8x2048", None)
    ('8x1 after 2048', '8x2048')
    """
    return shape if cached_tokens is None else f"{shape} after {cached_tokens}"


def calls_text(uncounted: dict[str, int]) -> str:
    return "; ".join(f"{name} x {calls}" for name, calls in uncounted.items())
