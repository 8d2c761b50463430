"""The LODA estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import loda
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class LODADetector(TableDetector):
    """LODA: a row is odd if it falls in thin bins of histograms along random directions.

    Each direction involves ``sqrt(n_features)`` columns. The score is the mean of ``-log(share
    of the rows in the bin)``, divided by `n_random_cuts` as in PyOD. A new row joins the counts,
    and is alone in its bin well outside the range. Rows with a wild value are not counted.

    Parameters
    ----------
    n_bins : int or "auto", default 10
        The bins along each direction. "auto" chooses them by a penalised likelihood.
    n_random_cuts : int, default 100
        The number of directions.
    {contamination}
    {random_state}
    max_samples : int or None, default 20000
        The rows that are counted. None: all.
    {standardize}
    {shared}

    References
    ----------
    T. Pevný, "Loda: Lightweight On-line Detector of Anomalies", Machine Learning 2016.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.LODADetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    n_bins: int | str = 10
    n_random_cuts: int = 100
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = 20_000
    standardize: bool = False

    _algorithm = loda.fit
    _records = (loda.LODAModel,)
