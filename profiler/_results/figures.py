"""The figures of a layer or a module, as plain data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The cost of a model, a module, an operator or a layer.

    Attributes:
        macs: Multiply-accumulates of convolutions, linear layers and matrix products: what papers publish as "FLOPs".
        flops: Their multiplications and additions, and those of BatchNorms that do not fold.
        other_flops: Activations, other norms, pooling, softmax and element-wise work.
        params: Parameters. A shared or tied one counts once, for its first owner.
        activations: Output elements of convolutions, linear layers and matrix products.
        weight_bytes: Bytes read from parameters, buffers and a key-value cache.
        output_bytes: Bytes written.
        input_bytes: Bytes read from everything else.
        masked_macs: The part of `macs` that a causal, window, block or padding mask of attention rules out.
        trainable_params: Those of a model's or a module's `params` that require gradients. It is None for a layer or
            an operator, and in a report that version 0.1.0 saved.
    """

    macs: int = 0
    flops: int = 0
    other_flops: int = 0
    params: int = 0
    activations: int = 0
    weight_bytes: int = 0
    output_bytes: int = 0
    input_bytes: int = 0
    masked_macs: int = 0
    trainable_params: int | None = field(default=None, compare=False)

    @property
    def memory_bytes(self) -> int:
        """Memory traffic: weights read and outputs written."""
        return self.weight_bytes + self.output_bytes

    @property
    def intensity(self) -> float:
        """FLOPs for each byte of memory traffic; 0 where nothing moves."""
        return self.flops / self.memory_bytes if self.memory_bytes else 0.0

    def to_dict(self) -> dict[str, Any]:
        """The figures by name, with `memory_bytes` and `intensity`."""
        return {name: getattr(self, name) for name in (*_COUNTS, "memory_bytes", "intensity")}


_COUNTS = tuple(item.name for item in fields(Figures) if item.compare)


def total(parts: Iterable[Figures], **known: int | None) -> dict[str, Any]:
    """The keywords for a `Figures` that is the sum of these, except for the figures that are `known`."""
    parts = list(parts)
    return {name: sum(map(attrgetter(name), parts)) for name in _COUNTS} | known


@dataclass(frozen=True, kw_only=True)
class Layer(Figures):
    """One operator call, or one call of a module that runs none or that has its own formula.

    Attributes:
        name: The module that it ran in; "" is the model itself.
        kind: That module's class if it has no children, and else the operator, such as "add" for a skip connection.
        operator: Such as "aten.conv2d".
        output_shape: Of its first output.
        input_shape: Of its first input that is no weight. It is empty if it has none, and in a report that version
            0.2.0 or an earlier one saved.
        folded: Whether it is a BatchNorm that folds into the layer before it, and so costs nothing.
        reason: Why it is a BatchNorm that does not fold; None for all other layers.
        phase: The pass of a training step in which it ran. "recomputed" is a forward that checkpointing runs again.
        dtype: That in which its MACs are done; None if it has none.
        own_input_bytes: The part of `input_bytes` that is the first read of the model's own inputs.
    """

    name: str
    kind: str
    operator: str
    output_shape: tuple[int, ...]
    folded: bool = False
    reason: str | None = None
    phase: Literal["forward", "backward", "recomputed"] = "forward"
    dtype: str | None = field(default=None, compare=False)
    own_input_bytes: int = field(default=0, compare=False)
    input_shape: tuple[int, ...] = field(default=(), compare=False)

    @property
    def unmasked_flops(self) -> int:
        """`flops` without the share that a mask rules out."""
        return self.flops * (self.macs - self.masked_macs) // self.macs if self.macs else self.flops

    def to_dict(self) -> dict[str, Any]:
        """The layer's row of a report's JSON or CSV file."""
        place = {"name": self.name, "kind": self.kind, "operator": self.operator}
        folding = {"folded": self.folded, "reason": self.reason}
        return {**place, "output_shape": list(self.output_shape), **super().to_dict(), **folding}


def lineage(name: str) -> list[str]:
    """The names from the model down to this module.

    >>> lineage("layer1.0")
    ['', 'layer1', 'layer1.0']
    """
    parts = name.split(".") if name else []
    return [".".join(parts[:length]) for length in range(len(parts) + 1)]


def by_layers(layers: Iterable[Layer]) -> dict[str, Figures]:
    """The figures of the modules that ran, from a report's layers or a file's. A file knows no other modules."""
    parts: dict[str, list[Figures]] = defaultdict(list, {"": []})
    for layer in layers:
        for name in lineage(layer.name):
            parts[name].append(layer)
    return {name: Figures(**total(inside)) for name, inside in parts.items()}


def with_children(own: Mapping[str, int]) -> dict[str, int]:
    """From each module's own count to that of the module and all inside it.

    >>> with_children({"": 1, "body": 10, "body.0": 100})
    {'': 111, 'body': 110, 'body.0': 100}
    """
    sums = dict.fromkeys(own, 0)
    for module, count in own.items():
        for name in lineage(module):
            sums[name] += count
    return sums
