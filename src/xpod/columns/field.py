"""What is known about one column in use."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xpod.columns.dates import EPOCHS, ORDERS
from xpod.columns.numbers import DECIMALS
from xpod.columns.words import key_of
from xpod.savable import require, saved_as

ROLES = ("number", "boolean", "category", "date")


@saved_as("columns.field")
@dataclass(frozen=True)
class Field:
    """A column's role, and how it is spelt.

    Attributes
    ----------
    name : text, or a position
    role : {"number", "boolean", "category", "date"}
    spelling : str or None
        The decimal mark, or the order of a date, if the training showed it.
    unit : str
        A number's unit in lower case, or how a date is written as a number.
    levels : tuple of str
        A category's values, the commonest first.
    folds_case : bool
        Whether North and NORTH are one level.
    zone : str or None
        The time zone whose clock a date is read by.
    time_column : name or None
        The column that holds a date's time of day.
    progression : str
        "counter", or a calendar part: "year", "quarter", "month", "week", "day", "weekday" or
        "day of year". Otherwise it is empty.
    moves_on : bool
        Later rows will hold values that the training lacks, and are not odd for that. It is
        false for a calendar part whose whole cycle the training covers.
    bounds : (float, float) or None
        The values that a number which moves on can reach. Any other is an error in the data.
    placeholders : tuple of float
        Numbers that stand for a gap, such as -9999.
    """

    name: Any
    role: str
    spelling: str | None = None
    unit: str = ""
    levels: tuple[str, ...] = ()
    folds_case: bool = True
    zone: str | None = None
    time_column: Any = None
    progression: str = ""
    moves_on: bool = False
    bounds: tuple[float, float] | None = None
    placeholders: tuple[float, ...] = ()

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that it is read from."""
        return [self.name] if self.time_column is None else [self.name, self.time_column]

    @cached_property
    def codes(self) -> dict[str, int]:
        """For each level, its place."""
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def codes_by_key(self) -> dict[str, int]:
        """The same, for the key that all spellings of a level share."""
        return {key_of(level): code for level, code in self.codes.items() if self.folds_case}

    def check(self) -> None:
        require(self.role in ROLES, "a column has no role")
        is_parsed_date = self.role == "date" and not self.unit
        spellings = ORDERS if is_parsed_date else DECIMALS
        require(self.spelling in (None, *spellings), "a column's spelling is unknown")
        units = ("", *EPOCHS, "yyyymmdd", "yyyymm")
        require(self.role != "date" or self.unit in units, "a date's unit is unknown")
        texts = (self.unit, self.progression, "" if self.zone is None else self.zone, *self.levels)
        require(all(isinstance(text, str) for text in texts), "a column's description is not text")
        require(
            all(type(each) is float for each in self.placeholders), "a placeholder is no number"
        )
        low, high = self.bounds or (0, 0)
        require(math.isfinite(low) and math.isfinite(high), "a column's bounds are not finite")
