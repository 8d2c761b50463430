"""The score from which a span is a clear case, and not just the least usual."""

import math

import numpy as np

from xpod._typing import Array
from xpod.algorithms.series.units import medians, sample_of, usual_high
from xpod.algorithms.series.windows import extended
from xpod.backends import backend_for

CLEAR = 10.0  # on the default detector's scale
_STRETCHES = 16
_REACH = 4.0
_LEAST_SUM, _TIMES_THE_PEAK = 9.5, 2.2
_NORMAL_TAIL, _HEAVIEST = 1.57, 1.4  # a normal size's 99th percentile over its 90th


def clear_threshold(scores: Array) -> float:
    """Return a score that a series like the training series hardly ever reaches."""
    median, high = np.quantile(sample_of(scores), [0.5, 0.9]).tolist()
    peak = max(_usual_peak(scores), high)
    return math.nextafter(peak + _REACH * (peak - median), math.inf)


def clear_sum(sums: Array, z: Array) -> float:
    """Return the same for the default's sum of views on the training steps `z`.

    The views have units of their own, so that a fixed sum suits most series. It is higher where
    bursts recur, and where the changes from step to step have heavy tails.
    """
    changes = np.abs(sample_of(z - extended(z, 1, 0)[:-1, :]))
    tail = medians(usual_high(changes, 0.99) / np.maximum(usual_high(changes, 0.9), 1e-9))
    return max(
        _LEAST_SUM * min(max(float(tail) / _NORMAL_TAIL, 1), _HEAVIEST),
        _TIMES_THE_PEAK * _usual_peak(sums),
    )


def _usual_peak(scores: Array) -> float:
    """Return the peak that two in three stretches reach. A few anomalies leave it alone."""
    backend = backend_for(scores)
    whole = extended(scores, 0, -scores.shape[0] % _STRETCHES)
    peaks = backend.xp.max(backend.xp.reshape(whole, (_STRETCHES, -1)), axis=1)
    return float(np.sort(backend.to_host(peaks))[_STRETCHES // 3])
