"""How each kind of column becomes features. In all of them, 1 is an ordinary difference."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from xpod._typing import HostArray
from xpod.columns.field import Field
from xpod.data.names import name_of
from xpod.savable import require, saved_as

# Squares of features must stay finite in float32, which a backend may be limited to.
_LARGEST = 1e15
_FAR_QUARTILES = 50  # interquartile ranges from the median
_MOST_FAR = 0.1  # of the values; any more are part of the column's range
_RANGE_IN_SCALES = 5
_LEAST_COVERED = 0.1  # of the rows, by the categories that get a feature
_DAY = 86_400.0
_DECADE = 3652 * _DAY
_SATURDAY = 2  # 1 January 1970 was a Thursday


class Feature(NamedTuple):
    """One engineered column."""

    name: str
    source: Any  # the name of the column that it comes from
    role: str  # "value", "flag", "level", "other", "missing", "clock", "weekend" or "era"


def _feature(column: Any, role: str, suffix: str = "") -> Feature:
    return Feature(name_of(column) + suffix, column, role)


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
        """Take the median, and the interquartile range where that is not too narrow.

        In a skewed or sparse column the middle half is a sliver, or a point, and dividing by
        it would let that column drown all others. So the scale is at least a share of the
        range, not counting values that are far out.
        """
        # Halved, so that differences stay finite.
        ordered = np.sort(values[np.isfinite(values)]) / 2
        low, median, high = np.quantile(ordered, [0.25, 0.5, 0.75]).tolist()
        apart = np.abs(ordered - median)
        if not apart.any():
            return cls(column, 2 * median, abs(2 * median) or 1.0)
        typical = high - low or float(np.median(apart[apart > 0]))
        reach = max(_FAR_QUARTILES * typical, np.quantile(apart, 1 - _MOST_FAR, method="lower"))
        near = ordered[apart <= reach]
        scale = 2 * max(high - low, float(near[-1] - near[0]) / _RANGE_IN_SCALES)
        return cls(column, 2 * median, min(scale, np.finfo(float).max.item()) or 1.0)

    def features(self) -> list[Feature]:
        return [
            _feature(self.column, "flag" if self.is_flag else "value"),
            _feature(self.column, "missing", ":missing"),
        ]

    def encode(self, values: HostArray, out: HostArray) -> None:
        """Fill `out`, which is zeros of shape (features, rows)."""
        scaled, marks = out
        np.subtract(values, self.center, out=scaled)
        scaled /= self.scale
        if not -_LARGEST < scaled.min() <= scaled.max() < _LARGEST:  # NaN fails this too
            marks[:] = is_missing = ~np.isfinite(values)
            scaled[is_missing] = 0
            np.clip(scaled, -_LARGEST, _LARGEST, out=scaled)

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
            *(_feature(self.column, "level", f"={level}") for level in self.levels),
            _feature(self.column, "other", ":other"),
            _feature(self.column, "missing", ":missing"),
        ]

    def encode(self, values: HostArray, out: HostArray) -> None:
        other = len(self.levels)
        chosen = np.where((values < 0) | (values > other), other, values)
        chosen = np.nan_to_num(chosen, nan=other + 1).astype(np.intp)
        out[chosen, np.arange(len(chosen))] = 1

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
        """Use a cycle only if the training went through it, or its other part would be new."""
        seconds = seconds[np.isfinite(seconds)]
        first, last = np.quantile(seconds, [0.05, 0.95], method="nearest").tolist()
        span, margin = last - first, max(2 * (last - first), 2 * _DECADE)
        days = seconds // _DAY
        has_clock = np.ptp(seconds % _DAY) > 3600 and (span >= _DAY or not days.any())
        has_week = span >= 7 * _DAY and np.median(np.diff(np.unique(days))) < 7
        return cls(column, first - margin, last + margin, bool(has_clock), bool(has_week))

    def features(self) -> list[Feature]:
        parts = [("clock", ":time_sin"), ("clock", ":time_cos")] * self.has_clock
        parts += [("weekend", ":weekend")] * self.has_week
        parts += [("era", ":other_era"), ("missing", ":missing")]
        return [_feature(self.column, *part) for part in parts]

    def encode(self, values: HostArray, out: HostArray) -> None:
        seconds, days = values, np.floor(values / _DAY)
        if self.has_clock:
            angle = (seconds / _DAY - days) * (2 * np.pi)
            out[0], out[1] = np.sin(angle), np.cos(angle)
        if self.has_week:
            out[-3] = (days - _SATURDAY) % 7 < 2
        out[-2] = (seconds < self.earliest) | (seconds > self.latest)
        is_missing = np.isnan(seconds)
        out[:, is_missing] = 0
        out[-1] = is_missing

    def check(self) -> None:
        _require_finite(self.earliest, self.latest)
        require(type(self.has_clock) is type(self.has_week) is bool, "a date's cycles are unclear")


Encoder: TypeAlias = Number | Category | Moment


def fit_encoder(field: Field, values: HostArray, max_categories: int) -> Encoder:
    """Choose the features of a field, from the sampled values that its schema has read."""
    name, known = field.name, values[np.isfinite(values)]
    if field.role == "category":
        # A value seen once stands for those to come, as "other".
        counts = np.bincount(known[known >= 0].astype(np.intp))[:max_categories]
        is_telling = counts.sum() >= _LEAST_COVERED * len(known) and not field.moves_on
        return Category(name, field.levels[: np.count_nonzero(counts > 1) * bool(is_telling)])
    if field.bounds is not None:
        return Moment(name, *field.bounds, has_clock=False, has_week=False)
    if field.role == "boolean":
        return Number(name, float(known.mean() > 0.5), 1.0, is_flag=True)
    return (Moment if field.role == "date" else Number).fit(name, values)
