"""The training statistics that a row's features are set against."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.explanation import Expectations, fit_expectations, overview_positions
from xpod.algorithms.robust import robust_scale
from xpod.savable import check_floats, check_integers, require, saved_as

ROUNDING = 1e-6  # of a constant's unit: what a trip through float32 or text may do to it
_FEWEST_ROWS = 16  # so that a change in a constant is material in any table
_LARGEST_Z = 1e15


def units(spread: HostArray, value: HostArray) -> HostArray:
    """Return each feature's spread or, for a constant, its size or 1."""
    return np.where(spread > 0, spread, np.where(value == 0, 1, np.abs(value)))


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

    def given_the_others(self, z: HostArray) -> tuple[HostArray, HostArray]:
        """Return each z-score as the row's others predict it, and its error in deviations."""
        expected, errors = np.zeros_like(z), np.zeros_like(z)
        if self.expectations is not None and len(z):
            own = z[:, self.numeric]
            expected[:, self.numeric], distance = self.expectations.expected(own)
            errors[:, self.numeric] = np.sign(own - expected[:, self.numeric]) * distance
        return expected, errors

    def check_for(self, n_features: int) -> None:
        check_floats("the means", self.mean, n_features)
        check_floats("the deviations", self.deviation, n_features)
        require(type(self.n_rows) is int and 0 < self.n_rows < 2**63, "the row count is wrong")
        if self.expectations is not None:
            (width,) = check_integers("the numeric features", self.numeric, range(n_features), None)
            require(isinstance(self.expectations, Expectations), "the expectations are missing")
            self.expectations.check_for(width)


@np.errstate(over="ignore")
def fit_baseline(sample: HostArray, is_numeric: HostArray) -> Baseline:
    """Learn from a sample. A wild value is left out, or it would hide all others of its column."""
    median = np.median(sample / 2, axis=0)
    halves = sample / 2 - median  # so that differences stay finite
    spread, reach = robust_scale(halves)
    is_tame = np.abs(halves) <= reach
    mean = 2 * (median + np.sum(halves / is_tame.sum(axis=0), axis=0, where=is_tame))
    baseline = Baseline(mean, 2 * np.minimum(spread, 2.0**1022), len(sample), None, None)
    numeric = np.flatnonzero(is_numeric).astype(np.int32)
    if len(numeric) < 2:
        return baseline
    z = baseline.z_scores(sample[overview_positions(len(sample), len(numeric))])
    return baseline._replace(numeric=numeric, expectations=fit_expectations(z[:, numeric]))
