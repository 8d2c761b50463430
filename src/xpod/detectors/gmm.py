"""The Gaussian mixture estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Seed
from xpod.algorithms import gmm
from xpod.detectors.base import TableDetector


@dataclass(eq=False, repr=False)
class GMMDetector(TableDetector):
    """Gaussian mixture: a row is odd if the fitted density is low there.

    The score is ``-log(density)``. Several components follow clusters and curved shapes, at
    ``n_features ** 2 / 2`` steps a row each. Rows with a wild value do not count towards them.

    One Gaussian is fitted to all the rows, and its training scores are PyOD's. With fewer
    than about ``14 * n_features ** 1.5`` rows, a new row is scored as if it were one of them.
    Any other mixture leaves a training row out of its own score.

    Parameters
    ----------
    n_components : int, default 1
        The number of components. Too few distinct rows give fewer.
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        A covariance for each component, one for all, only variances, or one variance each.
    {contamination}
    {random_state}
    degrees_of_freedom : float in [1, 1000] or None, default None
        Make the components Student's t, whose heavy tails keep outliers from widening them.
    reg_covar : float or None, default None
        Added to each variance, in the columns' own units. None: 1e-6, or that share of a
        column's variance where 1e-6 would drown it.
    tol : float, default 1e-3
        The fit ends when the mean log density gains less than this.
    max_iter : int, default 100
        The most iterations of the fit.
    n_init : int, default 1
        How many fits to make. The likeliest is kept.
    max_samples : int or None, default 20000
        The rows that a mixture is fitted to. None: all.
    {shared}

    References
    ----------
    D. Peel and G. J. McLachlan, "Robust Mixture Modelling Using the t Distribution",
    Statistics and Computing 2000.

    Examples
    --------
    >>> import numpy as np, xpod
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) + [[-6, 0], [6, 0]] * 500
    >>> xpod.GMMDetector(2, random_state=0).fit(X).predict([[6, 0], [0, 0]])
    array([0, 1])
    """

    n_components: int = 1
    covariance_type: str = "full"
    contamination: Any = 0.1
    random_state: Seed = None
    _: KW_ONLY
    degrees_of_freedom: float | None = None
    reg_covar: float | None = None
    tol: float = 1e-3
    max_iter: int = 100
    n_init: int = 1
    max_samples: int | None = 20_000

    _algorithm = gmm.fit
    _records = (gmm.GMMModel,)

    @property
    def n_iter_(self) -> int:
        """The iterations that the fit took."""
        return int(self.model_.iterations)
