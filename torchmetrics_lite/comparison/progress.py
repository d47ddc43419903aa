"""Showing how far long work has come."""

import sys
import time

from torchmetrics_lite.distributed.groups import rank_and_size

_QUIET_SECONDS, _SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 2.0, 0.25, 15.0


class Progress:
    """A line on rank 0's stderr, once the work has taken a while. A terminal rewrites it, and wipes it at the end."""

    def __init__(self, total: float) -> None:
        self._total, self._done, self._started, self._width = total, 0.0, time.monotonic(), 0
        self._due = self._started + _QUIET_SECONDS

    def advance(self, amount: float = 0) -> None:
        self._done += amount
        if (now := time.monotonic()) < self._due or rank_and_size()[0] or sys.stderr is None:
            return
        text = f"Compare: resampling, {self._done / self._total:.0%} done after {now - self._started:.0f} s"
        rewrites = sys.stderr.isatty() or "ipykernel" in sys.modules
        print(f"\r{text}" if rewrites else f"{text}\n", end="", file=sys.stderr, flush=True)
        self._width = len(text) if rewrites else 0
        self._due = now + (_SECONDS_ON_A_TERMINAL if rewrites else _SECONDS_IN_A_LOG)

    def close(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
