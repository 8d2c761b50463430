"""The score from which a span is a clear case, and not just the least usual."""

import math

import numpy as np

from xpod._typing import Array
from xpod.algorithms.series.clock import Clock
from xpod.algorithms.series.units import medians, sample_of, usual_high
from xpod.algorithms.series.windows import extended
from xpod.backends import backend_for

CLEAR = 10.0  # on the default detector's scale
_STRETCHES, _FEWEST_DAYS = 16, 5
_REACH = 4.0
_LEAST_SUM, _MOST_SUM, _TIMES_THE_PEAK = 9.5, 24.0, 2.2
_NORMAL_TAIL, _HEAVIEST = 1.57, 1.4  # a normal size's 99th percentile over its 90th


def clear_threshold(scores: Array) -> float:
    """Return a score that a series like the training series hardly ever reaches."""
    median, high = np.quantile(sample_of(scores), [0.5, 0.9]).tolist()
    peak = max(_usual_peak(scores), high)
    return math.nextafter(peak + _REACH * (peak - median), math.inf)


def clear_sum(sums: Array, z: Array, clock: Clock | None) -> float:
    """Return the same for the default's sum of views on the training steps `z`.

    The views have units of their own, so that a fixed sum suits most series. It is higher where
    bursts recur, and where the changes from step to step have heavy tails. It has a ceiling,
    so that placeholders all over a series do not hide the other cases.
    """
    changes = np.abs(sample_of(z - extended(z, 1, 0)[:-1, :]))
    tail = medians(usual_high(changes, 0.99) / np.maximum(usual_high(changes, 0.9), 1e-9))
    # A stretch holds a whole day if it can, so that a nightly job counts as recurring.
    n_days = clock.n_days() if clock else 0
    n_stretches = n_days if _FEWEST_DAYS <= n_days < _STRETCHES else _STRETCHES
    return max(
        _LEAST_SUM * min(max(float(tail) / _NORMAL_TAIL, 1), _HEAVIEST),
        min(_TIMES_THE_PEAK * _usual_peak(sums, n_stretches), _MOST_SUM),
    )


def _usual_peak(scores: Array, n_stretches: int = _STRETCHES) -> float:
    """Return the peak that two in three stretches reach. A few anomalies leave it alone."""
    backend = backend_for(scores)
    whole = extended(scores, 0, -scores.shape[0] % n_stretches)
    peaks = backend.xp.max(backend.xp.reshape(whole, (n_stretches, -1)), axis=1)
    return float(np.sort(backend.to_host(peaks))[n_stretches // 3])
