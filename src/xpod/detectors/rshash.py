"""The RSHash estimator."""

from dataclasses import dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import rshash
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class RSHashDetector(TableDetector):
    """RSHash: a row is odd if it lands in thinly filled cells of random grids.

    Each component lays a randomly shifted grid over a few random columns of a sample and
    gives ``log2(1 + rows in the cell)``. The score is the negated mean, at most 0. It does
    not depend on a column's unit or offset, and its cost barely depends on the columns.

    All rows far outside the training range in the same columns get the same score, and
    columns that are constant in training are not looked at. Unlike the paper's sketch,
    the counts are exact. A training row does not count itself in `decision_scores_`.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of components.
    max_samples : int, default 1000
        The rows that each component counts.
    {contamination}
    {random_state}
    {shared}

    References
    ----------
    S. Sathe and C. C. Aggarwal, "Subspace Outlier Detection in Linear Time with
    Randomized Hashing", ICDM 2016.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.RSHashDetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    n_estimators: int = 100
    max_samples: int = 1000
    contamination: Any = 0.1
    random_state: Seed = None

    _algorithm = rshash.fit
    _records = (rshash.RSHashModel,)
