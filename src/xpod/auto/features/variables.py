"""What the default model judges: numbers, categories, and what dates say of a row.

A date itself is not judged, since every row to come is later than those of the training.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.context.numbers import is_fraction
from xpod.algorithms.context.quantiles import bulk
from xpod.auto.features.clock_numbers import is_clock, minutes_since, quietest_time
from xpod.auto.features.encoders import Moment, is_weekend, time_of_day
from xpod.backends import backend_for
from xpod.columns.field import Field
from xpod.columns.progressions import calendar_range
from xpod.savable import check_floats, require, saved_as

NUMBERS = ("number", "duration", "hhmm")
_KINDS = (*NUMBERS, "level", "flag", "range", "clock", "weekend")
_ROWS_PER_HOUR = 100  # with fewer, the day is cut into eight parts and not into hours
_MOSTLY = 0.95
_SOON = 3 * 3600  # seconds
# These do not predict other columns: a storm in week 12 says nothing of week 12 next year.
_ONE_OFF = ("day", "week", "day of year")


@saved_as("auto.variable")
class Variable(NamedTuple):
    """One column of the model's input. Any kind but those in `NUMBERS` is a category's code."""

    kind: str
    field: int  # its place in the schema
    n_levels: int = 0
    since: int = 0  # the field at which a duration starts
    bounds: tuple[float, float] = (0.0, 0.0)  # of a range or a clock; the code outside is -1
    is_whole: bool = False  # a fraction is outside the range too
    day_start: float = 0.0  # the minute from which a time such as 2359 is counted

    def of(self, values: Array) -> Array:
        """Return the variable from what the schema has read."""
        xp, own = backend_for(values).xp, values[:, self.field]
        if self.kind in ("number", "level"):
            return own
        if self.kind == "duration":
            return own - values[:, self.since]
        if self.kind == "hhmm":
            return minutes_since(own, self.day_start)
        if self.kind == "flag":
            code = xp.where((own == 0) | (own == 1), own, -1.0)
        elif self.kind == "weekend":
            code = xp.astype(is_weekend(own), own.dtype)
        else:
            is_outside = (own < self.bounds[0]) | (own > self.bounds[1])
            is_outside = is_outside | is_fraction(own) if self.is_whole else is_outside
            code = xp.where(is_outside, -1.0, xp.floor(time_of_day(own) * self.n_levels))
        return xp.where(xp.isfinite(own), code, xp.nan)

    def check_for(self, fields: list[Field]) -> None:
        require(self.kind in _KINDS, "a variable is of an unknown kind")
        for place in self.field, self.since:
            require(type(place) is int and 0 <= place < len(fields), "a variable has no column")
        levels = len(fields[self.field].levels) if self.kind == "level" else self.n_levels
        require(type(self.n_levels) is int and self.n_levels == levels, "a level is missing")
        check_floats("a variable's bounds", np.array([*self.bounds, self.day_start], float), 3)


@np.errstate(invalid="ignore")
def read_variables(variables: list[Variable], values: Array) -> Array:
    """Return the model's input (rows, variables)."""
    if all(each.kind == "number" for each in variables):
        return values
    return backend_for(values).xp.stack([each.of(values) for each in variables]).T


@np.errstate(invalid="ignore")
def choose_variables(fields: list[Field], sample: HostArray) -> list[Variable]:
    """Return the numbers, and then the categories."""
    variables = _durations(fields, sample)
    # A date soon after another repeats its hour and weekday, so only the duration is judged.
    same_day = {each.field for each in variables if np.nanmedian(np.abs(each.of(sample))) < _SOON}
    for place, (field, values) in enumerate(zip(fields, sample.T, strict=True)):
        if place in same_day:
            continue
        if field.role == "date":
            moment = Moment.fit(field.name, values)
            parts = (24 if len(values) >= 24 * _ROWS_PER_HOUR else 8) if moment.has_clock else 1
            kind = "clock" if moment.has_clock else "range"
            bounds = moment.earliest, moment.latest
            variables.append(Variable(kind, place, parts, bounds=bounds))
            variables += [Variable("weekend", place, 2)] * moment.has_week
        elif field.moves_on or field.progression in _ONE_OFF:
            is_number, is_whole = field.role == "number", np.mean(is_fraction(values)) < 1 - _MOSTLY
            bounds = field.bounds or (
                calendar_range(field.progression) if is_number else (-1.0, 2.0**24)
            )
            variables.append(Variable("range", place, 1, bounds=bounds, is_whole=bool(is_whole)))
        elif field.role == "number":
            variables.append(Variable("number", place))
        elif field.role == "boolean":
            variables.append(Variable("flag", place, 2))
        else:
            variables.append(Variable("level", place, len(field.levels)))
    clocks = [v.field for v in variables if v.kind == "number" and is_clock(sample[:, v.field])]
    if clocks:
        start = quietest_time(sample[:, clocks])
        variables = [each for each in variables if each.field not in clocks]
        variables += [Variable("hhmm", place, day_start=start) for place in clocks]
    return sorted(variables, key=lambda each: (each.kind not in NUMBERS, each.field))


def _durations(fields: list[Field], sample: HostArray) -> list[Variable]:
    """Return the time from each date to the next, where one follows the other or stays near it."""
    dates = [place for place, field in enumerate(fields) if field.role == "date"]
    dates = [place for place in dates if _span(sample[:, place]) > 0]
    if len(dates) < 2:
        return []
    # Against the fullest date, since the medians of whole columns may tie.
    anchor = sample[:, max(dates, key=lambda place: np.isfinite(sample[:, place]).sum())]
    offsets = {place: (sample[:, place] - anchor) for place in dates}
    offsets = {place: each[np.isfinite(each)] for place, each in offsets.items()}
    dates = [place for place in dates if len(offsets[place])]
    dates.sort(key=lambda place: (np.median(offsets[place]), np.sign(offsets[place]).mean()))
    durations = []
    for start, end in pairwise(dates):
        between = sample[:, end] - sample[:, start]
        between = between[np.isfinite(between)]
        if len(between) and (
            np.mean(between >= 0) >= _MOSTLY or 2 * _span(between) < _span(sample[:, end])
        ):
            durations.append(Variable("duration", end, since=start))
    return durations


def _span(values: HostArray) -> float:
    low, high = bulk(values[np.isfinite(values)], 1 - _MOSTLY)
    return float(high[0] - low[0])
