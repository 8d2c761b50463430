"""The Local Outlier Factor estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import lof
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class LOFDetector(TableDetector):
    """Local Outlier Factor: a row is odd if it lies less densely than its neighbours do.

    The score is near 1 inside a cluster of any density. It equals scikit-learn's where
    there are no duplicates. Copies of a row count as one point, so they cannot make a
    density infinite. The cost is that of `KNNDetector`, and the model holds the sampled rows.

    Parameters
    ----------
    n_neighbors : int, default 20
        k. With too few distinct training rows, all the others.
    {contamination}
    {random_state}
    max_samples : int or None, default None
        The rows among which neighbours are sought. None: all, up to ``2 ** 24``.
    {metric}
    {standardize}
    {shared}

    References
    ----------
    M. M. Breunig, H.-P. Kriegel, R. T. Ng and J. Sander, "LOF: Identifying Density-Based
    Local Outliers", SIGMOD 2000.

    Examples
    --------
    >>> import xpod
    >>> xpod.LOFDetector(n_neighbors=1).fit([[0], [1], [3], [10]]).decision_scores_
    array([1. , 1. , 2. , 3.5])
    """

    n_neighbors: int = 20
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = None
    metric: Any = "euclidean"
    standardize: bool = False

    _algorithm = lof.fit
    _records = (lof.LOFModel,)
