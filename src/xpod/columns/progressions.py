"""Calendar parts and counters: columns whose values move on as time does."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xpod._typing import HostArray
from xpod.columns.field import Field
from xpod.columns.words import words_of

# Each part's names, its range, and how many values show that a training covers its cycle.
_PARTS = {
    "weekday": ("weekday|day ?of ?week|dow|day name|wochentag", 0, 7, 5),
    "day of year": ("day ?of ?year|doy|yday", 0, 366, 330),
    "day": ("day|day ?of ?month|tag|jour|día", 1, 31, 28),
    "week": ("week|week ?of ?year|wk|kw|woche|semaine|semana", 0, 53, 50),
    "month": ("month|mnth|monat|mois|mes", 0, 12, 12),
    "quarter": ("quarter|qtr|quartal|trimestre", 1, 4, 4),
    "year": ("year|yr|fy|date|jahr|année|año", 1900, 2100, 0),
}
_NAMES = {
    part: re.compile(rf"(?<!per )(?<!\ba )\b({names})( (name|no|nr|num|number|id))?$")
    for part, (names, *_) in _PARTS.items()
}
_YEAR = re.compile(r"(19|20)\d\d|FY ?\d\d")
_YEARS_AHEAD = 30  # a training that spans more holds years of birth or of building
_NEARLY_ALL = 0.98
_FEWEST_ROWS, _STRETCHES, _MOST_UNEVEN = 50, 20, 3
_SPANS_AHEAD = 1000


def calendar_range(part: str) -> tuple[float, float]:
    """Return the lowest and the highest number that a calendar part can be."""
    return float(_PARTS[part][1]), float(_PARTS[part][2])


def as_calendar_part(field: Field, values: HostArray) -> Field:
    """Return the field, marked if it is a calendar part. `values` are its finite numbers."""
    name = words_of(field.name)
    part = next((part for part, pattern in _NAMES.items() if pattern.search(name)), None)
    if part is None:
        return field
    _, low, high, cycle = _PARTS[part]
    if field.role == "category":  # April, Q2 or 2026-W14
        is_dated = part == "year" or any(map(_YEAR.search, field.levels))
        return replace(field, progression=part, moves_on=is_dated or len(field.levels) < cycle)
    inside = values[(values >= low) & (values <= high) & ((values % 1 == 0) | (part == "year"))]
    if len(inside) < _NEARLY_ALL * len(values):
        return field
    if part == "year":
        low, high = inside.min() - _YEARS_AHEAD, inside.max() + _YEARS_AHEAD
    moves_on = np.ptp(inside) < _YEARS_AHEAD if part == "year" else len(np.unique(inside)) < cycle
    bounds = (float(low), float(high)) if moves_on else None
    return replace(field, progression=part, moves_on=bool(moves_on), bounds=bounds)


def as_counter(field: Field, values: HostArray, times: Sequence[HostArray]) -> Field:
    """Return the field, marked if it rises steadily with the rows or with one of the `times`."""
    for own in (values, values[::-1], *(values[order] for order in times)):
        if _rises_steadily(own := own[np.isfinite(own)].astype(float)):
            low, span = float(own.min()), float(np.ptp(own))
            bounds = min(0.0, low - span), min(low + _SPANS_AHEAD * span, 1e300)
            return replace(field, progression="counter", moves_on=True, bounds=bounds)
    return field


def _rises_steadily(values: HostArray) -> bool:
    """Sorted measurements rise too, but much faster in their tails than in their middle."""
    if len(values) < _FEWEST_ROWS or np.mean(values[1:] >= values[:-1]) < _NEARLY_ALL:
        return False
    marks = values[np.linspace(0, len(values) - 1, _STRETCHES + 1).astype(np.intp)]
    rises, span = np.diff(marks), marks[-1] - marks[0]
    # A wild value is an anomaly, which a detector finds only in an ordinary number.
    is_tame = np.ptp(values) < 2 * span < 1e300
    return bool(is_tame and rises.min() >= 0 and rises.max() <= _MOST_UNEVEN * np.median(rises))
