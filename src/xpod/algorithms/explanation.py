"""Which column did it: how far a score moves when a column is given its expected value.

A value is expected from the row's other values, by linear regression on a sample. So a
value that is ordinary by itself, and odd beside a correlated one, is found too.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.sampling import draw_samples, generator
from xpod.backends import backend_for
from xpod.engine.model import Model, unscaled
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import positions, take_own
from xpod.kernels.scaling import Scaling, rescale, rescale_rows
from xpod.savable import check_floats, saved_as

MOST_COLUMNS = 32  # in each row, only those farthest from their expected values are tried
_SAMPLE_ROWS = 2048
_SAMPLE_VALUES = 2**19
_MOST_RANK = 64
_ROWS_PER_RANK = 8
_RIDGE = 1e-3
_NOTABLE = 3.0  # deviations from the expected value


@saved_as("record.expectations")
class Expectations(NamedTuple):
    """A Gaussian over standardised columns, of precision ``rest + basis' diag(gains) basis``."""

    mean: Array  # (columns,) in the model's units, like the next three
    spread: Array
    low: Array
    high: Array
    basis: Array  # (rank, columns)
    gains: Array  # (rank,)
    rest: Array  # ()

    def expected(self, z: Array) -> tuple[Array, Array]:
        """Return each value as the others predict it, and its distance from that in deviations."""
        backend = backend_for(z)
        xp = backend.xp
        # A wild value must not drag along what is expected of the others.
        standard = (xp.clip(z, self.low, self.high) - self.mean) / self.spread
        pulls = backend.matmul(backend.matmul(standard, self.basis.T) * self.gains, self.basis)
        precision = self.rest + xp.sum(self.basis**2 * self.gains[:, None], axis=0)
        standard = standard - (pulls + self.rest * standard) / precision
        expected = xp.clip(standard * self.spread + self.mean, self.low, self.high)
        return expected, xp.minimum(xp.abs(z - expected) / self.spread * xp.sqrt(precision), 1e15)

    def check_for(self, n_features: int) -> None:
        for name in ("mean", "spread", "low", "high"):
            check_floats(name, getattr(self, name), n_features)
        rank, _ = check_floats("basis", self.basis, None, n_features)
        check_floats("gains", self.gains, rank)
        check_floats("rest", self.rest)


class Contributions(NamedTuple):
    """Gives each column's part in the score of `model`."""

    scaling: Scaling
    model: Model  # for rows that are already scaled
    expectations: Expectations

    @classmethod
    def of(cls, model: Model, expectations: Expectations) -> "Contributions":
        return cls(model.scaling, unscaled(model), expectations)

    @property
    def cost(self) -> Cost:
        cost, n_features = self.model.cost, self.scaling.n_features
        passes = 1 + min(n_features, MOST_COLUMNS)
        work = (cost.work + 32 * n_features) * passes
        return cost._replace(work=work, held=cost.held + 4 * n_features)

    def score(self, X: Array) -> Array:
        backend = backend_for(X)
        xp = backend.xp
        z, zeros = rescale_rows(X, self.scaling)
        expected, surprise = self.expectations.expected(z)
        tried = backend.smallest(-surprise, min(z.shape[1], MOST_COLUMNS))
        columns, whole = positions(z.shape[1], tried), self.model.score(z)

        def try_column(changes: Array, column: Array) -> Array:
            is_tried = columns == column.T
            change = xp.abs(whole - self.model.score(xp.where(is_tried, expected, z)))
            return xp.where(is_tried, change[:, None], changes)

        changes = backend.fold(try_column, xp.zeros_like(z), [tried.T], 1)
        # Moving any value moves the score. Count that in full only where it was far off.
        farthest = xp.maximum(take_own(surprise, tried[:, :1]), _NOTABLE)
        return changes * (surprise / farthest) ** 2 + zeros[:, None]


class Overview:
    """A sample from which `Expectations` are learnt on first use. A pickle holds none of it."""

    def __init__(self, sample: HostArray | Expectations, scaling: Scaling | None = None) -> None:
        self._sample, self._scaling = sample, scaling

    @cached_property
    def expectations(self) -> Expectations:
        if isinstance(self._sample, Expectations):
            return self._sample
        assert self._scaling is not None
        with np.errstate(all="ignore"):
            return fit_expectations(rescale(self._sample, self._scaling))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.expectations,)


def overview_positions(n_rows: int, n_features: int) -> HostArray:
    """Return the rows that expectations are learnt from."""
    size = min(n_rows, _SAMPLE_ROWS, max(64, _SAMPLE_VALUES // n_features))
    return np.arange(size) if size == n_rows else draw_samples(generator(0), n_rows, size, 1)[0]


def fit_expectations(z: HostArray) -> Expectations:
    """Learn from a sample in the model's units. No row of it is kept."""
    size, n_features = z.shape
    ordered, tail = np.sort(z.T), (size + 40) // 50
    first, last = ordered[:, tail], ordered[:, -1 - tail]
    low = np.maximum(ordered[:, 0], 2 * first - last)
    high = np.minimum(ordered[:, -1], 2 * last - first)
    z = np.clip(z, low, high)
    peak = np.maximum(np.maximum(-low, high), 1e-12)
    mean, spread = z.mean(axis=0), np.maximum((z / peak).std(axis=0), 1e-6) * peak
    standard = (z - mean) / (spread * np.sqrt(size))

    rank = max(1, min(n_features, _MOST_RANK, size // _ROWS_PER_RANK))
    span = np.eye(n_features) if n_features <= _MOST_RANK else _leading_span(standard, rank)
    reduced = standard if n_features <= _MOST_RANK else standard @ span
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    variances, basis = np.maximum(variances[-rank:], 0), turns[:, -rank:].T @ span.T
    rest = 0.0
    if rank < n_features:
        left_over = max(np.sum(standard**2) - variances.sum(), 0) / (n_features - rank)
        rest, variances = 1 / (left_over + _RIDGE), np.maximum(variances, left_over)
    gains = 1 / (variances + _RIDGE) - rest
    return Expectations(mean, spread, low, high, basis, gains, np.asarray(rest))


def _leading_span(standard: HostArray, rank: int) -> HostArray:
    from sklearn.utils.extmath import randomized_range_finder

    return randomized_range_finder(  # type: ignore[no-any-return]
        standard.T, size=rank, n_iter=1, power_iteration_normalizer="none", random_state=0
    )
