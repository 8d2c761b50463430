"""Features that did not vary in a window. Several detectors cannot see one of them move."""

import struct
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from xpod._typing import Array, HostArray
from xpod.savable import check_floats, check_integers, require, saved_as

_ROUNDING = 2.0**-23  # of float32: one value may come both in an array and in a dict


@saved_as("stream.constants")
class Constants(NamedTuple):
    """The constant columns, and the least score of an event that departs from one."""

    columns: HostArray  # ascending
    values: HostArray
    least_score: float

    @classmethod
    def found_in(cls, window: HostArray) -> Self | None:
        usual = np.sort(window[:3], axis=0)[1]  # right wherever at most one row departs
        departs = window != usual
        counts = np.count_nonzero(departs, axis=0)
        if counts.all():
            return None
        # In sparse data a first departure is no surprise: rank it below the rows that made one.
        lone_rows = int(departs[:, counts == 1].any(axis=1).sum())
        columns = np.flatnonzero(counts == 0).astype(np.int32)
        return cls(columns, usual[columns], (len(window) - lone_rows) / (len(window) + 1))

    def adjust(self, scores: Array, rows: HostArray) -> Array:
        """Raise the scores of rows that depart, keeping their order. One row may come alone."""
        with np.errstate(over="ignore"):
            gaps = np.abs(rows[..., self.columns] - self.values)
        departs = (gaps > np.abs(self.values) * _ROUNDING).any(axis=-1)
        return scores + departs * self.least_score * (1 - scores)

    def row_adjuster(self) -> Callable[[float, bytes], float]:
        """Return `adjust` for a packed row. The usual row is passed without NumPy's overhead."""
        skips = np.diff(self.columns, prepend=-1) - 1
        unpack = struct.Struct("".join(f"{8 * skip}xd" for skip in skips.tolist())).unpack_from
        usual = tuple(self.values.tolist())
        return lambda score, row: (
            score if unpack(row) == usual else float(self.adjust(score, np.frombuffer(row)))
        )

    def check_for(self, n_features: int) -> None:
        shape = check_integers("columns", self.columns, range(n_features), None)
        check_floats("values", self.values, *shape)
        require((np.diff(self.columns) > 0).all(), "the constant columns are out of order")
        require(0 <= self.least_score <= 1, "a score is out of range")
