"""Missing values, and stretches in which a channel stands still."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.units import medians, sample_of
from xpod.algorithms.series.windows import beside, extended, moving_sums, padded
from xpod.backends import backend_for
from xpod.kernels.indexing import positions, take
from xpod.savable import check_floats, require, saved_as

_JITTER = 0.1  # of the median change
_AROUND = 16  # steps
_SHRINK = 64  # so that no sum of changes overflows
_PARTS = 8  # of a series
_EXCEPTIONS = 3  # so many parts may hold a long run without making it usual
# A run is too long beyond 4 * usual ** (4 / 3) + 4 steps. Where runs are long, they vary more.
_FACTOR, _GROWTH, _MARGIN = 4, 4 / 3, 4


def filled(values: Array) -> Array:
    """Return `values` (steps, channels) with gaps interpolated. An empty channel becomes 0."""
    xp = backend_for(values).xp
    if not xp.any(xp.isnan(values)):
        return values
    return xp.stack([_filled(values[:, channel]) for channel in range(values.shape[1])], axis=1)


def _filled(channel: Array) -> Array:
    xp = backend_for(channel).xp
    is_known = ~xp.isnan(channel)
    (known,) = xp.nonzero(is_known)
    if known.shape[0] in (0, channel.shape[0]):
        return xp.where(is_known, channel, 0.0)
    seen = xp.cumulative_sum(xp.astype(is_known, known.dtype))
    before, after = (take(known, xp.clip(at, 0, known.shape[0] - 1)) for at in (seen - 1, seen))
    passed = xp.astype(positions(channel.shape[0], known) - before, channel.dtype)
    share = passed / xp.astype(xp.maximum(after - before, 1), channel.dtype)
    low, high = take(channel, before) / 2, take(channel, after) / 2  # so that slopes are finite
    return xp.where(is_known, channel, 2 * (low + (high - low) * share))


class Runs(NamedTuple):
    """For each step and channel, the run of equal or of missing values that it lies in."""

    length: Array  # (steps, channels)
    elapsed: Array  # the steps of the run before this one
    is_missing: Array


def find_runs(values: Array, jitter: HostArray) -> Runs:
    """Return the runs of `values` (steps, channels). A change within the `jitter` is none."""
    xp, (n_steps, n_channels) = backend_for(values).xp, values.shape
    is_missing, wide = xp.isnan(values), extended(values / _SHRINK, _AROUND, _AROUND)
    changes = xp.abs(wide[1:, :] - wide[:-1, :])
    # Jitter goes both ways, before the step or after it. Small changes that add up are a slope.
    wavers = ~(2 * xp.abs(wide[_AROUND:, :] - wide[:-_AROUND, :]) > moving_sums(changes, _AROUND))
    wavers, changes = wavers[1:n_steps, :] | wavers[_AROUND:-1, :], changes[_AROUND:-_AROUND, :]
    repeats = (changes == 0) | (wavers & (changes <= beside(jitter / _SHRINK, values)))
    repeats = repeats | (is_missing[1:, :] & is_missing[:-1, :])
    if not xp.any(repeats):
        return Runs(xp.ones_like(values), xp.zeros_like(values), is_missing)
    is_first = xp.reshape(padded(~repeats, 1, 0, True).T, (-1,))
    (firsts,) = xp.nonzero(is_first)
    number = xp.cumulative_sum(xp.astype(is_first, firsts.dtype)) - 1
    first = take(firsts, number)
    stop = take(padded(firsts, 0, 1, n_steps * n_channels), number + 1)
    length, elapsed = (
        xp.astype(xp.reshape(counts, (n_channels, n_steps)).T, values.dtype)
        for counts in (stop - first, positions(n_steps * n_channels, first) - first)
    )
    return Runs(length, elapsed, is_missing)


@saved_as("record.series_run_limits")
class RunLimits(NamedTuple):
    """How long each channel may keep one value, and have none, before that is odd."""

    jitter: HostArray  # (channels,) a dead sensor may still change by this much
    frozen: HostArray  # (channels,) steps
    missing: HostArray  # (channels,) steps

    def ratios(self, runs: Runs) -> Array:
        """Return each run's length over its limit. It falls a little, so that no steps tie."""
        _, frozen, missing = beside(self, runs.length)
        limits = backend_for(frozen).xp.where(runs.is_missing, missing, frozen)
        return (runs.length - runs.elapsed / 100) / limits

    def check_for(self, n_channels: int) -> None:
        check_floats("jitter", self.jitter, n_channels)
        for limits in self.frozen, self.missing:
            check_floats("a run's limit", limits, n_channels)
            require((limits >= 1).all(), "a run's limit is too low")


def fit_run_limits(values: Array) -> tuple[RunLimits, Runs]:
    """Take as usual the longest run that begins in each of several parts of the series."""
    changes = np.abs(sample_of(values[1:, :] / 2 - values[:-1, :] / 2))
    jitter = 2 * _JITTER * medians(np.nan_to_num(changes)) if len(changes) else changes.sum(axis=0)
    runs = find_runs(values, jitter)
    backend, (n_steps, n_channels) = backend_for(runs.length), runs.length.shape
    xp = backend.xp
    begun = xp.where(runs.elapsed == 0, runs.length, 0.0)
    both = xp.stack([xp.where(runs.is_missing, 0.0, begun), xp.where(runs.is_missing, begun, 0.0)])
    both = padded(xp.moveaxis(both, 0, 1), 0, -n_steps % _PARTS)
    parts = xp.reshape(both, (_PARTS, -1, 2, n_channels))
    longest = np.sort(backend.to_host(xp.max(parts, axis=1)), axis=0)
    limits = _FACTOR * np.maximum(longest[-1 - _EXCEPTIONS], 1) ** _GROWTH + _MARGIN
    # A channel that hardly ever moves, or that is never there, stands still by nature.
    is_idle = backend.to_host(xp.mean(xp.astype(runs.elapsed > 0, begun.dtype), axis=0)) > 0.9
    is_idle &= longest[-1].max(axis=0) > limits[0]
    limits[0, is_idle] = limits[1, longest[-1, 1] == n_steps] = np.finfo(np.float32).max
    return RunLimits(jitter, *limits.astype(np.float64)), runs
