"""The Random Black Forest estimator."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import generator
from xpod.algorithms.series import black_forest
from xpod.algorithms.series.forecasts import Forecaster, held_out
from xpod.algorithms.series.period import choose_window
from xpod.algorithms.series.windows import check_length
from xpod.engine.checks import check_count
from xpod.savable import saved_as
from xpod.timeseries.forecasting import ForecastDetector

_DEEPEST = 16


@saved_as("series.black_forest")
@dataclass(eq=False, repr=False)
class RandomBlackForestDetector(ForecastDetector):
    """Random Black Forest: a step is odd if forests that read its lags did not forecast it.

    Each random forest gets a bootstrap sample of the steps and a random share of the lagged
    columns, and all their trees are averaged. The score is the Mahalanobis distance of the
    error, under a Gaussian fitted to the errors on a held-out fifth of the steps. Trees do not
    forecast beyond the values they have seen, so a new level stays odd, and so does a trend.
    The first `window` steps get the median score.

    scikit-learn grows the trees, each on at most 1,024 steps, and xpod's own kernel descends
    them.

    Parameters
    ----------
    window : int or "auto", default "auto"
        The number of lags. "auto": the period of the series, or 100 if it has none.
    n_estimators : int, default 10
        The number of forests.
    n_trees : int, default 10
        The trees in each.
    column_share : float in (0, 1], default 0.5
        The share of the ``window * n_channels`` columns that each forest gets.
    max_depth : int, default 8
        At most 16.
    smoothing : int, default 1
        Score the root mean square over windows of this many steps, for lasting anomalies.
    contamination, random_state, backend, n_jobs
        See `SeriesDetector`.

    Attributes
    ----------
    window_ : int
        The window in use.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import RandomBlackForestDetector
    >>> x = np.arange(1000) % 20 + np.random.default_rng(0).normal(0, 0.1, 1000)
    >>> x[615] = 3  # an ordinary value, at the wrong moment
    >>> int(RandomBlackForestDetector(random_state=0).fit(x).decision_scores_.argmax())
    615
    """

    window: int | str = "auto"
    _: KW_ONLY
    n_estimators: int = 10
    n_trees: int = 10
    column_share: float = 0.5
    max_depth: int = 8
    smoothing: int = 1
    contamination: Any = 0.1
    random_state: Seed = None
    backend: str | None = None
    n_jobs: int | None = None

    @property
    def window_(self) -> int:
        return int(self.model_.forecaster.context)

    def _fit_forecaster(self, z: Array) -> tuple[Forecaster, HostArray]:
        window, share = choose_window(self.window, z), self.column_share
        check_length(z, window + 2, f"A fit with a window of {window}")
        if not (isinstance(share, Real) and 0 < share <= 1):
            raise ValueError(f"column_share must be in (0, 1], got {share!r}.")
        if check_count("max_depth", self.max_depth) > _DEEPEST:
            raise ValueError(f"max_depth must be at most {_DEEPEST}, got {self.max_depth}.")
        is_unseen = held_out(z.shape[0], window)
        forest = black_forest.fit(
            z,
            window + np.flatnonzero(~is_unseen[window:]),
            self._executor,
            window=window,
            n_forests=check_count("n_estimators", self.n_estimators),
            n_trees=check_count("n_trees", self.n_trees),
            column_share=float(share),
            depth=int(self.max_depth),
            rng=generator(self.random_state),
        )
        return forest, is_unseen
