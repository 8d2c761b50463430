"""The CBLOF estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import cblof
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class CBLOFDetector(TableDetector):
    """CBLOF: a row is odd if it is far from the centre of every large cluster.

    The clusters come from k-means, without the rows that hold a wild value. In descending size,
    the large ones end at the first that meets both `alpha` and `beta`, or else one of them. If
    none does, all are large. A training row is left out of its own centre.

    Parameters
    ----------
    n_clusters : int, default 8
        The number of clusters. Too few distinct rows give fewer.
    alpha : float in (0, 1), default 0.9
        The large clusters hold at least this share of the rows.
    beta : float above 1, default 5
        The last large cluster is at least this many times the size of the next.
    {contamination}
    {random_state}
    use_weights : bool, default False
        Multiply a score by the size of the row's cluster, as the paper does.
    max_samples : int or None, default 20000
        The rows that are clustered. None: all.
    {standardize}
    {shared}

    References
    ----------
    Z. He, X. Xu and S. Deng, "Discovering Cluster-based Local Outliers", Pattern Recognition
    Letters 2003.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.CBLOFDetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    n_clusters: int = 8
    alpha: float = 0.9
    beta: float = 5
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    use_weights: bool = False
    max_samples: int | None = 20_000
    standardize: bool = False

    _algorithm = cblof.fit
    _records = (cblof.CBLOFModel,)
