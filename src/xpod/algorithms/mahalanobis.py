"""The Mahalanobis distance, under a covariance with a ridge."""

from functools import partial
from typing import NamedTuple

from xpod._typing import Array
from xpod.algorithms.covariance import Covariance, fit_covariance
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_model_size
from xpod.engine.executor import Executor
from xpod.engine.model import Fit, map_arrays
from xpod.engine.scorer import Scorer
from xpod.kernels.distances import finite, square_limit
from xpod.kernels.ensembles import Cost
from xpod.kernels.lengths import Axes, projected_length
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as

# Shares of the columns' own variances. The first hides the rounding of half precision along a
# direction without variance. The second steadies a covariance from few rows for each column.
_RIDGE, _RIDGE_FOR_FEW_ROWS = 1e-4, 0.1
_ROUNDING = 1e-3  # how far rounding may lift a leverage above 1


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


class _LeftOut(NamedTuple):
    """The distance of a training row from all the others, by the Sherman-Morrison formula."""

    scaling: Scaling
    model: MahalanobisModel
    count: Array  # () the rows behind the covariance, at least 3

    @property
    def cost(self) -> Cost:
        return self.model.cost

    def score(self, X: Array) -> Array:
        xp, n = backend_for(X).xp, self.count
        distance = self.model._replace(scaling=self.scaling).score(X)
        leverage = (distance / (n - 1)) ** 2 * n
        growth = n / (n - 1) * xp.sqrt((n - 2) / (n - 1) / xp.maximum(1 - leverage, 1e-6))
        # A row behind the covariance has a leverage below 1. Any other was left out as wild.
        return xp.where(leverage < 1 + _ROUNDING, distance * growth, distance)


def fit(rows: Rows, executor: Executor) -> Fit[MahalanobisModel]:
    """Find the covariance of all the rows. No gradient passes through its components."""
    check_model_size(4 * rows.shape[1] ** 2, "the number of columns")
    covariance = fit_covariance(rows, standardize=True)
    scaling, matrix = map_arrays(rows.fit_backend.detach, covariance.scaling), covariance.matrix
    fixed = Covariance(scaling, rows.fit_backend.detach(matrix), covariance.count)
    return from_covariance(fixed, rows, executor)


def from_covariance(
    covariance: Covariance, rows: Rows, executor: Executor, chosen: slice = slice(None)
) -> Fit[MahalanobisModel]:
    """Return the distance along the `chosen` principal components."""
    backend = rows.fit_backend
    xp, (variances, components) = backend.xp, (each[chosen] for each in covariance.principal_axes())
    ridge = backend.matmul(components**2, _ridge(covariance))
    deviations = xp.sqrt(xp.maximum(variances, 0) + ridge)
    least = xp.min(deviations)
    directions = components * (least / deviations)[:, None]
    model = MahalanobisModel(covariance.scaling, Axes(directions), xp.asarray(1 / least))
    left_out = _LeftOut(model.scaling, model, xp.asarray(xp.maximum(covariance.count, 3.0)))
    return Fit(model, partial(Scorer(left_out).score, rows, executor))


def _ridge(covariance: Covariance) -> Array:
    """Return what is added to each column's variance."""
    xp = backend_for(covariance.matrix).xp
    (center, residual, factor), variances = covariance.scaling, xp.diagonal(covariance.matrix)
    # A constant is rounded in proportion to its size.
    largest = square_limit(float(xp.finfo(factor.dtype).max))
    constants = xp.clip(xp.abs((center + residual) * factor), 1, largest) ** 2
    share = _RIDGE + xp.minimum(1, _RIDGE_FOR_FEW_ROWS * (len(variances) / covariance.count) ** 2)
    return share * xp.where(variances > 0, variances, constants)
