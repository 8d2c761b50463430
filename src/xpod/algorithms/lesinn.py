"""LeSiNN: least similar nearest neighbours (Pang, Ting and Albrecht, 2015)."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.model import (
    LeftOut,
    check_count,
    check_fittable,
    check_flag,
    check_model_size,
)
from xpod.algorithms.sampling import draw_samples, generator
from xpod.algorithms.scaling import fit_scaling
from xpod.backends import HOST
from xpod.backends.base import Cost
from xpod.backends.rows import Rows
from xpod.kernels.distances import finite
from xpod.kernels.nearest import PointSets, sum_nearest
from xpod.kernels.neighbours import Reference, neighbours
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import check_floats, saved_as

_FEW_ROWS, _ROWS_AT_ONCE = 64, 1024


@saved_as("record.lesinn")
class LeSiNNModel(NamedTuple):
    """Fitted LeSiNN subsamples."""

    scaling: Scaling
    subsamples: PointSets
    unit: Array  # () the score of one model unit of distance
    sampled_rows: Array  # (subsamples, rows, columns) in the user's units; not used to score

    @property
    def cost(self) -> Cost:
        return self.subsamples.cost

    def score(self, X: Array) -> Array:
        """Return the mean, over the subsamples, of the distance to the nearest row."""
        total = sum_nearest(X, self.scaling, self.subsamples)
        return total / self.subsamples.points.shape[0] * self.unit

    def check(self) -> None:
        self.subsamples.check_for(self.scaling.n_features)
        check_floats("unit", self.unit)
        check_floats("sampled_rows", self.sampled_rows, *self.subsamples.points.shape)


def fit(
    rows: Rows, *, seed: Seed, n_estimators: int, max_samples: int, standardize: bool
) -> tuple[LeSiNNModel, HostArray]:
    """Return the model, and the positions of the rows that it sampled."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    count = check_count("n_estimators", n_estimators)
    size = min(check_count("max_samples", max_samples), n_rows)
    check_model_size(count * size * (2 * n_features + 1), "n_estimators or max_samples")

    rng = generator(seed)
    scaling = fit_scaling(rows, rng, standardize=check_flag("standardize", standardize))
    sampled = draw_samples(rng, n_rows, size, count)
    subsamples = rows.take(rows.workplace.from_host(sampled))
    xp = rows.workplace.xp
    unit = xp.asarray(xp.ones_like(scaling.factor[0]) if standardize else 1 / scaling.factor[0])
    points = rescale(subsamples, scaling)
    sets = PointSets(xp.ones_like(points[:, 0, 0]), points)
    return LeSiNNModel(scaling, sets, unit, xp.astype(subsamples, unit.dtype)), sampled


def leave_out(model: LeSiNNModel, sampled: HostArray, n_jobs: int | None) -> LeftOut:
    """Give each sampled row the distance to the next row of its subsample, in place of 0."""
    from scipy.spatial.distance import cdist

    count, size = sampled.shape
    rows, which, times = np.unique(sampled.ravel(), return_inverse=True, return_counts=True)
    if size == 1:  # alone in a subsample, a row is judged by the other subsamples
        return LeftOut(rows, lambda scores: scores * count / np.maximum(count - times, 1))

    def next_nearest(member: int) -> HostArray:
        own = Reference(model.subsamples.points[member])
        if size <= _FEW_ROWS:  # sooner done than a search is set up
            return np.sqrt(finite(np.partition(cdist(*own, *own, "sqeuclidean"), 1)[:, 1]))  # type: ignore[no-any-return]
        blocks = np.array_split(model.sampled_rows[member], -(-size // _ROWS_AT_ONCE))
        return np.concat([neighbours(block, model.scaling, own, 2)[0][:, 1] for block in blocks])

    distances = np.concat(HOST.map(next_nearest, range(count), n_jobs if size > _FEW_ROWS else 1))
    rise = np.bincount(which, distances) / count * model.unit
    return LeftOut(rows, lambda scores: scores + rise)
