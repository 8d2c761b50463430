"""Refuse parameters and tables that a fit cannot use, with an error that names the cause."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from xpod.config import get_config
from xpod.data.rows import Rows


def check_count(name: str, value: Any, lowest: int = 1) -> int:
    """Return a parameter that counts something, as an int."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError(f"{name} must be an integer of at least {lowest}, got {value!r}.")
    return int(value)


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


def check_flag(name: str, value: Any) -> bool:
    """Return a parameter that is on or off, as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a parameter that is none of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


def check_fittable(rows: Rows) -> None:
    """Count the rows, and refuse an empty table."""
    rows.count_rows()
    check_not_empty(rows.shape)


def check_not_empty(shape: tuple[int, int]) -> None:
    """Refuse a shape without rows or columns, in scikit-learn's words."""
    for size, what in zip(shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what} (shape={shape}) while a minimum of 1 is required to fit."
            )


def check_model_size(n_values: int, remedy: str) -> None:
    """Refuse a model of `n_values` 8-byte values if it passes the memory limit."""
    size, limit = n_values * 8 / 2**20, get_config().max_model_memory
    if size > limit:
        raise ValueError(
            f"This model would take {size:,.1f} MiB, above the limit of {limit:,g} MiB. "
            f"Lower {remedy}, or raise the limit with xpod.config_context(max_model_memory=MIB)."
        )
