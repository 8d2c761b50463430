"""The ECOD estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import ecod
from xpod.detectors.base import TableDetector
from xpod.engine.model import Model


@dataclass(eq=False, repr=False)
class ECODDetector(TableDetector):
    """ECOD: a row is odd if its values lie in the tails of their columns.

    The score is the sum of ``-log(tail probability)``. Training scores are PyOD's. A new row
    is ranked among the training values and itself, whatever its batch, where PyOD pools the
    batch with them. Columns are judged one by one, so a broken correlation goes unseen, and
    all values past a column's range count the same. The model holds the sorted values.

    Parameters
    ----------
    {contamination}
    {random_state}
    max_samples : int or None, default None
        The rows that make up the distributions. None: all.
    {shared}

    References
    ----------
    Z. Li, Y. Zhao, X. Hu, N. Botta, C. Ionescu and G. H. Chen, "ECOD: Unsupervised Outlier
    Detection Using Empirical Cumulative Distribution Functions", IEEE TKDE 2022.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> detector = xpod.ECODDetector().fit(np.arange(99.0)[:, None] ** 2)
    >>> np.exp(-detector.decision_function([[1e6]]))
    array([0.01])
    """

    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    max_samples: int | None = None

    _algorithm = ecod.fit
    _records = (ecod.ECODModel,)

    def _contributions(self) -> Model:
        return ecod.Terms(self.model_.scaling, self.model_)
