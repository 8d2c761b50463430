"""The estimator that judges each value in its context."""

from dataclasses import dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms.context import model
from xpod.detectors.base import TableDetector
from xpod.engine.model import Model


@dataclass(eq=False, repr=False)
class ContextDetector(TableDetector):
    """Context: a row is odd if one of its values is not what its other values predict.

    Each column gets a robust linear guess from up to eight others, as a sum, as a product or
    after a warp that removes skew. Random trees correct the guess and give the error that is
    usual there. A value's surprise is about ``-log`` of the chance of so large an error, and
    the score is the soft maximum of a row's surprises, which `explain` returns.

    It finds a wrong cell, such as a total that is not the sum of its parts, and is poor at a
    class of odd rows that agree with each other. `xpod.AnomalyDetector` adds detectors for
    those, and takes categories, dates and gaps too.

    Parameters
    ----------
    n_estimators : int, default 4
        The trees for each column.
    max_samples : int or None, default 50000
        The rows to learn from; down to 4,096 in a very wide table. None: all.
    {contamination}
    {random_state}
    {shared}

    Examples
    --------
    >>> import numpy as np, xpod
    >>> parts = np.random.default_rng(0).uniform(1, 9, (1000, 2))
    >>> detector = xpod.ContextDetector(random_state=0).fit(np.c_[parts, parts.sum(axis=1)])
    >>> detector.predict([[2, 7, 9], [2, 7, 10]])
    array([0, 1])
    """

    n_estimators: int = 4
    max_samples: int | None = 50_000
    contamination: Any = 0.1
    random_state: Seed = None

    _algorithm = model.fit
    _records = (model.ContextModel,)

    def _contributions(self) -> Model:
        return model.Surprises(self.model_.scaling, self.model_)
