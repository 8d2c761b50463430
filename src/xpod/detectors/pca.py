"""The PCA estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import mahalanobis, pca
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class PCADetector(TableDetector):
    """PCA: a row is odd if it is far from the bulk, measured by the principal components.

    PyOD's form, which time-series benchmarks use, adds up the row's distances to the tips
    of the unit components, each divided by its share of the variance. That grows with the
    distance from the mean, and barely sees a broken correlation. The Mahalanobis distance
    does see one. Both assume one cluster, and cost ``n_features ** 2`` steps a row.

    Rows with a wild value, such as -9999, do not count towards the components. In
    rank-deficient data, PyOD's form leaves out the components without variance. The
    Mahalanobis distance adds a ridge: ``1e-4 + (n_features / n_rows) ** 2 / 10`` of each
    column's variance, up to about all of it.

    Parameters
    ----------
    n_components : int, float in (0, 1) or None, default None
        How many of the leading components to keep, or the share of the variance that they must
        exceed. None: all.
    n_selected_components : int or None, default None
        How many of those to use, counted from the one of least variance. None: all.
    {contamination}
    random_state : ignored
        The fit is exact. PyOD's ensembles set this parameter.
    method : {"pyod", "mahalanobis"}, default "pyod"
        The score.
    weighted : bool, default True
        In PyOD's form, divide by the shares of the variance.
    standardize : bool, default True
        Standardise the columns first: PyOD's ``standardization``.
    {shared}

    References
    ----------
    M.-L. Shyu, S.-C. Chen, K. Sarinnapakorn and L. Chang, "A Novel Anomaly Detection Scheme
    Based on Principal Component Classifier", ICDM Workshops 2003.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) @ [[1, 1], [0, 0.1]]
    >>> xpod.PCADetector(method="mahalanobis").fit(X).predict([[1, 1], [1, -1]])
    array([0, 1])
    """

    n_components: float | None = None
    n_selected_components: int | None = None
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    method: str = "pyod"
    weighted: bool = True
    standardize: bool = True

    _algorithm = pca.fit
    _records = (pca.PCAModel, mahalanobis.MahalanobisModel)
