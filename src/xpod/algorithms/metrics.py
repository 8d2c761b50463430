"""Other distances than the Euclidean: rows are moved to where that one measures them."""

from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.algorithms import mahalanobis
from xpod.algorithms.scaling import scaling_of
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_flag
from xpod.engine.executor import Executor
from xpod.kernels.distances import shrunk_rows
from xpod.kernels.ensembles import Cost
from xpod.kernels.lengths import Axes
from xpod.kernels.projections import project
from xpod.kernels.scaling import Scaling, no_scaling, rescale
from xpod.savable import require, saved_as


@saved_as("record.metric")
class Metric(NamedTuple):
    """Moves rows to the unit sphere for the cosine, or whitens them for Mahalanobis."""

    units: Scaling  # which leaves the moved rows as they are
    whitening: Axes | None  # None for the cosine

    def moved(self, X: Array, scaling: Scaling) -> Array:
        """Return the moved rows, with NaN for one that is not finite."""
        if self.whitening is not None:
            return project(X, scaling, self.whitening)
        backend = backend_for(X)
        xp, (z, zeros, _) = backend.xp, shrunk_rows(X, scaling)
        reach = xp.max(xp.abs(z), axis=1, keepdims=True)
        # A row of zeros gets an axis of its own, at a right angle to every other row.
        is_zero = xp.astype(reach == 0, z.dtype)
        z = xp.concat([z / (reach + is_zero), is_zero], axis=1)
        z = xp.reshape(xp.reshape(z, (-1,)), z.shape)  # a sum rounds by the layout
        return z / (xp.sqrt(backend.dot(z, z)) + zeros)[:, None]


def measured(X: Array, scaling: Scaling, metric: Metric | None) -> tuple[Array, Scaling]:
    """Return the rows and the scaling that a Euclidean primitive takes."""
    return (X, scaling) if metric is None else (metric.moved(X, scaling), metric.units)


def with_cost_of(metric: Metric | None, cost: Cost) -> Cost:
    """Return the cost of a search, with that of moving the rows."""
    if metric is None:
        return cost
    width = metric.units.n_features
    work = width * (32 if metric.whitening is None else width)
    return cost._replace(work=cost.work + work, held=cost.held + 2 * width)


def check_metric(metric: Any, n_features: int) -> int:
    """Refuse a loaded metric that does not fit. Return the columns of a stored point."""
    if metric is None:
        return n_features
    require(isinstance(metric, Metric), "the metric is of another class")
    width = n_features + 1
    if metric.whitening is not None:
        require(isinstance(metric.whitening, Axes), "the whitening is of another class")
        metric.whitening.check_for(n_features)
        width = len(metric.whitening.directions)
    require(metric.units.n_features == width, "the metric has the wrong width")
    return width


class Space(NamedTuple):
    """Where a fit measures its distances."""

    scaling: Scaling
    metric: Metric | None
    unit: Array  # () the user's distance for a distance of 1 between points
    is_learnt: bool = False  # whether the metric was fitted to the rows that it will measure

    @classmethod
    def euclidean(cls, scaling: Scaling, *, standardize: bool) -> "Space":
        xp, factor = backend_for(scaling.factor).xp, scaling.factor[0]
        return cls(scaling, None, xp.asarray(xp.ones_like(factor) if standardize else 1 / factor))

    def points(self, X: Array) -> Array:
        """Return rows, of any leading shape, as a model stores them."""
        if self.metric is None:
            return rescale(X, self.scaling)
        moved = self.metric.moved(X.reshape(-1, X.shape[-1]), self.scaling)
        return moved.reshape(*X.shape[:-1], -1)


def fit_space(rows: Rows, sampled: Array, metric: Any, *, standardize: bool) -> Space:
    """Return the space of a metric, given its name or a covariance.

    `sampled` holds the `statistics_positions` of the rows.
    """
    n_features, standardize = rows.shape[1], check_flag("standardize", standardize)
    if not isinstance(metric, str):
        return _under_covariance(scaling_of(rows, rows.take(sampled), standardize=False), metric)
    if metric == "mahalanobis":
        scaling, axes, unit = mahalanobis.fit(rows, Executor()).model
        return Space(scaling, Metric(no_scaling(n_features), axes), unit, is_learnt=True)
    scaling = scaling_of(rows, rows.take(sampled), standardize=standardize)
    if metric == "cosine":  # angles are seen from the user's own origin
        scaling = no_scaling(n_features)._replace(factor=scaling.factor)
        return Space(scaling, Metric(no_scaling(n_features + 1), None), np.ones(()))
    return Space.euclidean(scaling, standardize=standardize)


def _under_covariance(scaling: Scaling, covariance: Any) -> Space:
    n_features = scaling.n_features
    try:
        matrix = np.asarray(covariance, float).reshape(n_features, n_features)
        require(np.isfinite(matrix).all() and np.allclose(matrix, matrix.T), "it is not symmetric")
        directions = np.linalg.inv(np.linalg.cholesky(matrix))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"metric must be a name, or a positive definite covariance of {n_features} columns "
            f"({error})."
        ) from None
    longest = np.linalg.norm(directions, axis=1).max()
    metric = Metric(no_scaling(n_features), Axes(directions / longest))
    return Space(scaling, metric, np.asarray(longest / scaling.factor[0]))
