"""The check that the public functions share for their counts, sizes and depths."""

import numbers
from typing import Any


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def check_optional_number(name: str, value: Any, least: int) -> None:
    if value is not None:
        whole_number(name, value, least)
