"""The HBOS estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import hbos
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class HBOSDetector(TableDetector):
    """HBOS: a row is odd if its values fall in thin bins of their columns' histograms.

    The score is the sum of ``-log2(density + alpha)``. Training scores are PyOD's, except that
    the bins do not reach out to a wild value, which counts as lying in an empty one. Columns
    are judged one by one, and one in large units has densities too low to count beside `alpha`.
    With fewer than ``20 * n_bins * sqrt(n_features)`` rows, a new row joins its bins' counts.

    Parameters
    ----------
    n_bins : int or "auto", default 10
        The bins of each column. "auto" chooses them by a penalised likelihood.
    alpha : float in (0, 1), default 0.1
        Added to each density.
    tol : float in [0, 1], default 0.5
        A value within this many bin widths of the range counts as in the outermost bin, and
        one beyond that as in the thinnest.
    {contamination}
    random_state : ignored
        The fit is exact. PyOD's ensembles set this parameter.
    standardize : bool, default False
        Measure densities in each column's standard deviations, so that no unit matters.
    {shared}

    References
    ----------
    M. Goldstein and A. Dengel, "Histogram-based Outlier Score (HBOS): A Fast Unsupervised
    Anomaly Detection Algorithm", KI 2012.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> xpod.HBOSDetector().fit(X).predict([[0, 0, 0], [0, 8, -4]])
    array([0, 1])
    """

    n_bins: int | str = 10
    alpha: float = 0.1
    tol: float = 0.5
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    standardize: bool = False

    _algorithm = hbos.fit
    _records = (hbos.HBOSModel,)
