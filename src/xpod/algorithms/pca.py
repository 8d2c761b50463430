"""Scores from principal components (Shyu et al., 2003), as PyOD has them or as a distance."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.model import (
    check_choice,
    check_count,
    check_fittable,
    check_flag,
    check_model_size,
    map_arrays,
)
from xpod.algorithms.sampling import generator
from xpod.algorithms.scaling import fit_scaling, shifted
from xpod.backends import holder
from xpod.backends.base import Cost
from xpod.backends.rows import Rows
from xpod.kernels.distances import finite
from xpod.kernels.lengths import Axes, projected_length
from xpod.kernels.nearest import PointSets, sum_nearest
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import check_floats, saved_as

_VALUES_AT_ONCE = 2**18
_FEWEST_ROWS = 1024
# A direction without variance counts as having this share of the largest.
_VARIANCE_FLOOR = 1e-10


@saved_as("record.pca")
class PCAModel(NamedTuple):
    """Components taken as points, one in each set, as PyOD takes them."""

    scaling: Scaling
    components: PointSets

    @property
    def cost(self) -> Cost:
        return self.components.cost

    def score(self, X: Array) -> Array:
        """Return the weighted sum of the distances to the components."""
        return finite(sum_nearest(X, self.scaling, self.components))

    def check(self) -> None:
        self.components.check_for(self.scaling.n_features)


@saved_as("record.mahalanobis")
class MahalanobisModel(NamedTuple):
    """Components, each divided by the deviation along it."""

    scaling: Scaling
    axes: Axes
    unit: Array  # () the factor taken out of the axes

    @property
    def cost(self) -> Cost:
        return self.axes.cost

    def score(self, X: Array) -> Array:
        """Return the covariance distance from the mean."""
        return finite(projected_length(X, self.scaling, self.axes) * self.unit)

    def check(self) -> None:
        self.axes.check_for(self.scaling.n_features)
        check_floats("unit", self.unit)


def fit(
    rows: Rows,
    *,
    n_components: int | None,
    n_selected_components: int | None,
    method: str,
    weighted: bool,
    standardize: bool,
) -> PCAModel | MahalanobisModel:
    """Find the components of all the rows."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    check_choice("method", method, ("pyod", "mahalanobis"))
    check_flag("weighted", weighted)
    check_model_size(4 * n_features**2, "the number of columns")
    kept = _count_up_to("n_components", n_components, n_features)
    selected = _count_up_to("n_selected_components", n_selected_components, kept)

    scaling, covariance = _covariance(rows, check_flag("standardize", standardize))
    variances, components = np.linalg.eigh(covariance)
    variances, components = variances[::-1], components.T[::-1]
    largest = variances[0] if variances[0] > 0 else 1.0

    if method == "mahalanobis":
        chosen = slice(kept - selected, kept)
        deviations = np.sqrt(np.maximum(variances[chosen], _VARIANCE_FLOOR * largest))
        directions = components[chosen] * (deviations.min() / deviations)[:, None]
        return MahalanobisModel(scaling, Axes(directions), np.asarray(1 / deviations.min()))

    # Past the rank, a variance is rounding noise, and dividing by it would drown the rest.
    rank = np.count_nonzero(variances > 16 * n_features * np.finfo(float).eps * largest)
    kept = min(kept, int(rank), n_rows - 1)
    if kept == 0:  # all rows are equal, and the score is the distance from them
        return PCAModel(scaling, PointSets(np.ones(1), np.zeros((1, 1, n_features))))
    chosen = slice(max(0, kept - selected), kept)
    points = components[chosen]
    # scikit-learn's choice of sign, on which this score depends.
    points = points * np.sign(np.take_along_axis(points, np.abs(points).argmax(1)[:, None], 1))
    weights = np.trace(covariance) / variances[chosen] if weighted else np.ones(len(points))
    if not standardize:
        points, weights = rescale(points, scaling), weights / scaling.factor[0]
    return PCAModel(scaling, PointSets(weights, points[:, None, :]))


def _count_up_to(name: str, value: int | None, most: int) -> int:
    if value is not None and check_count(name, value) > most:
        raise ValueError(
            f"{name} must be at most {most} (n_features or n_components), got {value}."
        )
    return most if value is None else int(value)


def _covariance(rows: Rows, standardize: bool) -> tuple[Scaling, HostArray]:
    """Return units centred on the exact mean, and the covariance in them."""
    n_rows, n_features = rows.shape
    scaling = fit_scaling(rows, generator(0), standardize=standardize)
    size = max(_FEWEST_ROWS, _VALUES_AT_ONCE // n_features)
    moments = rows.sum_blocks(partial(_moments, scaling), size) / n_rows
    if not np.isfinite(moments).all():
        raise rows.not_finite_error()
    mean = moments[0]
    covariance = moments[1:] - np.outer(mean, mean)
    scaling = shifted(scaling, mean)
    if standardize:
        spread = np.sqrt(np.maximum(np.diag(covariance), 0))
        spread[spread == 0] = 1
        covariance /= np.outer(spread, spread)
        scaling = scaling._replace(factor=scaling.factor / spread)
    return scaling, covariance * (n_rows / max(1, n_rows - 1))


def _moments(scaling: Scaling, block: Array) -> Array:
    """Return the sum of the rows, above the sum of their outer products."""
    backend = holder(block)
    xp = backend.xp
    center, residual, factor = map_arrays(backend.from_host, scaling)
    z = (xp.astype(block, xp.float64) - center - residual) * factor  # infinity is to show
    return xp.concat([xp.ones_like(z[:, :1]).T @ z, z.T @ z])
