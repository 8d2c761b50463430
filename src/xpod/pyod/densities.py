"""The detectors that rest on covariances."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms import mcd, pca
from xpod.algorithms.covariance import fit_covariance
from xpod.algorithms.mixture import weights_of
from xpod.data.inputs import as_rows
from xpod.detectors.gmm import GMMDetector
from xpod.detectors.mcd import MCDDetector
from xpod.detectors.pca import PCADetector
from xpod.kernels.mixtures import Ellipsoids, squared_lengths
from xpod.kernels.scaling import Scaling
from xpod.pyod.base import Adapter, in_users_units


@dataclass(eq=False, repr=False)
class PCA(Adapter):
    """`xpod.PCADetector`."""

    n_components: float | None = None
    n_selected_components: int | None = None
    contamination: Any = 0.1
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    random_state: Any = None
    weighted: bool = True
    standardization: bool = True

    _recognises_rows = False  # it scores training rows as it does new ones

    def _detector(self, X: HostArray) -> PCADetector:
        counts = self.n_components, self.n_selected_components
        return PCADetector(*counts, weighted=self.weighted, standardize=self.standardization)

    @np.errstate(all="ignore")
    def _describe(self, X: HostArray) -> None:
        covariance = fit_covariance(as_rows(X), standardize=self.standardization)
        scaling, (variances, components) = covariance.scaling, covariance.principal_axes()
        unit = 1.0 if self.standardization else 1 / scaling.factor[0]
        variances = np.maximum(variances[: X.shape[0]], 0) * unit**2
        kept = self.n_components_ = min(
            pca.count_components(self.n_components, covariance), X.shape[0]
        )
        self.components_ = pca.signed(components[:kept])
        self.explained_variance_ = variances[:kept]
        self.explained_variance_ratio_ = variances[:kept] / variances.sum()
        self.singular_values_ = np.sqrt(variances[:kept] * (covariance.count - 1))
        self.noise_variance_ = variances[kept:].mean() if kept < len(variances) else 0.0
        origin = np.zeros(X.shape[1])
        self.mean_ = origin if self.standardization else in_users_units(origin, scaling)
        self.w_components_ = self.explained_variance_ratio_ if self.weighted else np.ones(kept)
        weights, points = self.detector_.model_.components
        self.n_selected_components_, self.selected_w_components_ = len(weights), unit / weights
        is_scaled = not self.standardization
        self.selected_components_ = (
            in_users_units(points[:, 0], scaling) if is_scaled else points[:, 0]
        )


@dataclass(eq=False, repr=False)
class GMM(Adapter):
    """`xpod.GMMDetector`."""

    n_components: int = 1
    covariance_type: str = "full"
    tol: float = 1e-3
    reg_covar: float = 1e-6
    max_iter: int = 100
    n_init: int = 1
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    random_state: Any = None
    warm_start: bool = False
    contamination: Any = 0.1

    _fixed: ClassVar = {
        "init_params": "kmeans",
        "weights_init": None,
        "means_init": None,
        "precisions_init": None,
        "warm_start": False,
    }

    def _detector(self, X: HostArray) -> GMMDetector:
        names = "n_components", "covariance_type", "tol", "reg_covar", "max_iter", "n_init"
        return GMMDetector(**{name: getattr(self, name) for name in names})

    def _describe(self, X: HostArray) -> None:
        model = self.detector_.model_
        self.weights_ = weights_of(model.mixture)
        self.means_, *matrices = _moments(model.mixture.ellipsoids, model.scaling)
        each_column = np.arange(X.shape[1])
        which: Any = {
            "full": np.s_[:],
            "tied": 0,
            "diag": np.s_[:, each_column, each_column],
            "spherical": np.s_[:, 0, 0],
        }[self.covariance_type]
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            m[which] for m in matrices
        )
        self.n_iter_, self.converged_ = int(model.iterations), bool(abs(model.gain) < self.tol)
        self.lower_bound_ = -float(np.mean(self.detector_.decision_scores_, dtype=float))


@dataclass(eq=False, repr=False)
class MCD(Adapter):
    """`xpod.MCDDetector`."""

    contamination: Any = 0.1
    store_precision: bool = True
    assume_centered: bool = False
    support_fraction: float | None = None
    random_state: Any = None

    _fixed: ClassVar = {"assume_centered": False}

    def _detector(self, X: HostArray) -> MCDDetector:
        return MCDDetector(self.support_fraction)

    def _describe(self, X: HostArray) -> None:
        scaling, reweighted, raw = self.detector_.model_
        self.raw_location_, self.raw_covariance_, _, _ = (m[0] for m in _moments(raw, scaling))
        self.location_, self.covariance_, precision, _ = (
            m[0] for m in _moments(reweighted, scaling)
        )
        self.precision_ = precision if self.store_precision else None
        squares = squared_lengths(X, scaling, raw)[0]
        size = mcd.support_size(len(X), X.shape[1], self.support_fraction)
        self.raw_support_ = np.zeros(len(X), bool)
        self.raw_support_[np.argpartition(squares, size - 1)[:size]] = True
        self.support_ = mcd.is_near(squares, X.shape[1], size / len(X))


@np.errstate(all="ignore")
def _moments(ellipsoids: Ellipsoids, scaling: Scaling) -> tuple[HostArray, ...]:
    """Return the means, covariances, precisions and their upper roots, in the user's units."""
    roots = (ellipsoids.factors * scaling.factor).mT
    spreads = np.linalg.inv(ellipsoids.factors) / scaling.factor[:, None]
    return (
        in_users_units(ellipsoids.centres, scaling),
        spreads @ spreads.mT,
        roots @ roots.mT,
        roots,
    )
