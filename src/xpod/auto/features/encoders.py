"""How each kind of column becomes features. In all of them, 1 is an ordinary difference."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.backends import backend_for
from xpod.columns.dates import DAY
from xpod.columns.field import Field
from xpod.data.names import name_of
from xpod.savable import require, saved_as

_LEAST_COVERED = 0.1  # of the rows, by the categories that get a feature
_DECADE = 3652 * DAY
_SATURDAY = 2  # 1 January 1970 was a Thursday


class Feature(NamedTuple):
    """One engineered column."""

    name: str
    source: Any  # the name of the column that it comes from
    role: str  # "value", "flag", "level", "other", "missing", "clock", "weekend" or "era"
    parameters: tuple[float, float] = (0.0, 1.0)  # of its role's formula
    field: int = 0  # the place of its column in the schema


def _feature(column: Any, role: str, suffix: str = "", a: float = 0.0, b: float = 1.0) -> Feature:
    return Feature(name_of(column) + suffix, column, role, (a, b))


def time_of_day(seconds: Array) -> Array:
    """Return the share of its day that has passed at each time."""
    return seconds / DAY - backend_for(seconds).xp.floor(seconds / DAY)


def is_weekend(seconds: Array) -> Array:
    """Return whether each time falls on a Saturday or a Sunday."""
    return (backend_for(seconds).xp.floor(seconds / DAY) - _SATURDAY) % 7 < 2


def _require_finite(*values: Any) -> None:
    require(all(isinstance(v, float) and math.isfinite(v) for v in values), "a scale is not finite")


@saved_as("auto.number")
@dataclass(frozen=True)
class Number:
    """``(value - center) / scale``, or 0 and a mark for a value that is missing or infinite."""

    column: Any
    center: float
    scale: float
    is_flag: bool = False

    @classmethod
    def fit(cls, column: Any, values: HostArray) -> Self:
        """Take the median and the robust scale, or for a constant its size."""
        halves = values[np.isfinite(values)] / 2  # so that differences stay finite
        median = float(np.median(halves))
        spread = float(robust_scale((halves - median)[:, None]).spread[0])
        return cls(column, 2 * median, 2 * min(spread, 2.0**1022) or abs(2 * median) or 1.0)

    def features(self) -> list[Feature]:
        return [
            _feature(self.column, "flag" if self.is_flag else "value", "", self.center, self.scale),
            _feature(self.column, "missing", ":missing"),
        ]

    def check(self) -> None:
        _require_finite(self.center, self.scale)
        require(self.scale > 0, "a scale is not positive")


@saved_as("auto.category")
@dataclass(frozen=True)
class Category:
    """One feature for each common value, one for all others, and one for none."""

    column: Any
    levels: tuple[str, ...]  # the first of its field

    def features(self) -> list[Feature]:
        return [
            *(
                _feature(self.column, "level", f"={level}", code)
                for code, level in enumerate(self.levels)
            ),
            _feature(self.column, "other", ":other", len(self.levels)),
            _feature(self.column, "missing", ":missing"),
        ]

    def check(self) -> None:
        require(all(isinstance(level, str) for level in self.levels), "a category is not text")


@saved_as("auto.moment")
@dataclass(frozen=True)
class Moment:
    """The time of day, the weekend, and a mark for a date from another era, such as 1900.

    The date itself is no feature: every row to come is later than those of the training.
    """

    column: Any
    earliest: float
    latest: float
    has_clock: bool
    has_week: bool

    @classmethod
    def fit(cls, column: Any, seconds: HostArray) -> Self:
        """Use the time of day and the weekend only if the training spans a day or a week."""
        seconds = seconds[np.isfinite(seconds)]
        first, last = np.quantile(seconds, [0.05, 0.95], method="nearest").tolist()
        span, margin = last - first, max(2 * (last - first), 2 * _DECADE)
        days = seconds // DAY
        has_clock = np.ptp(seconds % DAY) > 3600 and (span >= DAY or not days.any())
        has_week = span >= 7 * DAY and np.median(np.diff(np.unique(days))) < 7
        return cls(column, first - margin, last + margin, bool(has_clock), bool(has_week))

    def features(self) -> list[Feature]:
        parts: list[tuple[Any, ...]] = [
            ("clock", ":time_sin"),
            ("clock", ":time_cos", math.pi / 2),
        ] * self.has_clock
        parts += [("weekend", ":weekend")] * self.has_week
        parts += [("era", ":other_era", self.earliest, self.latest), ("missing", ":missing")]
        return [_feature(self.column, *part) for part in parts]

    def check(self) -> None:
        _require_finite(self.earliest, self.latest)
        require(type(self.has_clock) is type(self.has_week) is bool, "a date's cycles are unclear")


Encoder: TypeAlias = Number | Category | Moment


def fit_encoder(field: Field, values: HostArray, max_categories: int) -> Encoder:
    """Choose the features of a field, from the sampled values that its schema has read."""
    name, known = field.name, values[np.isfinite(values)]
    if field.role == "category":
        # Values seen once count as "other", so that the feature is known before new ones come.
        counts = np.bincount(known[known >= 0].astype(np.intp))[:max_categories]
        is_telling = counts.sum() >= _LEAST_COVERED * len(known) and not field.moves_on
        return Category(name, field.levels[: np.count_nonzero(counts > 1) * bool(is_telling)])
    if field.bounds is not None:
        return Moment(name, *field.bounds, has_clock=False, has_week=False)
    if field.role == "boolean":
        return Number(name, float(known.mean() > 0.5), 1.0, is_flag=True)
    return (Moment if field.role == "date" else Number).fit(name, values)
