"""Units for the channels of a series that its anomalies do not set."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.backends import HOST, backend_for
from xpod.engine.placement import to_device
from xpod.savable import check_floats, require, saved_as

_MOST_STEPS = 2**14  # in a sample
_GOLDEN = (5**0.5 - 1) / 2
_LIMIT = 1e12  # its square, summed over a window, is finite in float32
_FITTED_LIMIT = 10.0


@saved_as("record.units")
class Units(NamedTuple):
    """The centre and the spread of each channel."""

    centre: HostArray  # (channels,)
    spread: HostArray  # (channels,)

    @np.errstate(over="ignore")
    def of(self, values: Array) -> Array:
        """Return `values` (steps, channels) in these units, on their device and in their type."""
        backend = backend_for(values)
        centre, spread = self if backend is HOST else to_device(self, backend, backend.widest_float)
        z = backend.xp.clip((values - centre) / spread, -_LIMIT, _LIMIT)
        return backend.xp.astype(z, values.dtype, copy=False)

    def check_for(self, n_channels: int) -> None:
        check_floats("centre", self.centre, n_channels)
        check_floats("spread", self.spread, n_channels)
        require((self.spread > 0).all(), "a spread is not positive")


def sample_of(values: Array) -> HostArray:
    """Return the steps in order, on the host. A long series gives one from each short stretch."""
    backend, n_steps = backend_for(values), values.shape[0]
    if n_steps > _MOST_STEPS:
        stretches = np.arange(_MOST_STEPS)
        # Evenly spaced steps could all fall on one phase of a cycle.
        places = (stretches + stretches * _GOLDEN % 1) * (n_steps / _MOST_STEPS)
        values = backend.take(values, backend.from_host(places.astype(np.int64)))
    return backend.to_host(values).astype(np.float64, copy=False)


def medians(values: HostArray) -> HostArray:
    """Return the middle value along the first axis, or the higher of two."""
    return np.sort(values, axis=0)[len(values) // 2]  # type: ignore[no-any-return]


def usual_high(values: HostArray, share: float) -> HostArray:
    """Return a quantile of steps in the order of time. Anomalies in two quarters leave it alone."""
    size = -(-len(values) // 4)
    quarters = np.sort(np.resize(values, (4, size, *values.shape[1:])), axis=1)
    return np.sort(quarters[:, int(share * (size - 1))], axis=0)[1]  # type: ignore[no-any-return]


def spreads(values: HostArray, centres: HostArray) -> HostArray:
    """Return the robust scale of columns (steps, columns) around their centres, or else 1."""
    halved = robust_scale(values / 2 - centres / 2).spread  # so that no difference overflows
    return np.where(halved > 0, 2 * np.minimum(halved, 2.0**1022), 1.0)


def fit_units(values: Array) -> Units:
    """Return each channel's median and robust scale. A constant channel has the scale 1."""
    sample = sample_of(values)
    if len(sample) < values.shape[0] and (sample == sample[0]).all(axis=0).any():
        backend = backend_for(values)  # a channel may move in steps that were not sampled
        ends = [backend.to_host(end(values, axis=0)) for end in (backend.xp.min, backend.xp.max)]
        sample = np.vstack([sample, np.where((sample == sample[0]).all(axis=0), ends, sample[:2])])
    centre = medians(sample)
    return Units(centre, spreads(sample, centre))


def bounded(z: Array) -> Array:
    """Return values in these units held to 10 spreads, so that no few of them rule a fit."""
    return backend_for(z).xp.clip(z, -_FITTED_LIMIT, _FITTED_LIMIT)
