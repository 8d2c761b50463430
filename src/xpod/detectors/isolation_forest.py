"""The Isolation Forest estimator."""

from dataclasses import dataclass
from typing import Any, ClassVar

from xpod._typing import Seed
from xpod.detectors.forests import ForestDetector


@dataclass(eq=False, repr=False)
class IsolationForestDetector(ForestDetector):
    """Isolation Forest: a row is odd if few random cuts along the axes isolate it.

    This is `ExtendedIsolationForestDetector` at extension level 0. The score is in (0, 1]:
    scikit-learn's ``-score_samples``. Its cost does not grow with the columns. It levels
    off at the edge of the training range, and it barely sees a broken correlation.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    max_samples : int, default 256
        The rows that each tree is grown on.
    {contamination}
    {random_state}
    {shared}

    References
    ----------
    F. T. Liu, K. M. Ting and Z.-H. Zhou, "Isolation Forest", ICDM 2008.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.IsolationForestDetector(random_state=0).fit(X).predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    """

    n_estimators: int = 100
    max_samples: int = 256
    contamination: Any = 0.1
    random_state: Seed = None

    extension_level: ClassVar[int] = 0
    standardize: ClassVar[bool] = True
