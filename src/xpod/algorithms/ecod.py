"""ECOD: tail probabilities of the empirical distributions (Li et al., 2022)."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator, sample_size, sampled_positions
from xpod.algorithms.scaling import in_powers_of_two, scaling_of, statistics_positions
from xpod.backends.threads import map_in_threads, run_in_threads
from xpod.data.rows import Rows
from xpod.engine.checks import check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.engine.scorer import Scorer
from xpod.kernels.ensembles import Cost
from xpod.kernels.ranks import SortedColumns, TailRule, sum_surprisals, surprisals
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import check_floats, saved_as

_NO_SKEW = 1e-14
_VALUES_AT_ONCE = 2**16


@saved_as("record.ecod")
class ECODModel(NamedTuple):
    """Each column's training values."""

    scaling: Scaling
    columns: SortedColumns
    is_symmetric: Array  # (columns,) 1.0 where the skewness is 0, so that both tails count
    itself: Array  # () 1.0: a new row joins the values that it is ranked among

    @property
    def cost(self) -> Cost:
        return self.columns.cost

    @property
    def _rule(self) -> TailRule:
        return TailRule(self.is_symmetric, self.itself)

    def terms(self, X: Array) -> Array:
        """Return ``-log(tail probability)`` of each value, as (columns, rows)."""
        return surprisals(X, self.scaling, self.columns, self._rule)

    def score(self, X: Array) -> Array:
        """Return the sum of the terms."""
        return sum_surprisals(X, self.scaling, self.columns, self._rule)

    def check(self) -> None:
        self.columns.check_for(self.scaling.n_features)
        check_floats("is_symmetric", self.is_symmetric, self.scaling.n_features)
        check_floats("itself", self.itself)


class Terms(NamedTuple):
    """Gives each column's term of an ECOD score."""

    scaling: Scaling
    model: ECODModel

    @property
    def cost(self) -> Cost:
        return self.model.cost

    def score(self, X: Array) -> Array:
        return self.model._replace(scaling=self.scaling).terms(X).T


def fit(rows: Rows, executor: Executor, *, seed: Seed, max_samples: int | None) -> Fit[ECODModel]:
    """Sort each column of the rows, or of a sample of them."""
    size, n_features = sample_size(rows, max_samples), rows.shape[1]
    check_model_size(size * n_features, "max_samples")
    rng, for_statistics = generator(seed), statistics_positions(rows, generator(0))
    rows.prefetch(for_statistics)
    sampled = None if size == rows.shape[0] else sampled_positions(rows, rng, size)
    sample = rows.whole() if sampled is None else rows.take(sampled)
    # With powers of two, a value meets its stored copies exactly in float32 too.
    scaling = in_powers_of_two(scaling_of(rows, rows.take(for_statistics), standardize=True))
    values = _sorted_columns(sample, scaling, executor.n_jobs)
    is_symmetric = map_in_threads(
        lambda column: _has_no_skew(values[column]),
        range(n_features),
        _jobs(values, executor.n_jobs),
    )
    model = ECODModel(scaling, SortedColumns(values), np.array(is_symmetric, float), np.ones(()))

    def training_scores() -> Array:
        stored = Scorer(model._replace(itself=np.zeros(())))  # such a row is counted already
        if sampled is None:
            return stored.score(rows, executor)
        scores = stored.score(Rows(sample), executor)
        return with_known_scores(model, rows, executor, sampled, scores)

    return Fit(model, training_scores)


def _sorted_columns(sample: HostArray, scaling: Scaling, n_jobs: int | None) -> HostArray:
    """Return (columns, rows) in the model's units. float32 is sorted as it is, in half the time."""
    size, n_features = sample.shape
    values, step = np.empty((n_features, size)), max(1, _VALUES_AT_ONCE // n_features)
    given = np.empty_like(values, np.float32) if sample.dtype == np.float32 else values

    def fill(start: int) -> None:
        given[:, start : start + step] = sample[start : start + step].T

    def convert(start: int) -> None:
        values[:, start : start + step] = rescale(given[:, start : start + step].T, scaling).T

    run_in_threads(fill, range(0, size, step), n_jobs)
    run_in_threads(lambda column: given[column].sort(), range(n_features), _jobs(values, n_jobs))
    run_in_threads(convert, range(0, size, step), n_jobs)
    return values


def _jobs(values: HostArray, n_jobs: int | None) -> int | None:
    return n_jobs if values.size > _VALUES_AT_ONCE else 1


def _has_no_skew(column: HostArray) -> bool:
    mean = column.sum() / len(column)
    reach, skew, size = max(mean - column[0], column[-1] - mean) or 1.0, 0.0, 0.0
    for start in range(0, len(column), _VALUES_AT_ONCE):
        deviations = (column[start : start + _VALUES_AT_ONCE] - mean) / reach
        cubes = deviations * deviations * deviations
        skew, size = skew + cubes.sum(), size + np.abs(cubes).sum()
    return bool(abs(skew) <= _NO_SKEW * size)
