"""The iNNE estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import inne
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class INNEDetector(TableDetector):
    """iNNE: a row is odd if it lies outside, or in the widest of, the balls of small subsamples.

    Each sampled row has a ball that reaches its nearest neighbour in the subsample. A row gets
    ``1 - (neighbour's radius / radius) ** 2`` of the smallest ball that covers it, or 1 for none.
    The score is the mean, in [0, 1], as in PyOD. It adapts to each cluster's density, and
    levels off outside the data. A training row is left out of its subsamples.

    Parameters
    ----------
    n_estimators : int, default 200
        The number of subsamples.
    max_samples : int, default 8
        The rows in each.
    {contamination}
    {random_state}
    {standardize}
    {shared}

    References
    ----------
    T. R. Bandaragoda, K. M. Ting, D. Albrecht, F. T. Liu, Y. Zhu and J. R. Wells,
    "Isolation-based Anomaly Detection Using Nearest-neighbor Ensembles", Computational
    Intelligence 2018.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.INNEDetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    n_estimators: int = 200
    max_samples: int = 8
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    standardize: bool = False

    _algorithm = inne.fit
    _records = (inne.INNEModel,)
