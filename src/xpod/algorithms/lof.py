"""The Local Outlier Factor (Breunig, Kriegel, Ng and Sander, 2000)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, Seed
from xpod.algorithms.metrics import Metric, check_metric, with_cost_of
from xpod.algorithms.reference import keep_rows, search
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_known_scores
from xpod.engine.model import Fit
from xpod.kernels.distances import finite
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import take
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, require, saved_as


@saved_as("record.lof")
class LOFModel(NamedTuple):
    """Distinct training rows, each with its k-distance and local density."""

    scaling: Scaling
    reference: Reference
    radii: Array  # (points,)
    densities: Array  # (points,)
    weights: Array  # (k,) each 1 / k
    metric: Metric | None = None

    @property
    def cost(self) -> Cost:
        return with_cost_of(self.metric, self.reference.cost(self.weights.shape[-1]))

    def score(self, X: Array) -> Array:
        """Return the neighbours' mean density over the row's own."""
        k = self.weights.shape[0]
        return self.factor(*search(X, self.scaling, self.metric, self.reference, k))

    def factor(self, distances: Array, found: Array) -> Array:
        around = backend_for(found).xp.sum(take(self.densities, found) * self.weights, axis=1)
        return finite(around * self.mean_reach(distances, found))

    def mean_reach(self, distances: Array, found: Array) -> Array:
        """Return the mean reachability distance, whose reciprocal is the local density."""
        xp, radii = backend_for(found).xp, take(self.radii, found)
        return xp.sum(xp.where(distances < radii, radii, distances) * self.weights, axis=1)

    def check(self) -> None:
        points = self.reference.check_for(check_metric(self.metric, self.scaling.n_features))
        check_floats("radii", self.radii, points)
        check_floats("densities", self.densities, points)
        require(check_floats("weights", self.weights, None)[0] <= points, "k is out of range")


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_neighbors: int,
    max_samples: int | None,
    metric: Any,
    standardize: bool,
) -> Fit[LOFModel]:
    """Find the local density of each kept row."""
    k = min(check_count("n_neighbors", n_neighbors), rows.shape[0])
    kept = keep_rows(
        rows,
        seed=seed,
        max_samples=max_samples,
        metric=metric,
        standardize=standardize,
        per_point=4 * k,
    )
    count = len(kept.counts)
    # The first neighbour is the point itself, which has to serve if it is the only one.
    searched = kept.own_neighbours(min(k + 1, count), executor)
    distances, found = (part[:, min(1, count - 1) :] for part in searched)

    # Distinct points can still coincide in float32. They get the smallest radius seen.
    radii = distances[:, -1].astype(np.float64)
    radii[radii == 0] = radii[radii > 0].min() if radii.any() else 1.0
    weights = np.full(found.shape[1], 1 / found.shape[1])
    model = LOFModel(kept.space.scaling, kept.reference, radii, None, weights, kept.space.metric)
    model = model._replace(densities=1 / model.mean_reach(distances, found))
    factors = model.factor(kept.left_out(distances, found), found)
    scores = finite(factors.astype(distances.dtype))[kept.point_of]
    return Fit(model, partial(with_known_scores, model, rows, executor, kept.sampled, scores))
