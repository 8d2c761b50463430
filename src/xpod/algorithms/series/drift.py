"""Which channels move on to new levels by nature, and which of them grow in proportion."""

from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.series.units import medians

_STRETCHES, _FINE_STRETCHES = 16, 64
_STEADY, _WANDERING = 0.7, 2.5
_LEAST_MOVE = 0.2
_SUDDEN, _FEW, _FEW_FINE = 6, 2, 6  # times the median move; moves that may be shifts
_WITH_THE_LEVEL, _LEAST_GROWTH = 0.4, 1.5


class Drift(NamedTuple):
    """What a sample of a series shows about each channel's level."""

    is_drifting: HostArray  # (channels,)
    departures: HostArray  # (steps, channels) from the level of their own stretch


def find_drift(sample: HostArray) -> Drift:
    """Find the channels whose level keeps rising or falling, or wanders ever farther.

    One shift of the level, or a few, is neither.
    """
    if len(sample) < 2 * _STRETCHES:
        return Drift(np.zeros(sample.shape[1], bool), sample)
    stretches = _ordered_stretches(sample, _STRETCHES)
    levels = _middle(stretches)
    # A cycle that does not fit the stretches moves their levels a little, too.
    is_moved = np.ptp(levels, axis=0) > _LEAST_MOVE * medians(_swings(stretches))
    is_drifting = moves_on(_without_shifts(levels, _FEW)) & is_moved
    if len(sample) >= 2 * _FINE_STRETCHES:
        short = _ordered_stretches(sample, _FINE_STRETCHES)
        fine = _without_shifts(_middle(short), _FEW_FINE)
        near, far = (np.median(np.abs(fine[lag:] - fine[:-lag]), axis=0) for lag in (1, 12))
        is_drifting |= (far > _WANDERING * near) & (near > 0) & (far > medians(_swings(short)) / 2)
    return Drift(is_drifting, (stretches - levels[:, None]).reshape(-1, sample.shape[1]))


def find_growth(sample: HostArray) -> HostArray:
    """Return a small positive value of each channel that swings more as it grows, and else 0."""
    if len(sample) < 4 * _STRETCHES:
        return np.zeros(sample.shape[1])
    stretches = _ordered_stretches(sample, _STRETCHES)
    low, levels = stretches[:, stretches.shape[1] // 4], _middle(stretches)
    grows = (low.min(axis=0) > 0) & (levels.max(axis=0) / _LEAST_GROWTH > levels.min(axis=0))
    if grows.any():
        together = np.sign(_steadiness(levels)) * _steadiness(_swings(stretches))
        grows &= moves_on(levels) & (together >= _WITH_THE_LEVEL)
    return np.where(grows, low.min(axis=0) / 4, 0.0)


def moves_on(values: HostArray) -> HostArray:
    """Return whether values (stretches, ...) keep rising or falling."""
    return (np.abs(_steadiness(values.reshape(len(values), -1))) >= _STEADY).reshape(
        values.shape[1:]
    )


def _without_shifts(levels: HostArray, most: int) -> HostArray:
    """Return levels (stretches, channels) without their `most` largest moves, if sudden."""
    moves = np.diff(levels / 2, axis=0)  # halved, so that no difference overflows
    sizes = np.sort(np.abs(moves), axis=0)
    is_shift = (np.abs(moves) > sizes[-1 - most]) & (np.abs(moves) / _SUDDEN > medians(sizes))
    kept: HostArray = np.where(is_shift, 0, 2 * moves)
    return np.cumulative_sum(kept, axis=0, include_initial=True)


def _ordered_stretches(sample: HostArray, count: int) -> HostArray:
    """Return (stretches, steps, channels) with each stretch's values in rising order."""
    firsts = np.arange(count) * len(sample) // count
    return np.sort(sample[firsts[:, None] + np.arange(len(sample) // count)], axis=1)


def _middle(stretches: HostArray) -> HostArray:
    return stretches[:, stretches.shape[1] // 2]


def _swings(stretches: HostArray) -> HostArray:
    """Return each stretch's interquartile range."""
    quarter = stretches.shape[1] // 4
    return stretches[:, -1 - quarter] - stretches[:, quarter]


def _steadiness(values: HostArray) -> HostArray:
    """Return Kendall's tau with time: 1 if the values only rise, and -1 if they only fall."""
    later = np.tri(len(values), k=-1)[..., None]
    rises, falls = values[:, None] > values, values[:, None] < values
    return ((rises * later).sum(axis=(0, 1)) - (falls * later).sum(axis=(0, 1))) / later.sum()  # type: ignore[no-any-return]
