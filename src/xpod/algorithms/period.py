"""The period of a series, from its autocorrelation, and the window that follows from it."""

import math
from typing import Any

import numpy as np
from scipy import fft

from xpod._typing import HostArray
from xpod.algorithms.model import check_count
from xpod.algorithms.units import fit_units

_MOST_STEPS = 2**17  # that are looked at
_FEWEST_CYCLES = 3
_CLIP = 3.0  # deviations; two large spikes would make a period of their distance
_LEAST_PROMINENCE = 0.15
_NEARLY_AS_PROMINENT = 0.7  # as the best peak, which may be a multiple of the period
_WINDOWS = range(16, 513)
_PLAIN_WINDOW = 100
_FEWEST_WINDOWS = 8  # side by side in a series


def find_period(values: HostArray) -> int | None:
    """Return the first lag at which the channels' mean autocorrelation clearly peaks."""
    values = values[-_MOST_STEPS:]
    n_steps = len(values)
    if n_steps < 4 * _FEWEST_CYCLES:
        return None
    correlation = _autocorrelation(values)[: n_steps // _FEWEST_CYCLES + 2]
    # How far each lag has risen from the lowest before it: a trend alone never rises.
    rise = correlation - np.minimum.accumulate(correlation)
    best = rise.max()
    if best < max(_LEAST_PROMINENCE, 8 / math.sqrt(n_steps)):  # noise reaches about 6 / root n
        return None
    first = int(np.argmax(rise >= _NEARLY_AS_PROMINENT * best))
    period = first + int(np.argmax(correlation[first : first + first // 3 + 1]))
    return period if period < len(correlation) - 1 else None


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


def choose_window(window: Any, values: HostArray) -> int:
    """Return the `window` parameter as a number of steps.

    "auto" is the period, or enough whole periods to make 16 steps. It is 100 without a period
    of at most 512 steps, and never above an eighth of the series.
    """
    if not (isinstance(window, str) and window == "auto"):
        return check_count('window, unless it is "auto",', window)
    period = find_period(values)
    chosen = _PLAIN_WINDOW
    if period is not None and period < _WINDOWS.stop:
        chosen = period * math.ceil(_WINDOWS.start / period)
    return max(1, min(chosen, len(values) // _FEWEST_WINDOWS))
