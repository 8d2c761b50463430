"""A floor under the score of a row with a value far outside what the training held.

Forests and grids level off at the edge of the training range, and no detector learns anything
from a feature that was constant: an unseen category, or a gap in a column that had none.
"""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.auto.features.baseline import ROUNDING, units
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.engine.placement import to_device
from xpod.savable import check_floats, require, saved_as

_TAIL = 0.005  # of the rows at either end of a feature, which do not count towards its range
_WIDTHS = 5  # of that range, from its ends to the fences: 28 deviations of a Gaussian
_MOST_NOVEL = 0.01  # of the rows; if more change a nearly constant feature, that is normal


def usual_range(sample: HostArray) -> tuple[HostArray, HostArray]:
    """Return each feature's lowest and highest value, the tails aside."""
    tail = min(int(np.ceil(_TAIL * len(sample))), len(sample) // 10)
    ends = np.sort(sample.T)[:, [tail, -1 - tail]]
    return ends[:, 0], ends[:, 1]


@saved_as("auto.fences")
class Fences(NamedTuple):
    """A row outside them scores at least ``base + step * log(2 + distance / unit)``."""

    low: HostArray  # (features,)
    high: HostArray
    unit: HostArray
    base: float
    step: float

    @np.errstate(over="ignore")
    def lift(self, scores: Array, Z: Array) -> Array:
        """Return the scores, raised where a row of features is outside."""
        backend = backend_for(Z)
        xp = backend.xp
        low, high, unit = (to_device(each, backend, backend.widest_float) for each in self[:3])
        Z = xp.astype(Z, low.dtype, copy=False)
        is_outside = xp.any((low > Z) | (high < Z), axis=1)
        if not xp.any(is_outside):
            return scores
        beyond = xp.abs(Z - xp.minimum(xp.maximum(Z, low), high)) / unit
        distance = xp.minimum(
            by_halves(operator.add, beyond, 1), min(1e300, float(xp.finfo(Z.dtype).max))
        )
        return xp.where(
            is_outside, xp.maximum(scores, self.base + self.step * xp.log(2 + distance)), scores
        )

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
    first, median, last = np.quantile(scores, [_TAIL, 0.5, 1 - _TAIL]).tolist()
    step = (last - first) / _WIDTHS or max(abs(median), 1.0)
    base = last + _WIDTHS / 2 * step  # above about all the scores of clean rows
    return Fences(np.nan_to_num(low - margin), np.nan_to_num(high + margin), unit, base, step)
