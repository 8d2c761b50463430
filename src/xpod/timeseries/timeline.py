"""When each row of a series was taken."""

import datetime
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.columns import dates
from xpod.columns.field import Field
from xpod.columns.parser import ColumnParser
from xpod.data.column import zone_named
from xpod.savable import check_floats, require, saved_as


@saved_as("series.timeline")
class Timeline(NamedTuple):
    """One time for each row, in the order of the input."""

    times: HostArray  # datetime64 (in UTC if there is a zone), timedelta64 or numbers
    zone: str | None
    offsets: HostArray | None = None  # seconds ahead of UTC, where no zone's name gives them
    unit: str = ""  # of numbers that count from an epoch, such as "ms"

    def instants(self) -> HostArray:
        """Return datetime64 that never jump, or the durations or numbers that are no dates."""
        return dates.from_numbers(self.times, self.unit) if self.unit else self.times

    def wall_clock(self) -> HostArray | None:
        """Return what the local clock showed, as datetime64, if the times are dates."""
        instants = self.instants()
        if self.offsets is not None:
            return dates.shifted(instants, self.offsets)
        if zone := zone_named(self.zone):
            return dates.shifted(instants, dates.utc_offsets(instants, zone))
        return instants if instants.dtype.kind == "M" else None

    def by_the_clock_of(self, fitted: "Timeline | None") -> "Timeline":
        """Return the times in the zone of `fitted`. Bare offsets may be summer and winter time."""
        if fitted is None or not (self.zone and fitted.zone) or fitted.offsets is not None:
            return self
        return Timeline(self.times, fitted.zone) if "/" in self.zone + fitted.zone else self

    def order(self) -> HostArray | None:
        """Return the rows from the earliest to the latest, or None if they are so already."""
        if np.all(self.times[1:] >= self.times[:-1]):
            return None
        return np.argsort(self.times, kind="stable")

    def at(self, rows: HostArray) -> list[Any]:
        """Return times as Python's own types, or as NumPy's where those cannot hold them."""
        exact = times = self.times[rows]
        if times.dtype.kind in "mM":
            if np.datetime_data(times.dtype)[0] == "ns":
                times = times.astype(f"{times.dtype.kind}8[us]")
            # NumPy gives integers for what Python's types cannot hold.
            if np.any(times != exact) or int in map(type, times.tolist()):
                return list(exact)
        if self.zone is None:
            return list(times.tolist())
        zone, moments = zone_named(self.zone) or datetime.UTC, times.astype("M8[us]").tolist()
        return [time.replace(tzinfo=datetime.UTC).astimezone(zone) for time in moments]

    def check(self) -> None:
        is_array = isinstance(self.times, np.ndarray) and self.times.ndim == 1
        require(is_array and self.times.dtype.kind in "mMfiu", "the times have a wrong type")
        require(np.isfinite(self.times).all(), "a time is missing")
        has_dates = isinstance(self.zone, str) and self.times.dtype.kind == "M"
        require(self.zone is None or has_dates, "the time zone has a wrong type")
        if self.offsets is not None:
            require(has_dates, "the times have offsets but no zone")
            check_floats("the offsets", self.offsets, len(self.times))
        is_counted = self.unit in dates.EPOCHS and self.times.dtype.kind in "fiu"
        require(self.unit == "" or is_counted, "the times have an unknown unit")


def read_timeline(parser: ColumnParser, field: Field) -> Timeline:
    """Read the time column of a series."""
    column, table = parser.column(field.name), parser.table
    is_dated = column.kind in ("date", "datetime") or field.time_column is not None
    is_counted = field.unit in dates.EPOCHS and not (is_dated or table.is_file)
    if column.kind == "duration":
        timeline = Timeline(column.values.copy(), None)
    elif is_counted or (
        field.role == "number" and not is_dated
    ):  # spans give them back as they are
        timeline = Timeline(parser.numbers(field).copy(), None, unit=field.unit * is_counted)
    else:
        wall, offsets = parser.times(replace(field, role="date", zone=None))
        timeline = Timeline(wall.copy(), None, offsets)
    if not (is_given := np.isfinite(timeline.instants())).all():
        raise ValueError(f"{table.where(int(is_given.argmin()), field.name)}: the time is missing.")
    if (offsets := timeline.offsets) is None:
        return timeline
    if np.isnan(offsets).any():
        raise ValueError(f"Column {field.name!r} mixes times with and without a UTC offset.")
    instants, zone = dates.shifted(timeline.times, -offsets), column.zone
    if zone is None and len(offsets) and np.ptp(offsets) == 0:
        zone = datetime.timezone(datetime.timedelta(seconds=offsets[0]))
    return (
        Timeline(instants, str(zone))
        if zone_named(str(zone))
        else Timeline(instants, "UTC", offsets)
    )
