"""What a window of a series is compared by. Arrays are (steps, ..., series, channels)."""

import operator
from collections.abc import Callable, Collection
from typing import NamedTuple

from xpod._typing import Array
from xpod.algorithms.series.windows import moving_rms, moving_sums, slide
from xpod.backends import backend_for

POINTS = 8  # of an outline. Its window is that many strides long.
# For each view that seeks matches, the number of features of one channel.
WIDTHS = {"statistics": 8, "outline": POINTS, "shape": POINTS, "summary": 4}
AT_EVERY_SCALE = "statistics", "outline", "shape"
# The features that move with the level.
LEVELS = {"statistics": [0], "summary": [0, 2, 3], "level": [0]}
EXTREMES = [1, 2]  # the statistics that reach from the mean up to the highest, and down
PADDING = 1e30  # the doubt of a step before a series begins
_FLAT = 1e-3


class Signals(NamedTuple):
    """What windows are read from."""

    z: Array
    slopes: Array  # the size of the change from the step before
    bends: Array  # the size of the change in that change
    errors: Array  # squared, of a forecast
    doubt: Array  # (steps, ..., series, 1)


class _Moments(NamedTuple):
    mean: Array
    variance: Array
    high: Array
    low: Array


def stride_of(window: int) -> int:
    """Return the highest power of two that divides the window into 8 parts or more."""
    return min(window & -window, 1 << max(window // POINTS, 1).bit_length() - 1)


def describe(
    signals: Signals, window: int, stride: int, views: Collection[str]
) -> dict[str, Array]:
    """Return features (windows, ..., series, channels, features) of each `stride`-th window.

    The keys are the `views`, "doubt", and with an outline "level" and "deviation". The number of
    steps and `window` must be multiples of `stride`.
    """
    xp, count = backend_for(signals.z).xp, window // stride

    def sums(values: Array) -> Array:
        return moving_sums(over_strides(operator.add, values, stride), count)

    def peaks(values: Array) -> Array:
        """The highest of a whole window would spread one chance extreme over all of it."""
        return moving_rms(over_strides(xp.maximum, values, stride) ** 2, count)

    strides = _stride_moments(signals.z, stride)
    mean, variance, high, low = slide(_joined, strides, count)
    deviation = xp.sqrt(variance)
    columns = {"doubt": [sums(signals.doubt)]}
    if "summary" in views:
        columns["summary"] = [mean, deviation, high, low]
    if "forecast" in views:
        columns["forecast"] = [xp.sqrt(sums(signals.errors) / window)]
    if "statistics" in views:
        changes = signals.slopes, signals.bends
        sizes = [*(sums(part) / window for part in changes), *map(peaks, changes)]
        columns["statistics"] = [mean, high - mean, mean - low, *map(xp.sqrt, [deviation, *sizes])]
    if "outline" in views:
        points = [strides.mean[at : at + mean.shape[0], ...] - mean for at in range(POINTS)]
        columns["outline"], columns["deviation"] = points, [deviation]
        columns["level"] = [mean, sum(points[POINTS // 2 :]) / (POINTS // 2)]
    features = {name: xp.stack(parts, axis=-1) for name, parts in columns.items()}
    if "shape" in views:
        features["shape"] = features["outline"] / (features["deviation"] + _FLAT)
    if "summary" in views:  # it takes the channels together
        features["summary"] = xp.reshape(features["summary"], (*mean.shape[:-1], 1, -1))
    return features


def over_strides(combine: Callable[[Array, Array], Array], values: Array, stride: int) -> Array:
    """Combine the values of each stride, which is a power of two."""
    for _ in range(stride.bit_length() - 1):
        values = combine(values[::2, ...], values[1::2, ...])
    return values


def _stride_moments(z: Array, stride: int) -> _Moments:
    moments = _Moments(z, backend_for(z).xp.zeros_like(z), z, z)
    for _ in range(stride.bit_length() - 1):
        even, odd = (_Moments(*(part[first::2, ...] for part in moments)) for first in (0, 1))
        moments = _joined(even, odd, 0.5)
    return moments


def _joined(earlier: _Moments, later: _Moments, share: float) -> _Moments:
    """Join two stretches as Chan, Golub and LeVeque do, which loses no digits far from 0."""
    xp, shift = backend_for(earlier.mean).xp, later.mean - earlier.mean
    variance = (earlier.variance + shift * shift * share) * (1 - share) + later.variance * share
    high, low = xp.maximum(earlier.high, later.high), xp.minimum(earlier.low, later.low)
    return _Moments(earlier.mean + shift * share, variance, high, low)
