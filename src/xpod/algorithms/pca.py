"""Scores from principal components (Shyu et al., 2003), as PyOD has them or as a distance."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms import mahalanobis
from xpod.algorithms.covariance import Covariance, fit_covariance
from xpod.data.rows import Rows
from xpod.engine.checks import (
    check_choice,
    check_count,
    check_fittable,
    check_flag,
    check_model_size,
    check_number,
)
from xpod.engine.executor import Executor
from xpod.engine.model import Fit
from xpod.engine.scorer import Scorer
from xpod.kernels.distances import finite
from xpod.kernels.ensembles import Cost
from xpod.kernels.nearest import PointSets, sum_nearest
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import saved_as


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


def fit(
    rows: Rows,
    executor: Executor,
    *,
    n_components: float | None,
    n_selected_components: int | None,
    method: str,
    weighted: bool,
    standardize: bool,
) -> Fit[Any]:
    """Find the components of all the rows."""
    check_fittable(rows)
    n_features = rows.shape[1]
    check_choice("method", method, ("pyod", "mahalanobis"))
    check_flag("weighted", weighted)
    check_model_size(4 * n_features**2, "the number of columns")
    covariance = fit_covariance(rows, standardize=check_flag("standardize", standardize))
    kept = count_components(n_components, covariance)
    selected = _count_up_to("n_selected_components", n_selected_components, kept)
    if method == "mahalanobis":
        return mahalanobis.from_covariance(covariance, rows, executor, slice(kept - selected, kept))
    model = _pyod_form(covariance, kept, selected, weighted=weighted, standardize=standardize)
    return Fit(model, partial(Scorer(model).score, rows, executor))


def count_components(n_components: Any, covariance: Covariance) -> int:
    """Return how many to keep. A share of the variance takes the fewest that hold more."""
    n_features = len(covariance.matrix)
    if not isinstance(n_components, float | np.floating):
        return _count_up_to("n_components", n_components, n_features)
    share = check_number("n_components, if it is a share,", n_components, 0, 1, "()")
    held = np.linalg.eigvalsh(covariance.matrix)[::-1].cumsum()
    return min(n_features, 1 + int(np.count_nonzero(held <= share * held[-1])))


def signed(components: HostArray) -> HostArray:
    """Return the components with scikit-learn's choice of sign, on which PyOD's score depends."""
    largest = np.take_along_axis(components, np.abs(components).argmax(1)[:, None], 1)
    return components * np.sign(largest)  # type: ignore[no-any-return]


def _pyod_form(
    covariance: Covariance, kept: int, selected: int, *, weighted: bool, standardize: bool
) -> PCAModel:
    scaling, (variances, components) = covariance.scaling, covariance.principal_axes()
    n_features, largest = len(variances), variances[0] if variances[0] > 0 else 1.0
    # Past the rank, a variance is rounding noise, and dividing by it would drown the rest.
    rank = np.count_nonzero(variances > 16 * n_features * np.finfo(float).eps * largest)
    kept = min(kept, int(rank), covariance.count - 1)
    if kept == 0:  # all rows are equal, and the score is the distance from them
        return PCAModel(scaling, PointSets(np.ones(1), np.zeros((1, 1, n_features))))
    chosen = slice(max(0, kept - selected), kept)
    points = signed(components[chosen])
    weights = np.trace(covariance.matrix) / variances[chosen] if weighted else np.ones(len(points))
    if not standardize:
        points, weights = rescale(points, scaling), weights / scaling.factor[0]
    return PCAModel(scaling, PointSets(weights, points[:, None, :]))


def _count_up_to(name: str, value: int | None, most: int) -> int:
    if value is not None and check_count(name, value) > most:
        raise ValueError(
            f"{name} must be at most {most} (n_features or n_components), got {value}."
        )
    return most if value is None else int(value)
