"""CBLOF: the distance to the nearest large cluster (He, Xu and Deng, 2003)."""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.clustering import k_means
from xpod.algorithms.metrics import Space
from xpod.algorithms.sampling import generator, sample_size
from xpod.algorithms.tame import draw_sample
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_flag, check_model_size, check_number
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.kernels.distances import finite
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import take
from xpod.kernels.nearest import PointSets, sum_nearest
from xpod.kernels.neighbours import Reference, neighbours
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as


@saved_as("record.cblof")
class CBLOFModel(NamedTuple):
    """The centres of the clusters, the largest first."""

    scaling: Scaling
    large: PointSets  # one set
    clusters: Reference
    weights: Array | None  # (clusters,) the rows in each, if they multiply the score
    unit: Array  # () the score of one model unit of distance

    @property
    def cost(self) -> Cost:
        return self.large.cost if self.weights is None else self.clusters.cost(1)

    def score(self, X: Array) -> Array:
        """Return the distance to the nearest large cluster's centre."""
        scores = sum_nearest(X, self.scaling, self.large) * self.unit
        if self.weights is not None:
            scores = scores * take(self.weights, self.cluster_of(X))
        return finite(scores)

    def cluster_of(self, X: Array) -> Array:
        """Return each row's nearest cluster."""
        return neighbours(X, self.scaling, self.clusters, 1)[1][:, 0]

    def check(self) -> None:
        self.large.check_for(self.scaling.n_features)
        count = self.clusters.check_for(self.scaling.n_features)
        check_floats("unit", self.unit)
        if self.weights is not None:
            check_floats("weights", self.weights, count)


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_clusters: int,
    alpha: float,
    beta: float,
    use_weights: bool,
    max_samples: int | None,
    standardize: bool,
) -> Fit[CBLOFModel]:
    """Cluster a sample, without its rows that hold a wild value."""
    size = sample_size(rows, max_samples)
    count = min(check_count("n_clusters", n_clusters), size)
    alpha, beta = check_number("alpha", alpha, 0, 1, "()"), check_number("beta", beta, 1, ends="()")
    check_model_size(3 * count * size, "n_clusters or max_samples")
    rng = generator(seed)
    scaling, positions, z = draw_sample(rows, rng, size, standardize=standardize).tame()
    centres, labels = k_means(z, rng, count)
    order = np.argsort(-np.bincount(labels), kind="stable")
    centres, labels = centres[order], np.argsort(order)[labels]
    sizes = np.bincount(labels)
    large = centres[: _count_large(sizes, alpha, beta)].copy()
    weights = sizes * (rows.shape[0] / size) if check_flag("use_weights", use_weights) else None
    unit = Space.euclidean(scaling, standardize=standardize).unit
    model = CBLOFModel(
        scaling, PointSets(np.ones(1), large[None]), Reference(centres), weights, unit
    )

    def training_scores() -> Array:
        changes = _left_out_changes(z, labels, sizes, large) * unit
        changes = finite(changes if weights is None else changes * weights[labels])
        return with_member_changes(model, rows, executor, positions, changes, operator.add)

    return Fit(model, training_scores)


def _count_large(sizes: HostArray, alpha: float, beta: float) -> int:
    """Return how many of the clusters, in descending size, are large. If no rule says, all."""
    holds_most = sizes.cumsum()[:-1] >= alpha * sizes.sum()
    is_drop = sizes[:-1] / sizes[1:] >= beta
    for rule in holds_most & is_drop, holds_most, is_drop:
        if rule.any():
            return int(rule.argmax()) + 1
    return len(sizes)


def _left_out_changes(
    z: HostArray, labels: HostArray, sizes: HostArray, large: HostArray
) -> HostArray:
    """Return how much farther each row is from the large clusters once it has left its own."""
    from scipy.spatial.distance import cdist

    distances, is_own = cdist(large, z), np.arange(len(large))[:, None] == labels
    others = sizes[: len(large), None] - 1
    moved = np.where(others > 0, distances * ((others + 1) / np.maximum(others, 1)), np.inf)
    changes = np.where(is_own, moved, distances).min(axis=0) - distances.min(axis=0)
    return np.where(np.isfinite(changes), changes, 0.0)  # there is no other large cluster
