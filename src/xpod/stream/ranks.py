"""From a detector's own units to a scale that stays the same across refreshes."""

from bisect import bisect_left

import numpy as np

from xpod._typing import Array, HostArray

# A score that equals a training score but for float32 rounding must not rank above it.
_ROUNDING = 1e-5


class Ranks:
    """The share of training scores below a score, from 0 to 1.

    It rises between training scores and beyond the highest too, so it keeps the order of
    all scores but those below the lowest.
    """

    def __init__(self, training: HostArray) -> None:
        ordered = np.sort(np.asarray(training, np.float64))
        if not np.isfinite(ordered).all():
            raise ValueError("the detector gave its training rows scores that are not finite")
        self._knots = ordered + np.abs(ordered) * _ROUNDING
        # A score with i knots below it lies in stretch i, which rises by one rank.
        self._starts = np.concat([self._knots[:1], self._knots])
        self._lengths = np.concat([[np.inf], np.diff(self._knots), [np.ptp(ordered) or 1.0]])
        self._lists = self._knots.tolist(), self._starts.tolist(), self._lengths.tolist()

    def of_one(self, score: float) -> float:
        knots, starts, lengths = self._lists
        below = bisect_left(knots, score)
        return _rank(below, score - starts[below], lengths[below], len(knots))  # type: ignore[no-any-return]

    def of_many(self, scores: HostArray) -> HostArray:
        below = np.searchsorted(self._knots, scores)
        return _rank(below, scores - self._starts[below], self._lengths[below], len(self._knots))  # type: ignore[no-any-return]


def _rank(below: Array, excess: Array, length: Array, count: int) -> Array:
    """Take floats or arrays. The last stretch has no end, so its rise levels off."""
    return (below + excess / (length + excess * (below == count))) / (count + 1)
