"""The Extended Isolation Forest estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.detectors.forests import ForestDetector


@dataclass(eq=False, repr=False)
class ExtendedIsolationForestDetector(ForestDetector):
    """Extended Isolation Forest: a row is odd if few random oblique cuts isolate it.

    The score is ``2 ** (-mean path length / c(sample size))``, in (0, 1]. Oblique cuts
    avoid the bands of low score that axis-parallel ones leave beside the data. Scoring
    costs ``n_estimators * log2(max_samples) * (extension_level + 1)`` steps a row.
    Far outside the training range the score levels off.

    Parameters
    ----------
    n_estimators : int, default 100
        The number of trees.
    max_samples : int, default 256
        The rows that each tree is grown on. Its depth is at most ``ceil(log2(max_samples))``.
    extension_level : int or None, default None
        Each cut involves ``extension_level + 1`` columns. None: all. 0: the ordinary forest.
    {contamination}
    {random_state}
    standardize : bool, default True
        Draw directions in standardised units, so that no column's unit matters.
        False is the paper's form.
    {shared}

    References
    ----------
    S. Hariri, M. Carrasco Kind and R. J. Brunner, "Extended Isolation Forest", IEEE TKDE 2021.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> detector = xpod.ExtendedIsolationForestDetector(random_state=0).fit(X)
    >>> detector.predict([[0, 0, 0], [0, 8, 0]])
    array([0, 1])
    >>> int(detector.estimators_[0].n_node_samples[0])
    256
    """

    n_estimators: int = 100
    max_samples: int = 256
    extension_level: int | None = None
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    standardize: bool = True
