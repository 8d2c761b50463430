"""Check a parameter that is a real number."""

import math
from numbers import Real
from typing import Any


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return a number from `low` to `high`. A square bracket in `ends` includes that end."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        is_end = (number == low and ends[0] == "[") or (number == high and ends[1] == "]")
        if is_end or low < number < high:
            return number
    raise ValueError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, got {value!r}."
    )
