"""When the steps were taken, and an even grid of time to put them on."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.savable import require, saved_as

_MOST_INSERTED = 4  # for one pause, however long
_MOST_SKIPPED = 1e9
_UNITS = "W", "D", "h", "m", "s", "ms", "us", "ns"  # that NumPy can turn into seconds


@saved_as("record.series_clock")
class Clock(NamedTuple):
    """A time for each step, in rising order."""

    instants: HostArray  # datetime64 that never jump, timedelta64 or numbers
    wall: HostArray | None  # datetime64: what the local clock showed

    def part(self, start: int, stop: int | None = None) -> "Clock":
        steps = slice(start, stop)
        return Clock(self.instants[steps], None if self.wall is None else self.wall[steps])

    def then(self, later: "Clock") -> "Clock":
        """Return these times followed by later ones."""
        instants = np.concat([self.instants, later.instants])
        if self.wall is None or later.wall is None:
            return Clock(instants, None)
        return Clock(instants, np.concat([self.wall, later.wall]))

    def until(self, other: "Clock") -> float:
        """Return the time from the last of these steps to the first of the other's."""
        ends = np.concat([self.instants[-1:], other.instants[:1]])
        return float(Clock(ends.astype(float) if ends.dtype.kind == "u" else ends, None).waits()[0])

    def is_like(self, other: "Clock") -> bool:
        """Return whether both hold dates, both durations, or both plain numbers."""
        kinds = {self.instants.dtype.kind, other.instants.dtype.kind}
        return len(kinds) == 1 or not kinds & set("mM")

    def waits(self) -> HostArray:
        """Return the time from each step to the next: in seconds, unless the times are numbers."""
        waits = np.diff(self.instants)
        return waits / np.timedelta64(1, "s") if waits.dtype.kind == "m" else waits.astype(float)

    def usual_wait(self) -> float | None:
        """Return the median time between steps, or None if times mostly repeat."""
        waits = np.sort(self.waits())
        usual = float(waits[(len(waits) - 1) // 2]) if len(waits) else 0.0
        return usual if 0 < usual < np.inf else None

    def n_days(self) -> int:
        """Return about how many days the steps cover, or 0 if the times are no dates."""
        if self.wall is None:
            return 0
        return round((self.wall[-1] - self.wall[0]) / np.timedelta64(1, "D"))  # type: ignore[no-any-return]

    def check_for(self, n_steps: int) -> None:
        parts = [(self.instants, "mMfiu")] + ([] if self.wall is None else [(self.wall, "M")])
        for times, kinds in parts:
            is_array = isinstance(times, np.ndarray) and times.dtype.kind in kinds
            is_whole = is_array and times.shape == (n_steps,) and np.isfinite(times).all()
            require(is_whole, "the latest times are missing")
            is_known = times.dtype.kind not in "mM" or np.datetime_data(times.dtype)[0] in _UNITS
            require(is_known, "the latest times have an unknown unit")


class Grid(NamedTuple):
    """Even slots of time. Each step has a slot of its own, and short pauses leave some empty."""

    slots: HostArray  # (steps,) the slot of each step
    steps: HostArray  # (slots,) the step in each slot, or the next one
    # (slots,) by how many steps the timing is off: 1 for an empty or a crowded slot, and after
    # a long pause all the steps that got no slot.
    doubt: HostArray


def lay_out(clock: Clock, wait: float) -> Grid | None:
    """Return the grid with slots of `wait`, or None if the steps already are such a grid."""
    counts = np.rint(np.minimum(clock.waits() / wait, _MOST_SKIPPED))
    if (counts == 1).all():
        return None
    widths = np.clip(counts, 1, _MOST_INSERTED + 1).astype(np.intp)
    slots = np.cumulative_sum(widths, include_initial=True)
    doubt = np.ones(slots[-1] + 1)
    doubt[slots] = np.append(0, np.abs(counts - widths))
    return Grid(slots, np.repeat(np.arange(len(slots)), np.append(1, widths)), doubt)
