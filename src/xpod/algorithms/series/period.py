"""The period of a series, from its autocorrelation, and the window that follows from it."""

import math
from typing import Any

import numpy as np
from scipy import fft

from xpod._typing import Array, HostArray
from xpod.algorithms.series.units import fit_units
from xpod.backends import to_host
from xpod.engine.checks import check_count

_MOST_STEPS = 2**17  # that are looked at
_FEWEST_CYCLES = 3
_CLIP = 3.0  # deviations; two large spikes would make a period of their distance
_LEAST_RISE = 0.15
_ERRORS = 3.0  # standard errors that a rise must pass
_NEARLY_BEST = 0.7  # the best rise may be a multiple of the period
_SHORTEST_WINDOW = 16
_LONGEST_PERIOD = 512
_PLAIN_WINDOW = 100
_FEWEST_WINDOWS = 8  # side by side in a series


def find_period(values: Array, longest: int = _MOST_STEPS) -> int | None:
    """Return the first lag at which the channels' mean autocorrelation clearly recurs."""
    values = to_host(values[max(0, values.shape[0] - _MOST_STEPS) :, :])
    n_steps = len(values)
    if n_steps < 4 * _FEWEST_CYCLES:
        return None
    correlation = _autocorrelation(values)
    lags = np.arange(2, min(longest, n_steps // _FEWEST_CYCLES) + 1)
    # A cycle comes back, twice, after falling half a period earlier. A trend only falls.
    rise = np.minimum(
        correlation[lags] - correlation[lags // 2],
        correlation[2 * lags] - correlation[3 * lags // 2],
    )
    # Bartlett's standard error: the slower a series wanders, the more it recurs by chance.
    error = np.sqrt((2 * np.cumsum(correlation**2)[lags // 2] + 1) / n_steps)
    is_clear = (correlation[lags] > 0) & (rise > np.maximum(_LEAST_RISE, _ERRORS * error))
    if not is_clear.any():
        return None
    first = int(lags[np.argmax(is_clear & (rise >= _NEARLY_BEST * rise[is_clear].max()))])
    near = np.arange(first, first + first // 3 + 1)
    return int(near[np.argmax(correlation[near] / (n_steps - near))])


def _autocorrelation(values: HostArray) -> HostArray:
    z = fit_units(values).of(values).astype(np.float64)
    ramp = np.linspace(-1, 1, len(z))
    z = np.clip(z, -_CLIP, _CLIP)
    z -= z.mean(axis=0) + np.outer(ramp, ramp @ z / (ramp @ ramp))
    size = fft.next_fast_len(2 * len(z), real=True)
    total, varying = np.zeros(size // 2 + 1), 0
    for channel in z.T:
        if (energy := channel @ channel) > 1e-12 * len(z):
            total += np.abs(fft.rfft(channel, size)) ** 2 / energy
            varying += 1
    return fft.irfft(total / max(varying, 1), size)  # type: ignore[no-any-return]


def given_window(window: Any) -> int | None:
    """Return the `window` parameter as an int, or None if it is "auto"."""
    if isinstance(window, str) and window == "auto":
        return None
    return check_count('window, unless it is "auto",', window)


def choose_window(window: Any, values: Array) -> int:
    """Return the `window` parameter as a number of steps.

    "auto" is the period, or enough whole periods to make 16 steps. It is 100 without a period
    of at most 512 steps, and never above an eighth of the series.
    """
    if given := given_window(window):
        return given
    period = find_period(values, _LONGEST_PERIOD)
    chosen = _PLAIN_WINDOW if period is None else period * math.ceil(_SHORTEST_WINDOW / period)
    return max(1, min(chosen, values.shape[0] // _FEWEST_WINDOWS))
