"""Finding bad values without making the host wait."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchmetrics_lite.tensors.devices import Constants, on_host, wide, widen
from torchmetrics_lite.tensors.parts import FAULTS, Findings, Parts, fault_table, shown_as_example

# How far outside [0, 1] rounding may take a probability, unless one step of its type is more.
MARGIN = 1e-4

_PROMOTABLE = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def fault_of(bad: Tensor, values: Tensor | None = None) -> Tensor | None:
    """`[how many, one of them]` for a mask of bad elements; None where it is known, at no cost, that there are none."""
    if bad.numel() == 0 or (on_host(bad) and not bad.any()):
        return None
    count = bad.sum(dtype=wide(bad.device))
    if values is None:
        return torch.stack([count, torch.full_like(count, -math.inf)])
    return torch.stack([count, shown_as_example(widen(values.detach()).where(bad, -math.inf).amax())])


class _Check(NamedTuple):
    """The elements that fail it are those that were `counted` until then and are not `good`."""

    name: str
    good: Tensor
    counted: Callable[[], Tensor | None]  # None for all
    values: Tensor | None  # where an example comes from


class Screen(Findings):
    """Decides, check by check, which elements of a batch count, and notes the faults of the rest.

    Nothing is removed, since that would need the host: an element that does not count is masked by `keep`, which stays
    None while all do. What is already left out, such as padding under `ignore_index`, is never a fault. Each operator
    is a launch, so a mask is only worked out when something needs it.
    """

    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self._checks: list[_Check] = []
        self._masks: list[Tensor] = []  # an element counts if all are true; at most two wait to be joined
        self._counted: Tensor | None = None  # `keep` as int64
        self._skips = False  # whether an element may be left out that is no fault

    @property
    def keep(self) -> Tensor | None:
        if len(self._masks) > 1:
            self._masks = [self._masks[0] & self._masks[1]]
        return self._masks[0] if self._masks else None

    def only(self, wanted: Tensor) -> None:
        """Leave the other elements out, as no fault."""
        self._narrow(wanted)
        self._skips = True

    def require(self, name: str, good: Tensor, values: Tensor | None = None) -> None:
        """Leave the other elements out, as faults."""
        before = self.keep
        self._checks.append(_Check(name, good, lambda: before, values))
        self._narrow(good)

    def masked(self, values: Tensor, fill: float = 0) -> Tensor:
        """The values, with `fill` for those that do not count."""
        keep = self.keep
        return values if keep is None else values.where(keep, self.constants.get(fill, values.dtype, values.device))

    def amounts(self, weight: Tensor | None = None) -> Tensor | None:
        """How much each element counts: its weight, or else 1 or 0 as int64. None if each counts once."""
        if weight is not None:
            return self.masked(weight)
        if self._masks and self._counted is None:
            first, last = self._masks[0], self._masks[-1]
            self._counted = torch.logical_and(first, last, out=first.new_empty(first.shape, dtype=torch.int64))
        return self._counted

    def labels(self, name: str, labels: Tensor, classes: int, ignore_index: int | None = None) -> Tensor:
        """Labels as int64, all in `range(classes)`. Those that were not do not count."""
        if labels.is_floating_point():
            if ignore_index is not None:
                self.only(labels != ignore_index)
            whole = labels.long()
            safe = whole.clamp(0, classes - 1)
            self.require(name, (safe == whole) & (whole == labels), labels)
            return safe
        labels = labels if labels.dtype in _PROMOTABLE else labels.long()

        def widely(value: Any) -> Any:  # narrow labels are widened to meet a tensor, with no launch of their own
            return value if labels.dtype == torch.int64 else self.constants.get((value,), torch.int64, labels.device)

        if ignore_index is not None and 0 <= ignore_index < classes:
            self.only(labels != widely(ignore_index))
        if _known_within(labels, classes):
            return labels.long()
        safe = labels.clamp(widely(0), widely(classes - 1))
        if ignore_index is None or 0 <= ignore_index < classes:
            self.require(name, safe == labels, labels)
        else:  # being out of range, the ignored label is left out anyway, and only counting the faults needs its mask
            inside, before = safe == labels, self.keep
            self._checks.append(_Check(name, inside, lambda: _among(before, labels != widely(ignore_index)), labels))
            self.only(inside)
        return safe

    def weights(self, weight: Tensor | None) -> Tensor | None:
        """Wide weights. Check them first: an element of weight zero is padding, and no fault."""
        if weight is None:
            return None
        weight = widen(weight)
        self.require("bad_weight", weight.clamp(0, torch.finfo(weight.dtype).max) == weight, weight)
        self.only(weight != 0)
        return weight

    def numbers(self, name: str, scores: Tensor) -> None:
        """Refuse NaN."""
        if not known_finite(scores):
            self.require(name, scores == scores)

    def scores(self, scores: Tensor, from_logits: bool | None, dim: int | None = None) -> Tensor | None:
        """Refuse NaN, in whole vectors along `dim` if given. Returns the part "logits": above 0 if these are.

        They are if a score that counts lies further outside [0, 1] than rounding could take a probability.
        """
        margin = margin_of(scores)
        if on_host(scores) and scores.numel():  # the extremes nearly always settle both questions
            least, greatest = map(float, scores.aminmax())
            if -margin <= least <= greatest <= 1 + margin:
                return None
            if least <= greatest and from_logits is not None:
                return None
            if least <= greatest and (self.keep is None or _begins_outside(scores, self.keep, margin)):
                return scores.new_ones((), dtype=torch.int64)
        lowest, highest = (scores, scores) if dim is None else scores.aminmax(dim=dim)
        self.numbers("nan_preds", highest)
        if from_logits is not None:
            return None
        outside = outside_probabilities(scores) if dim is None else (lowest < -margin) | (highest > 1 + margin)
        counted = self.amounts()
        return (outside if counted is None else outside * counted).sum()

    def finite(self, name: str, values: Tensor, dim: int | None = None) -> None:
        """Refuse NaN and infinite values, or with `dim` the vectors along it that have one."""
        if values.is_floating_point() and not known_finite(values):
            values = values.detach()
            if dim is not None:
                values = (values - values.nan_to_num(0, 0, 0)).sum(dim)
            self.require(name, values.abs() < math.inf, values)

    def failed(self) -> Tensor | None:
        """The elements that are faults; None if no check has been needed."""
        return self._failures().any(0) if self._checks else None

    def parts(self) -> Parts:
        """The faults, unless it is known at no cost that there are none."""
        if not self._checks or not self._masks[0].numel():
            return {}
        self.readable = on_host(self._masks[0])
        return {} if self.readable and self.none() else {FAULTS: self}

    def none(self) -> Tensor:
        if self._skips:
            return ~self._failures().any()
        return (self.keep if self._counted is None else self._counted).all()  # type: ignore[union-attr]

    def table(self, names: Sequence[str]) -> Tensor:
        device = self._masks[0].device
        nothing = self.constants.get(-math.inf, wide(device), device)
        failures = self._failures()
        totals = failures.view(len(failures), -1).sum(1, dtype=nothing.dtype)
        counts: dict[str, Tensor] = {}
        examples, floats = {}, False
        for (name, _, _, values), bad, count in zip(self._checks, failures, totals, strict=True):
            counts[name] = counts[name] + count if name in counts else count  # several checks may have one name
            if values is not None:
                examples[name], floats = values.where(bad, nothing).amax(), floats or values.is_floating_point()
        table = fault_table(names, counts, examples, self.constants, device)
        if floats:
            shown_as_example(table[1])
        return table

    def _failures(self) -> Tensor:
        """For each check, the elements that fail it."""
        failures = self._masks[0].new_empty(len(self._checks), *self._masks[0].shape)
        for (_, good, find_counted, _), failed in zip(self._checks, failures, strict=True):
            if (counted := find_counted()) is None:
                torch.logical_not(good, out=failed)
            else:
                torch.gt(counted, good, out=failed)
        return failures

    def _narrow(self, mask: Tensor) -> None:
        keep = self.keep
        self._masks, self._counted = [mask] if keep is None else [keep, mask], None


def comparable(scores: Tensor) -> Tensor:
    """Float scores in float32 or float64. A cut is rounded to that type, so that a score of 0.3 equals a cut at 0.3."""
    return scores if scores.dtype == torch.float64 else scores.float()


def outside_probabilities(scores: Tensor, dim: int | None = None) -> Tensor:
    """The scores, or with `dim` the vectors along it, that no rounding of a probability could give."""
    outside = scores.clamp(-margin_of(scores), 1 + margin_of(scores)) != scores
    return outside if dim is None else outside.any(dim)


def margin_of(scores: Tensor) -> float:
    """How far outside [0, 1] rounding may take a probability of this type."""
    return max(MARGIN, torch.finfo(scores.dtype).eps)


def known_finite(values: Tensor) -> bool:
    """One pass and no temporary settle it for nearly every batch on the CPU."""
    return on_host(values) and math.isfinite(values.detach().sum())


def _begins_outside(scores: Tensor, keep: Tensor, margin: float) -> bool:
    """Among logits, the first few samples that count nearly always show it."""
    samples = min(2**12 // scores[0].numel(), 16)
    first = scores[:samples][keep[:samples]]
    return not torch.equal(first.clamp(-margin, 1 + margin), first)


def _among(keep: Tensor | None, mask: Tensor) -> Tensor:
    return mask if keep is None else mask & keep


def _known_within(labels: Tensor, classes: int) -> bool:
    if not on_host(labels) or labels.numel() == 0:
        return False
    least, greatest = labels.aminmax()
    return int(least) >= 0 and int(greatest) < classes
