"""The share of attention's scores that masks rule out, from their values.

The mask of a long sequence has billions of elements, so it is computed a few rows at a time, and only where needed.
"""

import contextlib
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from profiler._count.cost import words
from profiler._count.operators import describe, tensors_in
from profiler._count.traffic import Usage
from profiler._trace.deferred import MissingValues, Step, Tape

_AT_ONCE = 2**24  # a mask of so many elements is counted in one go, and a larger one in smaller pieces
_LARGEST = 2**28  # those of a tensor that is computed whole
_SIZED = words("view reshape _unsafe_view expand")
_VIEWS = _SIZED | words("alias detach unsqueeze squeeze select slice")
_FACTORIES = words("empty zeros ones full new_empty new_zeros new_ones new_full")
_BY_ROWS = words(
    """to _to_copy type_as clone contiguous copy fill zero tril triu masked_fill rsub __and__ __or__ __iand__ __ior__
    empty_like zeros_like ones_like full_like"""
)


class _NeedsAllRows(RuntimeError):
    """A step of the mask cannot be run for some of its rows."""


class MaskValues:
    """A mask of `[..., queries, keys]`. What `is_learned`, such as a bias that is added to it, counts as zeros."""

    def __init__(self, mask: Tensor, tape: Tape | None, is_learned: Callable[[Any], bool]) -> None:
        self._mask, self._tape, self._is_learned = mask, tape, is_learned
        self._whole = None if tape else mask
        self._length = mask.shape[-2] if mask.dim() > 1 else 1

    def rows(self, rows: range) -> Tensor:
        """With one element along each dimension that is only broadcast."""
        if self._whole is None and self._length > len(rows):
            with contextlib.suppress(RuntimeError):  # also that of a view which a part's strides do not allow
                return self._of(self._replay(rows), rows)
        if self._whole is None:
            self._whole = self._replay(None)
        return self._of(self._whole, rows)

    def _of(self, value: Tensor, rows: range) -> Tensor:
        if value.is_meta:
            raise MissingValues("the mask is on the meta device")
        value = _narrowed(torch.atleast_2d(value), self._length, rows)
        return value[tuple(slice(None if stride else 1) for stride in value.stride())]

    def _replay(self, rows: range | None) -> Tensor:
        def rewrite(step: Step) -> Step:
            slots = [result for result in step.results if not isinstance(result, Tensor)]
            if any(self._is_learned(slot.storage) for slot in slots):
                zeros = [_zeros(slot) for slot in slots]
                return Step(lambda: zeros, ((), ()), [], list(slots), [], Usage(), is_costly=False)
            return step._replace(func=lambda *args, **kwargs: self._run(step, rows, args, kwargs))

        assert self._tape is not None
        return self._tape.value_by(self._mask, rewrite)

    def _run(self, step: Step, rows: range | None, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run a step. If its result has a row for each query, and each needs only its own, make only these `rows`."""
        operator, shapes = describe(step.func), [_shape(result) for result in step.results]
        given = tensors_in([args, list(kwargs.values())])
        is_cut = any(tensor.shape != _shape(handle) for tensor, handle in zip(given, step.operands, strict=True))
        shape, family = shapes[0] if len(shapes) == 1 else (), operator.family
        if family in _VIEWS:
            is_by_rows = is_cut and shape[-2:-1] == _shape(step.operands[0])[-2:-1]
        else:
            is_by_rows = operator.is_pointwise or family in _BY_ROWS or family in _FACTORIES
        if rows is None or not is_by_rows or len(shape) < 2 or shape[-2] != self._length or shape[-1] == 1:
            is_large = family not in _VIEWS and any(torch.Size(size).numel() > _LARGEST for size in shapes)
            if rows is not None and (is_cut or is_large):
                raise _NeedsAllRows
            if is_large:
                raise MissingValues("the mask is too large to compute")
            return step.func(*args, **kwargs)
        if operator.written and given[0].shape[-2] == self._length:
            raise _NeedsAllRows
        args = [_narrowed(arg, self._length, rows) if isinstance(arg, Tensor) else arg for arg in args]
        if family in _SIZED or family in _FACTORIES:
            args = [[*shape[:-2], len(rows), shape[-1]] if isinstance(arg, list) else arg for arg in args]
        elif family in ("tril", "triu"):
            args = [args[0], operator.bind(args, kwargs)["diagonal"] + rows.start]
        return step.func(*args, **kwargs)


def _zeros(slot: Any) -> Tensor:
    device = "cpu" if slot.device.type == "meta" else slot.device
    return torch.zeros((), dtype=slot.spec.dtype, device=device).expand(slot.spec.shape)


def _shape(handle: Any) -> tuple[int, ...]:
    return tuple(handle.shape if isinstance(handle, Tensor) else handle.spec.shape)


def _narrowed(tensor: Tensor, length: int, rows: range) -> Tensor:
    has_rows = tensor.dim() > 1 and tensor.shape[-2] == length > 1
    return tensor[..., rows.start : rows.stop, :] if has_rows else tensor


def hidden_share(hidden: Callable[[range], Tensor], shape: Sequence[int]) -> Fraction:
    """The share of true values in a mask of this shape, of which `hidden` gives any rows.

    The count of a causal, window or block mask changes by equal steps from row to row, but for a few bends. So where
    the first two, the middle and the last two rows of a long stretch lie on a line, the others are taken to lie on it.
    """
    length = shape[-2] if len(shape) > 1 else 1
    size = torch.Size(shape).numel()
    at_once = length if size <= _AT_ONCE else max(_AT_ONCE // 16 * length // size, 4)

    def share(rows: range) -> Fraction:
        values = hidden(rows)
        return Fraction(int(values.count_nonzero()), values.numel() or 1)

    def total(rows: range) -> Fraction:
        if len(rows) <= at_once:
            return share(rows) * len(rows)
        first, middle = rows[0], len(rows) // 2
        start, *later = (share(range(row, row + 1)) for row in (first, rows[1], rows[middle], rows[-2], rows[-1]))
        slopes = {(y - start) / x for x, y in zip((1, middle, len(rows) - 2, len(rows) - 1), later, strict=True)}
        if len(slopes) == 1:
            return (start + later[-1]) / 2 * len(rows)
        return total(rows[:middle]) + total(rows[middle:])

    return total(range(length)) / (length or 1)
