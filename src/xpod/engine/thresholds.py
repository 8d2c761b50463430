"""From scores to labels, with the confidence and rejection of Perini et al. (2020, 2023)."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray
from xpod.backends import backend_for
from xpod.engine.training import TrainingScores

REJECTED = -2
_TOLERATED_SHORTFALL = 0.1
_labels_matter = ContextVar("xpod_labels_matter", default=True)


@contextmanager
def scores_only() -> Iterator[None]:
    """Fit without the warning about ties, where a detector's own labels go unused."""
    token = _labels_matter.set(False)
    try:
        yield
    finally:
        _labels_matter.reset(token)


def check_share(contamination: Any) -> float:
    """Return a contamination as a float."""
    if not isinstance(contamination, Real) or not 0 < float(contamination) <= 0.5:
        raise ValueError(f"contamination must be in (0, 0.5], got {contamination!r}.")
    # Through text, so that np.float32(0.1) means 0.1.
    return float(str(contamination) if hasattr(contamination, "dtype") else contamination)


def check_contamination(contamination: Any) -> None:
    """Refuse what is neither a share nor a PyThresh object."""
    if not (hasattr(contamination, "fit") and hasattr(contamination, "predict")):
        check_share(contamination)


def falls_short(flagged: int, expected: float) -> bool:
    """Return whether ties have cost enough of the expected flags to be worth saying."""
    return flagged < math.floor((1 - _TOLERATED_SHORTFALL) * expected)


def labels_above(scores: Array, threshold: Array) -> Array:
    """Return 1 for an outlier and 0 for an inlier. A NaN score never passes as normal."""
    is_inlier = scores <= threshold
    backend = backend_for(is_inlier)
    return backend.xp.astype(~is_inlier, backend.label_dtype)


class Threshold:
    """The rule ``score > value``, under which about `share` of the training rows are flagged."""

    is_blockwise = True

    def __init__(self, training: TrainingScores, value: float, share: float) -> None:
        self.training, self.value, self.share = training, value, share

    def labels(self, scores: Array) -> Array:
        return labels_above(scores, self.value)

    @cached_property
    def _outlier_chances(self) -> tuple[int, HostArray]:
        """Return the chance of a flag under a redrawn training set, by rank from a first one.

        Outside these ranks it is within ``exp(-50)`` of 0 or 1, by Hoeffding's inequality.
        """
        from scipy.special import bdtrc

        n = self.training.count
        inliers, reach = n - int(n * self.share), int(5 * math.sqrt(n)) + 4
        ranks = np.arange(max(0, inliers - reach), min(n, inliers + reach) + 1)
        return int(ranks[0]), bdtrc(inliers, n, (1 + ranks) / (n + 2))

    def _by_rank(self, table: HostArray, scores: Array) -> Array:
        backend = backend_for(scores)
        entry = self.training.count_below(scores, or_equal=True) - self._outlier_chances[0]
        entry = backend.xp.minimum(backend.xp.maximum(entry, 0), len(table) - 1)
        return backend.take(backend.from_host(table), entry)

    def confidence(self, scores: Array, labels: Array) -> Array:
        """Return the chance that each label would stand under a redrawn training set."""
        xp = backend_for(scores).xp
        chance = self._by_rank(self._outlier_chances[1], scores)
        return xp.where(xp.isnan(scores), xp.nan, xp.where(labels == 1, chance, 1 - chance))

    def labels_or_rejected(self, scores: Array, cutoff: float) -> Array:
        """Return the labels, with `REJECTED` where ``|2 * chance - 1| <= cutoff``."""
        # Compared on the host, since the cutoff rounds to 1 in float32.
        is_unsure = self._by_rank(np.abs(2 * self._outlier_chances[1] - 1) <= cutoff, scores)
        return backend_for(scores).xp.where(is_unsure, REJECTED, self.labels(scores))

    def rejection_stats(
        self, T: float, delta: float, c_fp: float, c_fn: float, c_r: float
    ) -> tuple[float, float, float]:
        """Return the expected rejection rate, a bound on that rate, and a bound on the cost."""
        from scipy.optimize import brentq
        from scipy.stats import binom

        n, c = self.training.count, self.share
        if n * c < 1:
            raise ValueError(
                "Rejection statistics need at least one expected outlier, but contamination "
                f"{c:g} of {n} training rows is {n * c:g}."
            )
        first, last = (
            brentq(lambda q, level=level: binom.cdf(int(n * c) - 1, n, q) - level, 0, 1)
            for level in (1 - math.exp(-T), math.exp(-T))
        )
        right = (n + 1 - c * (n + 2)) / n + (n + 2) * math.sqrt(T / (2 * n**3))
        radicand = 2 * n * (4 * c - 3 * c**2 - 3 - 2 * n * (1 - c) ** 2) + T * (n + 2) ** 2 - 8
        left = 0.0
        if radicand >= 0:
            left = (2 + n * (1 - c) * (n + 1)) / n**2 - math.sqrt(radicand / (2 * n**3))
        rate_bound = min(1, right) - max(0, left) + 2 * math.sqrt(math.log(2 / delta) / (2 * n))
        cost_bound = min(c, first) * c_fp + min(1 - last, c) * c_fn
        return last - first, rate_bound, cost_bound + (last - first) * (c if c_r < 0 else c_r)


class _PyThreshold(Threshold):
    """A fitted PyThresh object decides. It works on the host, on all scores at once."""

    is_blockwise = False

    def __init__(self, training: TrainingScores, thresholder: Any) -> None:
        share = float(np.mean(thresholder.labels_))
        super().__init__(training, thresholder.thresh_ or share, share)
        self._thresholder = copy.deepcopy(thresholder)  # another detector may fit it again

    def labels(self, scores: Array) -> Array:
        backend = backend_for(scores)
        host = backend.to_host(scores)
        labels = self._thresholder.predict(host) if len(host) else host
        return backend.from_host(np.asarray(labels, np.int64))


def fit_threshold(training: TrainingScores, contamination: Any) -> tuple[Threshold, Array]:
    """Return the rule for a share or a PyThresh object, and the training labels."""
    backend = backend_for(training.scores)
    if not isinstance(contamination, Real):
        contamination.fit(backend.to_host(training.scores))
        labels = backend.from_host(np.asarray(contamination.labels_, np.int64))
        return _PyThreshold(training, contamination), labels

    share = check_share(contamination)
    threshold = Threshold(training, training.quantile(1 - share), share)
    labels = threshold.labels(training.scores)
    flagged, expected = int(backend.xp.sum(labels)), int(training.count * share)
    if _labels_matter.get() and falls_short(flagged, expected):
        warnings.warn(
            f"{flagged} rows were flagged instead of {expected}: training scores tie at the "
            "threshold, and a row must lie strictly above it.",
            stacklevel=3,
        )
    return threshold, labels
