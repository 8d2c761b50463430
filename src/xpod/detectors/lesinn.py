"""The LeSiNN estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import HostArray, Seed
from xpod.algorithms import lesinn
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class LeSiNNDetector(TableDetector):
    """LeSiNN: a row is odd if it is far from the nearest row of small random subsamples.

    The score is the mean of those Euclidean distances, so it keeps growing far from the
    data. It finds global outliers and small odd clusters; raise `max_samples` for finer
    structure. In the user's units, a column with a large scale outweighs the others.
    A training row is not compared with itself in `decision_scores_`.

    Parameters
    ----------
    n_estimators : int, default 50
        The number of subsamples.
    max_samples : int, default 8
        The rows in each.
    {contamination}
    {random_state}
    metric : {"euclidean", "cosine"}, default "euclidean"
        "cosine" measures between rows of length 1, which gives ``sqrt(2 - 2 cos)``.
    {standardize}
    {shared}

    References
    ----------
    G. Pang, K. M. Ting and D. Albrecht, "LeSiNN: Detecting Anomalies by Identifying Least
    Similar Nearest Neighbours", ICDM Workshops 2015.

    Examples
    --------
    >>> import xpod
    >>> xpod.LeSiNNDetector().fit([[0], [1], [3], [10]]).decision_scores_
    array([1., 1., 2., 7.])
    """

    n_estimators: int = 50
    max_samples: int = 8
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    metric: str = "euclidean"
    standardize: bool = False

    _algorithm = lesinn.fit
    _records = (lesinn.LeSiNNModel,)

    @property
    def subsamples_(self) -> HostArray:
        """The sampled rows in the user's units: (n_estimators, rows in each, n_features)."""
        return self.model_.sampled_rows  # type: ignore[no-any-return]
