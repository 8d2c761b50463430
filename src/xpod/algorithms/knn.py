"""The distance to the k-th neighbour, or the mean or median (Ramaswamy et al., 2000)."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, Seed
from xpod.algorithms.metrics import Metric, check_metric, fit_space, with_cost_of
from xpod.algorithms.reference import MOST_POINTS, check_kept, keep_rows, search
from xpod.algorithms.scaling import statistics_positions
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_choice, check_count
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.engine.padding import count_real, filled, out_of_reach
from xpod.engine.scorer import Scorer
from xpod.kernels.distances import finite
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import take
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, check_integers, require, saved_as

_METHODS = "largest", "mean", "median"


@saved_as("record.knn")
class KNNModel(NamedTuple):
    """Distinct training rows, and how much each rank of neighbour counts."""

    scaling: Scaling
    reference: Reference
    counts: Array  # (points,) int32: the copies of each point
    shares: Array  # (k + 1,) the joint weight of the nearest 0, 1, ... k rows, in score units
    metric: Metric | None = None

    @property
    def searched(self) -> int:
        return int(min(self.shares.shape[-1] - 1, self.counts.shape[-1]))

    @property
    def cost(self) -> Cost:
        return with_cost_of(self.metric, self.reference.cost(self.searched))

    def score(self, X: Array) -> Array:
        """Return the weighted sum of the distances to the k nearest rows."""
        return self.weigh(*search(X, self.scaling, self.metric, self.reference, self.searched))

    def weigh(self, distances: Array, found: Array) -> Array:
        xp, k = backend_for(found).xp, self.shares.shape[0] - 1
        ranks = xp.cumulative_sum(
            take(self.counts, found), axis=1, dtype=xp.int32, include_initial=True
        )
        shares = take(self.shares, xp.minimum(ranks, k))
        return finite(xp.sum(finite(distances) * (shares[:, 1:] - shares[:, :-1]), axis=1))

    def check(self) -> None:
        points = self.reference.check_for(check_metric(self.metric, self.scaling.n_features))
        check_integers("counts", self.counts, range(1, MOST_POINTS + 1), points)
        require(self.counts.sum() <= MOST_POINTS, "the counts are too large")
        require(check_floats("shares", self.shares, None)[0] > 1, "there are no neighbours")


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_neighbors: int,
    method: str,
    max_samples: int | None,
    metric: Any,
    standardize: bool,
) -> Fit[KNNModel]:
    """Keep the rows, or a sample of them."""
    k = check_count("n_neighbors", n_neighbors)
    check_choice("method", method, _METHODS)
    kept = keep_rows(
        rows,
        seed=seed,
        max_samples=max_samples,
        metric=metric,
        standardize=standardize,
        per_point=4,
    )
    k = max(1, min(k, len(kept.sampled) - 1))
    shares = _shares(method, np.arange(k + 1)) * kept.space.unit
    model = KNNModel(kept.space.scaling, kept.reference, kept.counts, shares, kept.space.metric)

    def training_scores() -> Array:
        others = _among_others(model)
        if kept.is_overfit:
            distances, found = kept.own_neighbours(others.searched, executor)
            scores = others.weigh(kept.left_out(distances, found), found)
            scores = finite(scores.astype(distances.dtype))
        else:
            scores = Scorer(others).score(Rows(kept.distinct), executor)
        return with_known_scores(model, rows, executor, kept.sampled, scores[kept.point_of])

    return Fit(model, training_scores)


def fit_every_row(
    rows: Rows, executor: Executor, *, n_neighbors: int, method: str, metric: str, standardize: bool
) -> Fit[KNNModel]:
    """Keep all the rows, copies too. The shapes then depend on no value, so it can be traced."""
    (n_rows, n_features), backend = rows.shape, rows.fit_backend
    xp, k = backend.xp, max(1, min(check_count("n_neighbors", n_neighbors), n_rows - 1))
    check_choice("method", method, _METHODS)
    check_choice("metric", metric, ("euclidean", "cosine"))
    check_kept(n_rows, n_features, 4, "the number of rows")
    space = fit_space(rows, statistics_positions(rows, 0), metric, standardize=standardize)
    points = out_of_reach(space.points(rows.take(xp.arange(n_rows))), rows.n_real)
    counts = filled(xp.ones(n_rows, dtype=xp.int32), rows.n_real, 0)
    reached = xp.clip(xp.asarray(count_real(n_rows, rows.n_real) - 1), 1, k)
    shares = _shares(method, xp.minimum(xp.arange(k + 1), reached)) * space.unit
    model = KNNModel(space.scaling, Reference(points), counts, shares, space.metric)
    return Fit(model, lambda: Scorer(_among_others(model)).score(rows, executor))


def _among_others(model: KNNModel) -> KNNModel:
    """Return the model for its own rows, which gives the nearest, itself or a copy, no weight."""
    shares = model.shares
    return model._replace(shares=backend_for(shares).xp.concat([shares[:1], shares]))


def _shares(method: str, ranks: Array) -> Array:
    """Return the joint weight of the nearest rows up to each of `ranks`, the last of which is k."""
    k = ranks[-1]
    if method == "mean":
        return ranks / k
    lower, upper = (k, k) if method == "largest" else ((k + 1) // 2, k // 2 + 1)
    return 0.5 * (ranks >= lower) + 0.5 * (ranks >= upper)
