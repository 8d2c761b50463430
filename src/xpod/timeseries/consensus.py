"""The default detector of series."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from xpod._typing import HostArray, Seed
from xpod.algorithms.series import consensus
from xpod.algorithms.series.period import given_window
from xpod.backends import Backend
from xpod.savable import saved_as
from xpod.timeseries.base import SeriesDetector


@saved_as("series.consensus")
@dataclass(eq=False, repr=False)
class TimeSeriesDetector(SeriesDetector):
    """The default for a series: a consensus of two views of it, each at three scales.

    One view asks how rare a window's level, spread and extremes are, by LeSiNN. The other asks
    how badly a linear autoregression forecasts the window, which shows a changed rhythm or a
    broken correlation. Each is taken at half, one and two times `window`, and a step's score
    is the mean of the six, in units where a view's median is 0 and its 90th percentile is 1.

    Time and memory are linear in the length, whatever the window. A score spreads over up to
    two windows on each side of what caused it, and peaks there.

    Parameters
    ----------
    window : int or "auto", default "auto"
        The middle scale. "auto": 100, or half the period if that is more, and at most a
        sixteenth of the series.
    contamination : float in (0, 0.5] or a PyThresh object, default 0.1
        The share of training steps to flag.
    random_state : int, numpy.random.Generator or None, default 0
        It chooses the windows that others are compared with.
    backend, n_jobs
        See `SeriesDetector`.

    Attributes
    ----------
    window_ : int
        The middle scale in use. A new series needs twice as many steps.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import TimeSeriesDetector
    >>> x = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.1, 3000)
    >>> x[1800:1850] += 1
    >>> start, end, score = TimeSeriesDetector().fit(x).intervals()[0]
    >>> start < 1800 and 1850 < end
    True
    """

    window: int | str = "auto"
    contamination: Any = 0.1
    random_state: Seed = 0
    _: KW_ONLY
    backend: str | None = None
    n_jobs: int | None = None

    _record = consensus.ConsensusModel

    @property
    def window_(self) -> int:
        return int(self.model_.scales[-1].window // 2)

    def _fit_steps(self, values: HostArray, backend: Backend) -> tuple[Any, HostArray]:
        window = given_window(self.window) or consensus.middle_window(values)
        return consensus.fit(values, window, self.random_state, backend, self.n_jobs)
