"""thop's helpers for printing."""

from collections.abc import Callable, Iterable
from typing import Any

COLOR_RED, COLOR_GREEN, COLOR_YELLOW = "91m", "92m", "93m"


def colorful_print(fn_print: Callable[..., Any], color: str = COLOR_RED) -> Callable[..., None]:
    """`fn_print`, with a terminal's colour switched on before it and off after it."""

    def coloured(*args: Any, **kwargs: Any) -> None:
        print("\033[" + color, end="")
        fn_print(*args, **kwargs)
        print("\033[00m", end="")

    return coloured


prRed, prGreen, prYellow = (colorful_print(print, color) for color in (COLOR_RED, COLOR_GREEN, COLOR_YELLOW))


def clever_format(nums: float | Iterable[float], format: str = "%.2f") -> Any:
    """Each number with a suffix T, G, M, K or B (for plain units): one string for one number, or else a tuple."""

    def clever(number: float) -> str:
        scales = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "K"))
        scale, suffix = next((pair for pair in scales if number > pair[0]), (1, "B"))
        return format % (number / scale) + suffix

    texts = tuple(map(clever, nums if isinstance(nums, Iterable) else [nums]))
    return texts[0] if len(texts) == 1 else texts
