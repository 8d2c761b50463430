"""A floor under the score of a row with a value far outside what the training held.

Forests and grids level off at the edge of the training range, and no detector learns anything
from a feature that was constant: an unseen category, or a gap in a column that had none.
"""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.data.rows import Rows
from xpod.savable import check_floats, require, saved_as

_TAIL = 0.005  # of the rows at either end of a feature, which do not count towards its range
_WIDTHS = 5  # of that range, from its ends to the fences: 28 deviations of a Gaussian
ROUNDING = 1e-6  # of a constant's unit: what a trip through float32 or text may do to it
_MOST_NOVEL = 0.01  # of the rows; if more hold a rare value, holding one is not rare


def usual_range(sample: HostArray) -> tuple[HostArray, HostArray]:
    """Return each feature's lowest and highest value, the tails aside."""
    tail = min(int(np.ceil(_TAIL * len(sample))), len(sample) // 10)
    ends = np.sort(sample.T)[:, [tail, -1 - tail]]
    return ends[:, 0], ends[:, 1]


def units(spread: HostArray, value: HostArray) -> HostArray:
    """Return each feature's spread or, for a constant, its size or 1."""
    return np.where(spread > 0, spread, np.where(value == 0, 1, np.abs(value)))


@saved_as("auto.fences")
class Fences(NamedTuple):
    """A row outside them scores at least ``base + step * log(2 + distance / unit)``."""

    low: HostArray  # (features,)
    high: HostArray
    unit: HostArray
    base: float
    step: float

    def lift(self, scores: HostArray, rows: Rows) -> HostArray:
        """Return the scores, raised in place where a row is outside."""
        lowest, highest = rows.column_range()
        crossed = np.flatnonzero((lowest < self.low) | (highest > self.high))
        if len(crossed) == 0:
            return scores
        values = rows.block(0, len(scores)).T[crossed]
        low, high, unit = (each[crossed, None] for each in (self.low, self.high, self.unit))
        outside = np.flatnonzero(((values < low) | (values > high)).any(axis=0))
        values = values[:, outside]
        with np.errstate(over="ignore"):
            beyond = np.abs(values - np.clip(values, low, high)) / unit
            # A running sum, whose order does not depend on the other rows of the block.
            distance = np.minimum(np.cumsum(beyond, axis=0)[-1], 1e300)
        scores[outside] = np.maximum(scores[outside], self.base + self.step * np.log(2 + distance))
        return scores

    def check_for(self, n_features: int) -> None:
        for name in ("low", "high", "unit"):
            check_floats(f"the fences' {name}", getattr(self, name), n_features)
        check_floats("the fences' floor", np.array([self.base, self.step]), 2)
        require((self.unit > 0).all(), "the fences' unit is not positive")


@np.errstate(over="ignore")
def fit_fences(sample: HostArray, usual: tuple[HostArray, HostArray], scores: HostArray) -> Fences:
    """Learn from a sample of features, their `usual_range`, and the rows' scores."""
    low, high = usual
    flat = np.flatnonzero(low == high)
    is_rare = sample.T[flat] != low[flat, None]
    if np.count_nonzero(is_rare.any(axis=0)) > max(2, _MOST_NOVEL * len(sample)):
        low, high = low.copy(), high.copy()
        low[flat], high[flat] = sample.T[flat].min(axis=1), sample.T[flat].max(axis=1)
    unit = np.nan_to_num(units(high - low, low))
    margin = unit * np.where(high > low, _WIDTHS, ROUNDING)
    # From the bulk, so that one huge score does not set the size of a step.
    first, median, base = np.quantile(scores, [_TAIL, 0.5, 1 - _TAIL]).tolist()
    step = (base - first) / _WIDTHS or max(abs(median), 1.0)
    return Fences(np.nan_to_num(low - margin), np.nan_to_num(high + margin), unit, base, step)
