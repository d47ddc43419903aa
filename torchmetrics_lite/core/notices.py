"""Telling the user, once, of what is undefined in a value or is left out of it."""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import FrameType

from torch import Tensor

from torchmetrics_lite.tensors import devices

Gaps = Mapping[str, str]  # by name, each with its cause and its remedy

_NOT_THE_USERS = ("torchmetrics_lite.", "torch.nn.modules.")


def warn(text: str) -> None:
    """Warn at the line of the user's that led here."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def listed(noun: str, numbers: Iterable[int]) -> str:
    """The first few numbers after their noun, for a message.

    >>> listed("class", [2]), listed("label", range(9))
    ('class 2', 'labels 0, 1, 2, 3, 4 and 4 more')
    """
    shown = [*map(str, numbers)]
    if len(shown) == 1:
        return f"{noun} {shown[0]}"
    *first, last = shown if len(shown) <= 6 else [*shown[:5], f"{len(shown) - 5} more"]
    return f"{noun}{'es' if noun.endswith('s') else 's'} {', '.join(first)} and {last}"


def empty_line(cause: str, line: str) -> str:
    """The warning for a row or a column of a normalised confusion matrix that has no counts."""
    return f"{cause}, so its {line} is empty: 0 / 0 is given as 0. Use more data, or normalize=None for the counts."


class Notices:
    """What one metric has said.

    Its calls warn once in all, since every batch has other gaps. `compute` warns of each kind of gap at most once
    between two resets, and never repeats a text.
    """

    def __init__(self, name: str) -> None:
        self.name, self.told_of_a_batch = name, False
        self._said: set[str] = set()
        self._since_reset: set[str] = set()
        self._on_their_way: deque[tuple[Callable[[], Tensor | None], str]] = deque()

    def of_a_batch(self, gaps: Gaps) -> None:
        for text in gaps.values():
            self.told_of_a_batch = True
            self._say(text, "in a batch, ")

    def of_all_data(self, gaps: Gaps) -> None:
        self._read_arrivals()
        for name, text in gaps.items():
            if name not in self._since_reset and text not in self._said:
                self._since_reset.add(name)
                self._say(text, "")

    def watch(self, value: Tensor, why_nan: str) -> None:
        """For a batch's value on an accelerator: if it is NaN, say so once the host has it with no wait."""
        if (arrival := devices.fetch(value)) is not None:
            self._read_arrivals()
            self._on_their_way.append((arrival, why_nan))

    def reset(self) -> None:
        self._since_reset.clear()

    def _read_arrivals(self) -> None:
        while self._on_their_way and (value := self._on_their_way[0][0]()) is not None:
            _, why_nan = self._on_their_way.popleft()
            if not self.told_of_a_batch and value.isnan().any():
                self.of_a_batch({"nan": why_nan})

    def _say(self, text: str, where: str) -> None:
        if text not in self._said:
            self._said.add(text)
            warn(f"{self.name}: {where}{text}")
