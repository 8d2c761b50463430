"""Units for the channels of a series that its anomalies do not set."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.savable import check_floats, require, saved_as

_TAIL = 0.01
_LIMIT = 1e12  # its square, summed over a window, is finite in float32
_FITTED_LIMIT = 10.0


@saved_as("record.units")
class Units(NamedTuple):
    """The centre and the spread of each channel."""

    centre: HostArray  # (channels,)
    spread: HostArray  # (channels,)

    def of(self, values: HostArray) -> HostArray:
        """Return `values` (steps, channels) in these units, keeping their float type."""
        with np.errstate(over="ignore"):
            z: HostArray = (values - self.centre) / self.spread
        return np.clip(z, -_LIMIT, _LIMIT, out=z).astype(values.dtype, copy=False)

    def check_for(self, n_channels: int) -> None:
        check_floats("centre", self.centre, n_channels)
        check_floats("spread", self.spread, n_channels)
        require((self.spread > 0).all(), "a spread is not positive")


def fit_units(values: HostArray) -> Units:
    """Take the median, and the deviation with the outer 1% on each side pulled in.

    A channel that is nearly always the same has its plain deviation, and a constant one has 1.
    """
    wide = values.astype(np.float64, copy=False)
    low, centre, high = np.quantile(wide, [_TAIL, 0.5, 1 - _TAIL], axis=0, method="nearest")
    bulk = np.where(high > low, np.clip(wide, low, high), wide) / 2 - centre / 2
    peak = np.maximum(np.abs(bulk).max(axis=0), np.finfo(float).tiny)  # keeps squares in range
    spread = np.std(bulk / peak, axis=0) * peak
    return Units(centre, np.where(spread > 0, 2 * np.minimum(spread, 2.0**1022), 1.0))


def bounded(z: HostArray) -> HostArray:
    """Return values in these units held to 10 spreads, so that no few of them rule a fit."""
    return np.clip(z, -_FITTED_LIMIT, _FITTED_LIMIT)
