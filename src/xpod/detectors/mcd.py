"""The MCD estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import mcd
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class MCDDetector(TableDetector):
    """Minimum covariance determinant: a row is odd if it is far from the tightest half.

    The score is the squared Mahalanobis distance from the rows that fit that half, so even many
    outliers cannot hide each other. It assumes one cluster, and costs ``n_features ** 2 / 2``
    steps a row. A training row is left out of its own score.

    Parameters
    ----------
    support_fraction : float in (0, 1] or None, default None
        The share of the rows in that "half". None: ``(n_rows + n_features + 1) / 2`` rows.
    {contamination}
    {random_state}
    max_samples : int or None, default 20000
        The rows among which it is sought. None: all.
    {shared}

    References
    ----------
    P. J. Rousseeuw and K. Van Driessen, "A Fast Algorithm for the Minimum Covariance Determinant
    Estimator", Technometrics 1999.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.MCDDetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    support_fraction: float | None = None
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = 20_000

    _algorithm = mcd.fit
    _records = (mcd.MCDModel,)
