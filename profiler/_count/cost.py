"""What a cost is, and the table that gives each operator its formula."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Cost:
    """What one call of an operator or a module costs. `flops` is twice `macs` unless it is given.

    `masked_macs` is the part of `macs` that a mask of attention rules out.

    >>> Cost(macs=100).flops, Cost(other_flops=30).flops
    (200, 0)
    """

    macs: int = 0
    flops: int = field(default=None)  # type: ignore[assignment]
    other_flops: int = 0
    activations: int = 0
    masked_macs: int = 0

    def __post_init__(self) -> None:
        for name in _FIELDS:
            count = getattr(self, name)
            if name == "flops" and count is None:
                count = 2 * self.macs
            elif type(count) is int and count >= 0:
                continue
            elif not isinstance(count, numbers.Real) or not 0 <= float(count) < math.inf or count != int(count):  # type: ignore[call-overload]
                raise ValueError(f"Cost: {name} must be a whole number that is not negative, not {count!r}")
            object.__setattr__(self, name, int(count))
        if self.masked_macs > self.macs:
            raise ValueError(f"Cost: masked_macs is a part of macs, but {self.masked_macs} is more than {self.macs}")

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(getattr(self, name) + getattr(other, name) for name in _FIELDS))


_FIELDS = tuple(item.name for item in fields(Cost))

FREE = Cost()

Formula = Callable[[dict[str, Any], Any], Cost]  # of the arguments by name and the first output
FORMULAS: dict[str, Formula] = {}
OwnFormulas = Mapping[Any, Callable[..., Cost]]  # the user's, by operator or by module class


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def counts(families: str | Iterable[str], prefix: str = "", suffix: str = "") -> Callable[[Formula], Formula]:
    """Register a formula for these operators, which are named without "aten." and without the in-place underscore."""

    def register(formula: Formula) -> Formula:
        names = words(families) if isinstance(families, str) else families
        FORMULAS.update({prefix + name + suffix: formula for name in names})
        return formula

    return register


def products(outputs: int, macs: int, bias: bool = False) -> Cost:
    """The cost of `outputs` elements that sum `macs` products between them."""
    return Cost(macs, macs + max(macs - outputs, 0) + bias * outputs, activations=outputs)


def other(flops: int) -> Cost:
    """The cost of work that has only `other_flops`."""
    return Cost(0, 0, flops)


def in_real_numbers(cost: Cost, factors: Sequence[Tensor]) -> Cost:
    """The cost of products that were counted as if their factors were real.

    Two complex factors take four real products and two additions, and one takes two products. Every sum is two.
    """
    if not (count := sum(factor.is_complex() for factor in factors)):
        return cost
    if count == 1:
        return replace(cost, macs=2 * cost.macs, flops=2 * cost.flops)
    return replace(cost, macs=4 * cost.macs, flops=2 * cost.flops + 4 * cost.macs)
