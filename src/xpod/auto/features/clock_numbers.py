"""Times of day that are written as numbers, such as 2359.

They are judged as minutes since the table's quietest time, so that 0005 follows 2359.
"""

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for

DAY = 1440  # minutes
_MOSTLY = 0.97
_FEWEST_HOURS, _FEWEST_MINUTES = 8, 10  # distinct ones; with fewer, amounts can look like times
_FEWEST_VALUES = 40
_QUIET_REACH = 180  # minutes


def minutes_since(values: Array, start: float) -> Array:
    """Return the minutes since `start`. A number that is no time of day gives three days."""
    xp = backend_for(values).xp
    hours = xp.floor(values / 100)
    minutes = values - 100 * hours
    is_time = (values >= 0) & (values <= 2400) & (minutes < 60) & (minutes == xp.round(minutes))
    since = xp.where(is_time, (60 * hours + minutes - start) % DAY, 3.0 * DAY)
    return xp.where(xp.isfinite(values), since, xp.nan)


def as_written(minutes: float, start: float) -> int:
    """Return the number for so many minutes since `start`."""
    hours, rest = divmod(round(minutes + start) % DAY, 60)
    return 100 * hours + rest


def is_clock(values: HostArray) -> bool:
    """Return whether a column's numbers are times of day."""
    minutes = minutes_since(values[np.isfinite(values)], 0)
    distinct = np.unique(minutes[minutes < DAY])
    return bool(
        len(distinct) >= _FEWEST_VALUES
        and np.mean(minutes < DAY) >= _MOSTLY
        and np.mean(minutes >= 60) >= 0.5
        and len(np.unique(distinct // 60)) >= _FEWEST_HOURS
        and len(np.unique(distinct % 60)) >= _FEWEST_MINUTES
    )


def quietest_time(values: HostArray) -> float:
    """Return the minute of the day around which the fewest of these times lie."""
    minutes = minutes_since(values, 0)
    counts = np.bincount(minutes[minutes < DAY].astype(int), minlength=DAY)
    wrapped = np.pad(counts, _QUIET_REACH, "wrap")
    return float(np.convolve(wrapped, np.bartlett(2 * _QUIET_REACH + 1), "valid").argmin())
