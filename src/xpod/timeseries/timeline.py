"""When each row of a series was taken."""

import contextlib
import datetime
import zoneinfo
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.savable import require, saved_as


@saved_as("series.timeline")
class Timeline(NamedTuple):
    """One time for each row, in the order of the input."""

    times: HostArray  # datetime64 (in UTC if there is a zone), timedelta64 or numbers
    zone: str | None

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
        zone, moments = _zone(self.zone), times.astype("M8[us]").tolist()
        return [time.replace(tzinfo=datetime.UTC).astimezone(zone) for time in moments]

    def check(self) -> None:
        is_array = isinstance(self.times, np.ndarray) and self.times.ndim == 1
        require(is_array and self.times.dtype.kind in "mMfiu", "the times have a wrong type")
        require(np.isfinite(self.times).all(), "a time is missing")
        has_dates = isinstance(self.zone, str) and self.times.dtype.kind == "M"
        require(self.zone is None or has_dates, "the time zone has a wrong type")


def _zone(name: str) -> datetime.tzinfo | None:
    """Return a named zone or a fixed offset. In any other, UTC gives the same instants."""
    with contextlib.suppress(LookupError, OSError, ValueError):
        return zoneinfo.ZoneInfo(name)
    with contextlib.suppress(ValueError):
        return datetime.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    return datetime.UTC
