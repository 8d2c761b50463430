"""The training scores, and where a new score stands among them."""

import math
from functools import cached_property
from typing import Any

from xpod._typing import Array
from xpod.backends import backend_for, to_host
from xpod.engine.placement import DeviceCopies
from xpod.engine.statistics import extremes, order_statistics, total


class TrainingScores:
    """Scores on whichever device holds them. Only scalars are read from it."""

    def __init__(self, scores: Array) -> None:
        self.scores, self.count = scores, int(scores.shape[0])
        scores = self._values
        self.low, self.high = extremes(scores)
        self.mean, self.deviation = self.low, 0.0
        if self.high > self.low:
            peak = max(self.high, -self.low)  # dividing by it keeps sums and squares in range
            centre = total(lambda part: part / peak, scores) / self.count
            variance = total(lambda part: (part / peak - centre) ** 2, scores) / self.count
            self.mean, self.deviation = centre * peak, math.sqrt(variance) * peak

    @property
    def _values(self) -> Array:
        """The scores, as NumPy where that is free: it sorts faster, and compiles nothing."""
        view = backend_for(self.scores).host_view(self.scores)
        return self.scores if view is None else view

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (to_host(self.scores),)

    def quantile(self, share: float) -> float:
        """Interpolate linearly, as `numpy.percentile` does, and round to the scores' type."""
        position = (self.count - 1) * (100 * share / 100)
        rank = math.floor(position)
        ranks = rank, min(rank + 1, self.count - 1)
        pair = order_statistics(self._values, ranks)
        (below, above), weight = pair.tolist(), position - rank
        gap = above - below
        between = below + gap * weight if weight < 0.5 else above - gap * (1 - weight)
        return float(pair.dtype.type(between))

    @cached_property
    def _sorted(self) -> DeviceCopies[Array]:
        return DeviceCopies(backend_for(values := self._values).sort(values))

    def count_below(self, scores: Array, *, or_equal: bool) -> Array:
        """Return how many training scores lie below each of `scores`."""
        backend = backend_for(scores)
        table = self._sorted.on(backend, backend.float_of(scores))
        return backend.searchsorted(table, scores, "right" if or_equal else "left")

    def p_values(self, scores: Array) -> Array:
        """Return ``(1 + training scores at least as high) / (1 + training scores)``."""
        return p_values_by_rank(scores, self.count_below(scores, or_equal=False), self.count)

    def linear(self, scores: Array) -> Array:
        """Return the scores scaled by the training range, and clipped to it."""
        xp = backend_for(scores).xp
        return xp.minimum(xp.maximum((scores - self.low) / (self.high - self.low or 1.0), 0.0), 1.0)

    def unify(self, scores: Array) -> Array:
        """Return the Gaussian scaling of Kriegel, Kröger, Schubert and Zimek (2011)."""
        backend = backend_for(scores)
        excess = backend.xp.maximum(scores - self.mean, 0.0)
        if self.deviation == 0:
            return backend.xp.sign(excess)
        return backend.erf(excess / (self.deviation * math.sqrt(2)))


def p_values_by_rank(scores: Array, below: Array, count: Array) -> Array:
    """Return the p-values of scores that have so many of `count` training scores `below` them."""
    xp = backend_for(scores).xp
    as_high = xp.astype(count + 1 - below, scores.dtype)
    return xp.where(xp.isnan(scores), scores, as_high / (count + 1))
