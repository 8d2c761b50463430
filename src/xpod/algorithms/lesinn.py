"""LeSiNN: least similar nearest neighbours (Pang, Ting and Albrecht, 2015)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.metrics import Metric, Space, check_metric, fit_space, measured, with_cost_of
from xpod.algorithms.sampling import draw_samples, drawn
from xpod.algorithms.scaling import draw_statistics
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_choice, check_count, check_fittable, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit, map_arrays
from xpod.engine.padding import out_of_reach
from xpod.engine.runners import runner_for
from xpod.kernels.distances import finite, root
from xpod.kernels.ensembles import Cost
from xpod.kernels.nearest import PointSets, sum_nearest
from xpod.kernels.neighbours import Reference, neighbours
from xpod.kernels.scaling import Scaling, no_scaling
from xpod.savable import check_floats, saved_as

_FEW_ROWS = 64  # up to this size of subsample, comparing all pairs is faster than a search
_ROWS_AT_ONCE = 1024


@saved_as("record.lesinn")
class LeSiNNModel(NamedTuple):
    """Fitted LeSiNN subsamples."""

    scaling: Scaling
    subsamples: PointSets
    unit: Array  # () the score of one model unit of distance
    sampled_rows: Array  # (subsamples, rows, columns) in the user's units; not used to score
    metric: Metric | None = None

    @property
    def cost(self) -> Cost:
        return with_cost_of(self.metric, self.subsamples.cost)

    def score(self, X: Array) -> Array:
        """Return the mean, over the subsamples, of the distance to the nearest row."""
        total = sum_nearest(*measured(X, self.scaling, self.metric), self.subsamples)
        return finite(total / self.subsamples.points.shape[0] * self.unit)

    def check(self) -> None:
        n_features = self.scaling.n_features
        self.subsamples.check_for(check_metric(self.metric, n_features))
        check_floats("unit", self.unit)
        check_floats(
            "sampled_rows", self.sampled_rows, *self.subsamples.points.shape[:2], n_features
        )


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_estimators: int,
    max_samples: int,
    standardize: bool,
    metric: str = "euclidean",
) -> Fit[LeSiNNModel]:
    """Draw the subsamples."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    count = check_count("n_estimators", n_estimators)
    size = min(check_count("max_samples", max_samples), n_rows)
    check_model_size(count * size * (2 * n_features + 1), "n_estimators or max_samples")
    check_choice("metric", metric, ("euclidean", "cosine"))

    def draw(rng: np.random.Generator, n_real: int) -> tuple[HostArray, HostArray]:
        return draw_statistics(rng, n_real, rows.shape), draw_samples(rng, n_real, size, count)

    for_statistics, sampled = drawn(seed, rows, draw)
    space = fit_space(rows, for_statistics, metric, standardize=standardize)
    model = _in_space(rows.take(sampled), space)
    return Fit(model, partial(_training_scores, model, rows, executor, sampled))


def _in_space(subsamples: Array, space: Space) -> LeSiNNModel:
    xp, points = backend_for(subsamples).xp, space.points(subsamples)
    sets = PointSets(xp.ones_like(points[:, 0, 0]), points)
    sampled_rows = xp.astype(subsamples, points.dtype)
    return LeSiNNModel(space.scaling, sets, space.unit, sampled_rows, space.metric)


def _training_scores(model: LeSiNNModel, rows: Rows, executor: Executor, sampled: Array) -> Array:
    """Give each sampled row the distance to the next row of its subsample, in place of 0."""
    backend, points = rows.fit_backend, out_of_reach(model.subsamples.points, rows.n_real, axis=1)
    count, size, n_features = points.shape
    if size == 1:  # alone in its subsample, a row borrows the row of another
        points = backend.xp.concat([points, backend.xp.roll(points, 1, axis=0)], axis=1)
    width = points.shape[1] ** 2 * n_features
    (distances,) = runner_for(backend).map_members(_next_nearest, [points], width, executor.n_jobs)
    if rows.n_real is not None:  # a lone row has no other
        distances = backend.xp.where(rows.n_real > 1, distances, 0.0)

    def apply(scores: Array, change: Array) -> Array:
        return scores + change / count * model.unit

    return with_member_changes(model, rows, executor, sampled, distances[:, :size], apply)


def _next_nearest(sets: Array) -> tuple[Array]:
    """Return the distance from each point to the nearest other one of its set."""
    backend = backend_for(sets)
    xp, size = backend.xp, sets.shape[1]
    if size <= _FEW_ROWS:
        gaps = sets[:, :, None, :] - sets[:, None, :, :]
        return (root(xp.sort(backend.dot(gaps, gaps))[..., 1]),)
    units = map_arrays(backend.from_host, no_scaling(sets.shape[2]))

    def search(own: Reference) -> Array:
        blocks = (own.points[at : at + _ROWS_AT_ONCE] for at in range(0, size, _ROWS_AT_ONCE))
        return xp.concat([neighbours(block, units, own, 2)[0][:, 1] for block in blocks])

    return (xp.stack([search(Reference(points)) for points in sets]),)
