"""The training statistics that a row's features are set against."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.explanation import Expectations, fit_expectations, overview_positions
from xpod.auto.fences import ROUNDING, units
from xpod.savable import check_floats, check_integers, require, saved_as

_WILD_WIDTHS = 100  # of a feature's usual range: 500 deviations of a Gaussian
_FEWEST_ROWS = 16  # so that a change in a constant is material in any table
_LARGEST_Z = 1e15


@saved_as("auto.baseline")
class Baseline(NamedTuple):
    """Each feature's mean and deviation, and what the numeric ones predict of each other."""

    mean: HostArray  # (features,)
    deviation: HostArray  # 0 for a constant feature
    n_rows: int
    numeric: HostArray | None  # int32: the features in `expectations`, if there are two
    expectations: Expectations | None  # of their z-scores

    @np.errstate(over="ignore")
    def z_scores(self, Z: HostArray) -> HostArray:
        """Return ``(Z - mean) / deviation``.

        A change in a constant feature counts as if one training row had shown it, which
        would have had a z-score of ``sqrt(n_rows)``, and for more the larger it is.
        """
        is_flat = self.deviation == 0
        z = (Z - self.mean) / units(self.deviation, self.mean)
        change, single = z[:, is_flat], math.sqrt(max(self.n_rows, _FEWEST_ROWS))
        z[:, is_flat] = (np.abs(change) > ROUNDING) * (change + np.sign(change)) * single
        return np.clip(z, -_LARGEST_Z, _LARGEST_Z, out=z)  # type: ignore[no-any-return]

    def surprises(self, z: HostArray) -> HostArray:
        """Return how far each feature is above what the row's others predict, in deviations."""
        surprises = np.zeros_like(z)
        if self.expectations is not None and len(z):
            own = z[:, self.numeric]
            expected, distance = self.expectations.expected(own)
            surprises[:, self.numeric] = np.sign(own - expected) * distance
        return surprises

    def check_for(self, n_features: int) -> None:
        check_floats("the means", self.mean, n_features)
        check_floats("the deviations", self.deviation, n_features)
        require(type(self.n_rows) is int and 0 < self.n_rows < 2**63, "the row count is wrong")
        if self.expectations is not None:
            (width,) = check_integers("the numeric features", self.numeric, range(n_features), None)
            require(isinstance(self.expectations, Expectations), "the expectations are missing")
            self.expectations.check_for(width)


@np.errstate(over="ignore")
def fit_baseline(
    sample: HostArray, usual: tuple[HostArray, HostArray], is_numeric: HostArray
) -> Baseline:
    """Learn from a sample. A wild value is left out, or it would hide all others of its column."""
    mean, deviation = np.zeros((2, sample.shape[1]))
    for feature, (values, low, high) in enumerate(zip(sample.T, *usual, strict=True)):
        lowest, highest = values.min(), values.max()
        reach = _WILD_WIDTHS * (high - low) or np.inf
        if lowest < low - reach or highest > high + reach:
            values = values[(values >= low - reach) & (values <= high + reach)]
        if lowest == highest:
            mean[feature] = lowest
            continue
        peak = 2.0 ** np.floor(np.log2(np.abs(values).max()))  # keeps the squares in range
        values = values / peak
        mean[feature], deviation[feature] = values.mean() * peak, values.std() * peak
    baseline = Baseline(mean, deviation, len(sample), None, None)
    numeric = np.flatnonzero(is_numeric & (usual[0] < usual[1])).astype(np.int32)
    if len(numeric) < 2:
        return baseline
    z = baseline.z_scores(sample[overview_positions(len(sample), len(numeric))])
    return baseline._replace(numeric=numeric, expectations=fit_expectations(z[:, numeric]))
