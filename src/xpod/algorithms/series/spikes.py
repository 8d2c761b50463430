"""Single steps and short bursts that stand out from the steps around them."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.series.units import medians, usual_high
from xpod.algorithms.series.views import overall
from xpod.algorithms.series.windows import extended
from xpod.backends import backend_for
from xpod.kernels.indexing import positions, take_own
from xpod.savable import check_floats, require, saved_as

_HIGH, _RECURRING = 0.99, 8
_FLOOR = 0.08  # of the usual distance from the median
_DRIFTING_DISTANCE = 2.5  # stands for that where the median moves, in the channel's units
_RANGE, _DRIFTING_RANGE = 2.0, 4.0  # times that distance is far
_ORDINARY = 1 / 8  # of the reach of the robust scale
_LEAST, _NEVER = 1e-3, 1e30


class Departures(NamedTuple):
    """How far each value (steps, series, channels) lies from three kinds of median."""

    brief: Array  # from one that passes over up to 3 odd steps
    burst: Array  # up to 9
    far: Array  # from that of the whole series


def departures(z: Array) -> Departures:
    """Take medians of three, ever farther apart. They keep the edge of a lasting shift."""
    brief = _median_of_three(_median_of_three(z, 1), 3)
    return Departures(z - brief, z - _median_of_three(brief, 9), z)


def _median_of_three(z: Array, apart: int) -> Array:
    xp, wide = backend_for(z).xp, extended(z, apart, apart)
    before, after = wide[: z.shape[0], ...], wide[2 * apart :, ...]
    return xp.maximum(xp.minimum(before, after), xp.minimum(xp.maximum(before, after), z))


@saved_as("record.series_spikes")
class SpikeLimits(NamedTuple):
    """The departures (series, channels) beyond which a step stands out."""

    brief: Array
    burst: Array
    far: Array
    floor: Array  # a departure below it adds nothing to the score
    wild: Array  # a burst beyond it is no reading at all
    overall: Array  # (series,) of the ratios of all channels together
    widening: Array | None = None  # 1 where the channel drifts, and else 0

    def aged(self, found: Departures, ends: Array, lengths: Array) -> Departures:
        """Let a drifting channel lie ever farther off, the later or earlier a new step is.

        Each series ends so many steps after its training series, which has these `lengths`.
        """
        if self.widening is None:
            return found
        xp, n_steps = backend_for(ends).xp, found.far.shape[0]
        after = (ends - n_steps + 1 + positions(n_steps, ends)[:, None]) / lengths
        ages = xp.maximum(xp.maximum(after, -1 - after), 0.0)
        return found._replace(far=found.far / (1 + self.widening * ages[..., None]) ** 2)

    def tamed(self, found: Departures) -> Array:
        """Return the series with each wild value pulled in to the farthest ordinary one.

        Windows see it so. Else one placeholder would rule every long window around it.
        """
        xp = backend_for(found.far).xp
        pulled = (found.far - found.burst) + xp.sign(found.burst) * self.wild * _ORDINARY
        return xp.where(xp.abs(found.burst) > self.wild, pulled, found.far)

    def ratios(self, found: Departures) -> Array:
        """Return (steps, series, channels): above 1 where a value counts as a spike."""
        xp = backend_for(found.far).xp
        brief, burst, far = (
            xp.abs(own) / xp.maximum(limit, self.floor)
            for own, limit in zip(found, self[:3], strict=True)
        )
        return xp.maximum(xp.maximum(brief, burst), far)

    def check_for(self, n_series: int, n_channels: int) -> None:
        if self.widening is not None:
            check_floats("widening", self.widening, n_series, n_channels)
            require((self.widening >= 0).all(), "a widening is negative")
        for name, limits in zip(self._fields, self[:-1], strict=False):
            check_floats(name, limits, n_series, *[n_channels] * (name != "overall"))
            require((limits > 0).all(), "a spike's limit is not positive")


def fit_limits(found: Departures, sampled: HostArray, is_drifting: HostArray) -> SpikeLimits:
    """Set the limits by the steps `sampled` (series, steps)."""
    backend = backend_for(found.far)
    steps = backend.from_host(np.sort(sampled))
    parts = (take_own(backend.xp.moveaxis(part, 0, 1), steps) for part in found)
    sample = Departures(*(backend.to_host(part).astype(float).swapaxes(0, 1) for part in parts))
    brief, burst, far = (_high(np.abs(part)) for part in sample)
    floor = _FLOOR * np.where(is_drifting, _DRIFTING_DISTANCE, far) + _LEAST
    columns = sample.burst.reshape(len(sample.burst), -1)
    reach = robust_scale(columns - medians(columns)).reach.reshape(far.shape)
    wild = np.clip(reach, np.maximum(floor, 1), _NEVER)
    whole = np.quantile(np.abs(sample.far), _HIGH, axis=0, method="lower")
    far = np.where(is_drifting, _DRIFTING_RANGE * whole, _RANGE * far)
    brief, burst, far = np.maximum([brief, burst, far], _LEAST)
    widening = is_drifting.astype(float) if is_drifting.any() else None
    limits = SpikeLimits(brief, burst, far, floor, wild, floor[:, 0], widening)
    return limits._replace(overall=np.maximum(_high(overall(limits.ratios(sample))), 1))


def _high(sizes: HostArray) -> HostArray:
    """Return a high quantile. Rare events, such as counts, may leave two quarters empty."""
    ordered = np.sort(sizes, axis=0)
    everywhere = ordered[max(0, min(int(_HIGH * len(sizes)), len(sizes) - 3))]
    # Events that are rarer still, in a channel that otherwise rests, are usual if they recur.
    recurring = np.minimum(ordered[max(0, len(sizes) - _RECURRING)], usual_high(sizes, 1))
    everywhere = np.where(everywhere > 0, everywhere, recurring)
    return np.maximum(usual_high(sizes, _HIGH), everywhere / 3)  # type: ignore[no-any-return]
