"""The training rows that the neighbour detectors keep, and the search among them."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.metrics import Metric, Space, fit_space, measured, with_cost_of
from xpod.algorithms.overfit import overfits_covariance
from xpod.algorithms.sampling import sample_size, sampled_positions
from xpod.algorithms.scaling import statistics_positions
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_choice, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.scorer import Scorer
from xpod.kernels.ensembles import Cost
from xpod.kernels.fingerprints import fingerprints
from xpod.kernels.neighbours import Reference, neighbours
from xpod.kernels.scaling import Scaling, no_scaling

MOST_POINTS = 2**24  # float32 holds their positions


def search(
    X: Array, scaling: Scaling, metric: Metric | None, reference: Reference, k: int
) -> tuple[Array, Array]:
    """Return `neighbours` under a metric."""
    distances, found = neighbours(*measured(X, scaling, metric), reference, k)
    is_cosine = metric is not None and metric.whitening is None
    return distances * distances / 2 if is_cosine else distances, found


class _Search(NamedTuple):
    """Gives each row's distances and then its neighbours' positions, in one array."""

    scaling: Scaling
    metric: Metric | None
    reference: Reference
    ranks: Array  # (neighbours,) only its length matters

    @property
    def cost(self) -> Cost:
        return with_cost_of(self.metric, self.reference.cost(self.ranks.shape[-1]))

    def score(self, X: Array) -> Array:
        xp, k = backend_for(X).xp, self.ranks.shape[0]
        distances, found = search(X, self.scaling, self.metric, self.reference, k)
        return xp.concat([distances, xp.astype(found, distances.dtype)], axis=1)


class Kept(NamedTuple):
    """A sample with its copies merged, so that they cost a search nothing."""

    space: Space
    reference: Reference
    distinct: HostArray  # (points, columns) in the user's units, in order of appearance
    counts: HostArray  # (points,)
    sampled: HostArray  # the positions of the sampled rows
    point_of: HostArray  # for each sampled row

    def own_neighbours(self, k: int, executor: Executor) -> tuple[HostArray, HostArray]:
        """Return `search` for the points themselves. Each is its own first neighbour."""
        model = _Search(self.space.scaling, self.space.metric, self.reference, np.zeros(k))
        both = Scorer(model).score(Rows(self.distinct), executor)
        return both[:, :k], both[:, k:].astype(np.intp)

    @property
    def is_overfit(self) -> bool:
        """Whether the points lie closer together under their own covariance than new rows do."""
        return self.space.is_learnt and overfits_covariance(
            len(self.sampled), self.distinct.shape[1]
        )

    def left_out(self, distances: HostArray, found: HostArray) -> HostArray:
        """Return each point's distances under the covariance of the other rows."""
        if not self.is_overfit:
            return distances
        # By the Sherman-Morrison formula, only the part along the point's own direction grows.
        n, squares = max(len(self.sampled), 3), np.square(distances, dtype=float)
        norms = np.sum(self.reference.points**2, axis=1, keepdims=True)
        along = (norms - norms[found, 0] + squares) / 2
        room = (n - 1) ** 2 / n / self.space.unit**2 - norms
        grown = np.sqrt((squares + along**2 / room) * ((n - 2) / (n - 1)))
        # A row without room was left out of the covariance as wild.
        return np.where((room > 0) & np.isfinite(grown), grown, distances).astype(distances.dtype)


def check_kept(size: int, n_features: int, per_point: int, remedy: str) -> None:
    """Refuse to keep so many rows, each with `per_point` more values."""
    if size > MOST_POINTS:
        raise ValueError(
            f"Neighbours are sought among at most {MOST_POINTS:,} rows, and X has {size:,}. "
            f"Lower {remedy}."
        )
    check_model_size(size * (2 * n_features + per_point), f"{remedy} or n_neighbors")


def keep_rows(
    rows: Rows,
    *,
    seed: Seed,
    max_samples: int | None,
    metric: Any,
    standardize: bool,
    per_point: int,
) -> Kept:
    """Sample the rows. A fit will hold `per_point` more values for each."""
    if isinstance(metric, str):
        check_choice("metric", metric, ("euclidean", "cosine", "mahalanobis"))
    size = sample_size(rows, max_samples)
    check_kept(size, rows.shape[1], per_point, "max_samples")
    sampled = sampled_positions(rows, seed, size)
    # Only kept rows are left out of their scores, so no others may shape a covariance.
    shaping = Rows(rows.take(sampled)) if np.array_equal(metric, "mahalanobis") else rows
    # A fixed seed: without max_samples, nothing about the result is random.
    space = fit_space(shaping, statistics_positions(shaping, 0), metric, standardize=standardize)
    sample = rows.take(sampled)
    points = np.ascontiguousarray(space.points(sample))
    keys = np.ascontiguousarray(fingerprints(points, no_scaling(points.shape[1]))).view(np.int64)
    _, first, which, counts = np.unique(
        keys[:, 0], return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first)
    first, point_of = first[order], np.argsort(order)[which]
    counts = counts[order].astype(np.int32)
    if len(first) < size:
        points, sample = points[first], sample[first]
    return Kept(space, Reference(points), sample, counts, sampled, point_of)
