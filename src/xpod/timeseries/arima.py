"""The ARIMA estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import Array
from xpod.algorithms.series import arima
from xpod.algorithms.series.forecasts import Forecaster
from xpod.algorithms.series.units import bounded
from xpod.algorithms.series.windows import check_length
from xpod.backends import to_host
from xpod.engine.checks import check_count
from xpod.savable import saved_as
from xpod.timeseries.extra import need
from xpod.timeseries.forecasting import ForecastDetector


@saved_as("series.arima")
@dataclass(eq=False, repr=False)
class ARIMADetector(ForecastDetector):
    """ARIMA: a step is odd if a linear model of the latest steps and errors did not forecast it.

    The score is the size of the one-step error in standard deviations. Each channel has its
    own model, and their errors are judged together by the Mahalanobis distance. It follows a
    trend, and marks only the edges of a level shift. It has no seasonal terms. The first
    ``p + d`` steps get the median score.

    A fit needs the ``timeseries`` extra: statsmodels maximises the likelihood of the latest
    5,000 steps. Scoring is a recursive filter, which runs on the host and needs no extra.

    Parameters
    ----------
    order : (p, d, q) or "auto", default "auto"
        The autoregressive terms, differences and moving-average terms, at most (32, 2, 16).
        "auto": d by the KPSS test, then p up to 8 and q up to 2 by BIC.
    smoothing : int, default 1
        Score the root mean square over windows of this many steps, for lasting anomalies.
    contamination : float in (0, 0.5] or a PyThresh object, default 0.1
        The share of training steps to flag.

    Attributes
    ----------
    orders_ : list of (p, d, q)
        The order in use for each channel.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import ARIMADetector
    >>> x = np.random.default_rng(0).normal(size=1000).cumsum()
    >>> x[600:] += 8
    >>> detector = ARIMADetector().fit(x)
    >>> detector.orders_, int(detector.decision_scores_.argmax())
    ([(0, 1, 0)], 600)
    """

    order: arima.Order | str = "auto"
    _: KW_ONLY
    smoothing: int = 1
    contamination: Any = 0.1

    @property
    def orders_(self) -> list[arima.Order]:
        return [process.order for process in self.model_.forecaster.processes]

    def _fit_forecaster(self, z: Array) -> tuple[Forecaster, None]:
        order = _given_order(self.order)
        if order is not None:
            check_length(z, 2 * sum(order) + 2, f"A fit of order {order}")
        need(self, "statsmodels")
        channels = bounded(to_host(z)).T
        return arima.ARIMA([arima.fit_process(channel, order) for channel in channels]), None


def _given_order(order: Any) -> arima.Order | None:
    if isinstance(order, str) and order == "auto":
        return None
    if isinstance(order, tuple | list) and len(order) == 3:
        p, d, q = (check_count("Each part of order", part, lowest=0) for part in order)
        if all(part <= most for part, most in zip((p, d, q), arima.HIGHEST_ORDER, strict=True)):
            return p, d, q
    raise ValueError(
        f'order must be "auto" or (p, d, q) of at most {arima.HIGHEST_ORDER}, got {order!r}.'
    )
