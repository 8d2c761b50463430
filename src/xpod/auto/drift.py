"""Notice when a whole batch differs from the training table, as after a change of unit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.columns.field import Field
from xpod.messages import listed
from xpod.savable import check_floats, saved_as

_TAIL = 0.05
_FEWEST_ROWS = 30
_FAR_ABOVE = 3  # times the set rate
_NO_BOUND = float(np.finfo(np.float32).max)


class Tally(NamedTuple):
    """Counts for a batch. Those of several parts add up."""

    n_rows: int
    n_flagged: int
    cells: HostArray  # (3, fields): the gaps, the values below the usual range, and those above
    blamed: HostArray  # (fields,): the flagged rows whose first reason each is

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


@saved_as("auto.profile")
class Profile(NamedTuple):
    """For each field, its share of gaps in training, and the range of nine values in ten."""

    gaps: HostArray
    low: HostArray
    high: HostArray

    def tally(self, values: Array, blamed: Sequence[int]) -> Tally:
        """Count a block of what the schema has read."""
        backend = backend_for(values)
        xp, low, high = backend.xp, *map(backend.from_host, self[1:])
        values = xp.astype(values, low.dtype, copy=False)
        marks = ~xp.isfinite(values), values < low, values > high
        cells = backend.to_host(xp.stack([xp.count_nonzero(each, axis=0) for each in marks]))
        by_field = np.bincount(np.array(blamed, int), minlength=len(self.gaps))
        return Tally(values.shape[0], len(blamed), cells, by_field)

    def describe(self, tally: Tally, fields: list[Field], contamination: float | None) -> str:
        """Return what has changed, or an empty text. Without `contamination`, no rate is set."""
        if tally.n_rows < _FEWEST_ROWS:
            return ""
        (gaps, below, above), changes = tally.cells, []
        is_empty = gaps / tally.n_rows > np.maximum((1 + self.gaps) / 2, self.gaps + 0.4)
        if names := [fields[place].name for place in np.flatnonzero(is_empty)]:
            changes.append(
                f"Column {listed(names)} has gone empty in most rows, unlike in training."
            )
        is_steady = np.array([not field.progression for field in fields])
        for counts, side in (below, "below"), (above, "above"):
            is_shifted = 2 * counts * is_steady > np.maximum(tally.n_rows - gaps, _FEWEST_ROWS)
            if names := [fields[place].name for place in np.flatnonzero(is_shifted)]:
                changes.append(
                    f"Column {listed(names)} now lies mostly {side} its usual range; "
                    "its unit may have changed."
                )
        expected = tally.n_rows * (contamination or 1.0)
        if tally.n_flagged > max(_FAR_ABOVE * expected, expected + 5 * math.sqrt(expected) + 2):
            place = int(tally.blamed.argmax())
            changes.append(
                f"{tally.n_flagged / tally.n_rows:.0%} of the rows are flagged where "
                f"{100 * expected / tally.n_rows:g}% are expected, {tally.blamed[place]:,} of them "
                f"because of column {fields[place].name!r}."
            )
        return " ".join([*changes, "If that is as it should be, fit again."]) if changes else ""

    def check_for(self, n_fields: int) -> None:
        for name, values in self._asdict().items():
            check_floats(f"the profile's {name}", values, n_fields)


def fit_profile(fields: list[Field], sample: HostArray) -> Profile:
    """Learn from a sample of what the schema has read. Only numbers have a usual range."""
    low, high = np.full((2, len(fields)), [[-_NO_BOUND], [_NO_BOUND]])
    is_known = np.isfinite(sample)
    for place, field in enumerate(fields):
        if field.role == "number" and len(ordered := np.sort(sample[is_known[:, place], place])):
            tail = int(_TAIL * len(ordered))
            low[place], high[place] = ordered[[tail, -1 - tail]]
    return Profile(1 - is_known.mean(axis=0), low.copy(), high.copy())
