"""Counts read back from JSON files: those of `Report.to_json`, and those of the command's `--json`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
    import msgspec

    try:
        content = json.loads(Path(path).read_bytes())
        rows = msgspec.convert(content if isinstance(content, list) else [content], list[_Row], strict=False)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{str(path)!r} is not a file from --json or Report.to_json: {error}") from None
    summaries = [summary for row in rows if (summary := _summary(row)) is not None]
    if not summaries:
        raise ValueError(f"{str(path)!r} has no model that was counted")
    return summaries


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
