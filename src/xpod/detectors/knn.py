"""The k-nearest-neighbours estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import knn
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class KNNDetector(TableDetector):
    """k nearest neighbours: a row is odd if its neighbours are far away.

    The search is exact, and the scores are those of PyOD's ``KNN``. In more than a few
    columns a fit takes time in proportion to ``n_rows * max_samples``, so set `max_samples`
    above about 200,000 rows. The model holds the sampled rows. A training row is not its
    own neighbour in `decision_scores_`, but a copy of it is.

    Parameters
    ----------
    n_neighbors : int, default 5
        k. With too few training rows, all the others.
    method : {"largest", "mean", "median"}, default "largest"
        What to take of the k distances.
    {contamination}
    {random_state}
    max_samples : int or None, default None
        The rows among which neighbours are sought. None: all, up to ``2 ** 24``.
    {metric}
    {standardize}
    {shared}

    References
    ----------
    S. Ramaswamy, R. Rastogi and K. Shim, "Efficient Algorithms for Mining Outliers from
    Large Data Sets", SIGMOD 2000.

    Examples
    --------
    >>> import xpod
    >>> xpod.KNNDetector(n_neighbors=1).fit([[0], [1], [3], [10]]).decision_scores_
    array([1., 1., 2., 7.])
    """

    n_neighbors: int = 5
    method: str = "largest"
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = None
    metric: Any = "euclidean"
    standardize: bool = False

    _algorithm = knn.fit
    _records = (knn.KNNModel,)
