"""The COPOD estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import copod
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class COPODDetector(TableDetector):
    """COPOD: a row is odd if its values lie in the long tails of their columns.

    It is `ECODDetector` with a column's short tail counted by half, and has the same limits.
    Training scores are PyOD's, except that a wild value has no say in a column's skew, and
    counts in full on either side.

    Parameters
    ----------
    {contamination}
    {random_state}
    max_samples : int or None, default None
        The rows that make up the distributions. None: all.
    {shared}

    References
    ----------
    Z. Li, Y. Zhao, N. Botta, C. Ionescu and X. Hu, "COPOD: Copula-Based Outlier Detection",
    ICDM 2020.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> detector = xpod.COPODDetector().fit(np.arange(99.0)[:, None] ** 2)
    >>> np.exp(-detector.decision_function([[1e6], [-1e6]]))
    array([0.01, 0.1 ])
    """

    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = None

    _algorithm = copod.fit
    _records = (copod.COPODModel,)
