"""Repeated blocks: finding them among a module's children, and giving them one name."""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

_NUMBER = re.compile(r"([0-9]+)")
_LONGEST_PATTERN = 8


def stem(name: str) -> tuple[str, ...]:
    """What is left of a name without its numbers. Only things with the same stem are taken for repeats.

    >>> stem("layer1.0.conv") == stem("layer4.12.conv") != stem("layer1.0.norm")
    True
    """
    return tuple(_NUMBER.split(name)[::2])


def repeats(keys: Sequence[Hashable]) -> Iterator[range]:
    """Split the positions into groups with equal keys: neighbours, or the members of a pattern that comes three times.

    >>> [list(group) for group in repeats("abbbcb")]
    [[0], [1, 2, 3], [4], [5]]
    >>> [list(group) for group in repeats("abababc")]
    [[0, 2, 4], [1, 3, 5], [6]]
    """
    start = 0
    while start < len(keys):
        lengths = {period: _periodic_length(keys, start, period) for period in range(1, _LONGEST_PATTERN + 1)}
        periods = [period for period, length in lengths.items() if period == 1 or length >= 3 * period]
        period = max(periods, key=lengths.__getitem__)
        end = start + lengths[period]
        yield from (range(first, end, period) for first in range(start, start + period))
        start = end


def _periodic_length(keys: Sequence[Hashable], start: int, period: int) -> int:
    """For how long the `period` keys from `start` go on repeating, in whole turns."""
    end = start + period
    while keys[end : end + period] == keys[start : start + period] and end < len(keys):
        end += period
    return end - start


def shared_name(names: Sequence[str]) -> str:
    """One name for several with the same stem, and their count.

    >>> shared_name([f"layers.{number}.fc1" for number in range(12)])
    'layers.[0-11].fc1 x12'
    >>> shared_name(["0", "2", "4", "6"]), shared_name(["h1", "h2", "h3", "h7"]), shared_name(["head"])
    ('[0,2,...,6] x4', 'h[1-3,7] x4', 'head')
    """
    if len(names) == 1:
        return names[0]
    parts = [set(part) for part in zip(*map(_NUMBER.split, names), strict=True)]
    pieces = [part.pop() if len(part) == 1 else f"[{_listing(sorted(part, key=int))}]" for part in parts]
    return f"{''.join(pieces)} x{len(names)}"


def _listing(numbers: list[str]) -> str:
    steps = {int(later) - int(earlier) for earlier, later in pairwise(numbers)}
    if len(numbers) > 3 and len(steps) == 1 and steps != {1}:
        return f"{numbers[0]},{numbers[1]},...,{numbers[-1]}"
    # Within a run of consecutive numbers, a number less its position is constant.
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: int(at[1]) - at[0])]
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
