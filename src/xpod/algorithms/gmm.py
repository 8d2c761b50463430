"""The surprise of a row under a mixture of Gaussians or Student's t."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.covariance import fit_covariance
from xpod.algorithms.mixture import COVARIANCE_TYPES, fit_mixture, mixture_of, with_ridge
from xpod.algorithms.overfit import overfits_covariance
from xpod.algorithms.sampling import generator, sample_size
from xpod.algorithms.tame import draw_sample, wild_values
from xpod.data.rows import Rows
from xpod.engine.checks import check_choice, check_count, check_model_size, check_number
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.engine.scorer import Scorer
from xpod.kernels.ensembles import Cost
from xpod.kernels.mixtures import Mixture, surprise
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, require, saved_as

_SMALLEST_CLUSTER = 0.01  # of the rows
_RIDGE = 1e-6  # scikit-learn's, which would drown a column in small units


@saved_as("record.gmm")
class GMMModel(NamedTuple):
    """A mixture whose density is per unit of the user's columns."""

    scaling: Scaling
    mixture: Mixture
    joined: Array | None  # () the rows behind a single Gaussian, if a new row joins them
    iterations: Array  # () not used to score
    gain: Array  # () the last iteration's rise in mean log density; not used to score

    @property
    def cost(self) -> Cost:
        return self.mixture.cost

    def score(self, X: Array) -> Array:
        """Return ``-log(density)``."""
        scores = surprise(X, self.scaling, self.mixture)
        if self.joined is None:
            return scores
        # By the Sherman-Morrison formula, a row draws the covariance towards itself.
        falloff, count = scores + self.mixture.peaks, self.joined
        return falloff / (falloff + count / 2) * ((count - 1) / 2) - self.mixture.peaks

    def check(self) -> None:
        self.mixture.check_for(self.scaling.n_features)
        check_floats("iterations", self.iterations)
        check_floats("gain", self.gain)
        if self.joined is not None:
            check_floats("joined", self.joined)
            require(self.joined > 1 and len(self.mixture.peaks) == 1, "no rows can be joined")


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_components: int,
    covariance_type: str,
    degrees_of_freedom: float | None,
    reg_covar: float | None,
    tol: float,
    max_iter: int,
    n_init: int,
    max_samples: int | None,
) -> Fit[GMMModel]:
    """Fit one Gaussian to all the rows, or any other mixture to a sample."""
    size = sample_size(rows, max_samples)
    (n_rows, n_features), count = rows.shape, check_count("n_components", n_components)
    check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    if (degrees := degrees_of_freedom) is not None:
        degrees = check_number("degrees_of_freedom", degrees, 1, 1000, "[]")
    reg_covar = None if reg_covar is None else check_number("reg_covar", reg_covar, 0)
    tol = check_number("tol", tol, 0)
    max_iter, n_init = check_count("max_iter", max_iter), check_count("n_init", n_init)
    per_component = 6 * n_features**2 + 8 * size
    check_model_size(min(count, size) * per_component, "n_components or max_samples")
    rng = generator(seed)
    # With no more rows than columns, all would be equally far from their own Gaussian.
    if (count, covariance_type, degrees) == (1, "full", None) and n_rows > n_features + 1:
        return _fit_one_gaussian(rows, executor, reg_covar)

    sample = draw_sample(rows, rng, size, standardize=covariance_type != "spherical")
    is_wild = wild_values(sample.z)
    scaling, positions, z = sample.without(is_wild & ~_is_cluster(sample.z, is_wild, count))
    attempt = partial(fit_mixture, z, rng, count, covariance_type=covariance_type, degrees=degrees)
    ridge = _ridge(reg_covar, scaling)
    attempts = (attempt(ridge=ridge, tol=tol, max_iter=max_iter) for _ in range(n_init))
    fitted = max(attempts, key=lambda each: each.likelihood)
    model = _model(scaling, fitted.mixture, fitted.iterations, fitted.gain)
    if count == 1 and not overfits_covariance(len(z), n_features):
        return Fit(model, partial(Scorer(model).score, rows, executor))

    def training_scores() -> Array:
        changes = fitted.left_out_changes()
        return with_member_changes(model, rows, executor, positions, changes, np.add)

    return Fit(model, training_scores)


def _fit_one_gaussian(rows: Rows, executor: Executor, reg_covar: float | None) -> Fit[GMMModel]:
    scaling, matrix, count = fit_covariance(rows, standardize=True)
    ones = np.ones((1, scaling.n_features))
    matrix = with_ridge(matrix * ((count - 1) / count), _ridge(reg_covar, scaling), ones)
    model = _model(scaling, mixture_of(np.ones(1), 0 * ones, matrix), 1, 0.0)
    training_scores = partial(Scorer(model).score, rows, executor)
    if overfits_covariance(count, scaling.n_features):
        model = model._replace(joined=np.asarray(float(count)))
    return Fit(model, training_scores)


def _model(scaling: Scaling, mixture: Mixture, iterations: int, gain: float) -> GMMModel:
    in_users_units = mixture._replace(peaks=mixture.peaks + np.log(scaling.factor).sum())
    progress = np.asarray(float(iterations)), np.asarray(np.nan_to_num(gain))
    return GMMModel(scaling, in_users_units, None, *progress)


def _ridge(reg_covar: float | None, scaling: Scaling) -> HostArray:
    """Return the ridge in the model's units, in which a column's variance is about 1."""
    ridge = (_RIDGE if reg_covar is None else reg_covar) * scaling.factor * scaling.factor
    return np.where(ridge < 1, ridge, _RIDGE if reg_covar is None else np.minimum(ridge, 1e30))


def _is_cluster(z: HostArray, is_wild: HostArray, n_components: int) -> HostArray:
    """Return the columns whose far values are so many and varied that they need a component."""
    is_cluster = np.zeros(z.shape[1], bool)
    for column in np.flatnonzero(is_wild.any(axis=0) & (n_components > 1)):
        far = np.unique(z[is_wild[:, column], column])
        is_cluster[column] = len(far) > max(_SMALLEST_CLUSTER * len(z), 4)
    return is_cluster
