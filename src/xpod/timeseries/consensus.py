"""The default detector of series."""

import warnings
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from xpod._typing import Array, Seed
from xpod.algorithms.series import fleet
from xpod.algorithms.series.baseline import Readings
from xpod.algorithms.series.clear import CLEAR
from xpod.algorithms.series.clock import Clock
from xpod.algorithms.series.fleet import Fleet, Judged
from xpod.algorithms.series.period import given_window
from xpod.algorithms.series.windows import check_length
from xpod.backends import backend_for
from xpod.messages import listed
from xpod.savable import require, saved_as
from xpod.timeseries.base import SeriesDetector
from xpod.timeseries.series import Series
from xpod.timeseries.timeline import Timeline


@saved_as("series.consensus")
@dataclass(eq=False, repr=False)
class TimeSeriesDetector(SeriesDetector):
    """The default for a series: a step is odd if its windows look like no others, at any scale.

    It first takes out the daily and weekly rhythm, if the series has times. Windows of 8 to
    2,048 steps are then compared with stored ones by their statistics, their outline and their
    shape. Spikes, frozen channels, long gaps and broken correlations add to the score, and a
    trend that goes on does not. A span with a score of 10 or more is a clear case.

    Time and memory are linear in the length. The model holds the end of the training series,
    so that a short series which continues it can be scored.

    Parameters
    ----------
    window : int or "auto", default "auto"
        The middle scale. No window is longer than twice this. "auto": 128, or less in a series
        of under 1,536 steps, with windows of up to a sixth of the series.
    contamination : float in (0, 0.5] or a PyThresh object, default 0.1
        The share of training steps to flag.
    random_state : int, numpy.random.Generator or None, default 0
        It chooses the windows that others are compared with.
    by : column name or list of them, optional
        In a table of many series, the columns that tell them apart. Each series is judged by
        itself, on one scale, and their spans are ranked together.
    backend, n_jobs
        See `SeriesDetector`.

    Attributes
    ----------
    window_ : int
        The middle scale in use.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import TimeSeriesDetector
    >>> x = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.1, 3000)
    >>> x[1800] += 2
    >>> span = TimeSeriesDetector().fit(x).intervals()[0]
    >>> span.start, span.end, span.reason, span.is_clear
    (1800, 1800, 'spike', True)
    """

    window: int | str = "auto"
    contamination: Any = 0.1
    random_state: Seed = 0
    _: KW_ONLY
    by: Any = None
    backend: str | None = None
    n_jobs: int | None = None

    _record = Fleet

    @property
    def window_(self) -> int:
        return int(self.model_.window)

    @property
    def clear_threshold_(self) -> float:
        return CLEAR if self.model_.tells_causes else super().clear_threshold_

    def _fit_series(self, series: Series) -> tuple[Fleet, Array, Array]:
        series.check_channels()
        if window := given_window(self.window):
            check_length(series.values, 2 * window + 1, f"A fit with windows of up to {2 * window}")
        model, judged = self._fit_each(self._each_series(series, series.timeline))
        return model, *_end_to_end(judged)

    def _fit_each(self, each: list[Readings]) -> tuple[Fleet, list[Judged]]:
        window, seed = given_window(self.window), self.random_state
        return fleet.fit(each, self._executor, window=window, seed=seed)

    def _judge_series(self, series: Series) -> tuple[Array, Array | None]:
        timeline = series.timeline and series.timeline.by_the_clock_of(self._findings.timeline)
        each, groups, fitted = (
            self._each_series(series, timeline),
            series.groups,
            self._findings.groups,
        )
        if (groups is None) != (fitted is None):
            raise ValueError("by has changed since the fit. Fit again.")
        known = {0: 0}
        if groups is not None and fitted is not None:
            numbers = {key: number for number, key in enumerate(fitted.keys)}
            known = {own: numbers[key] for own, key in enumerate(groups.keys) if key in numbers}
        found = self.model_.score([each[own] for own in known], [*known.values()], self._executor)
        judged = dict(zip(known, found, strict=True))
        if groups and (new := [own for own in range(len(each)) if own not in known]):
            names = listed([groups.names[own] for own in new])
            warnings.warn(
                f"The fit had no series {names}. Each is judged by its own steps.", stacklevel=4
            )
            judged |= zip(new, self._fit_each([each[own] for own in new])[1], strict=True)
        scores, causes = _end_to_end([judged[own] for own in range(len(each))])
        return scores, causes if self.model_.tells_causes else None

    def _each_series(self, series: Series, timeline: Timeline | None) -> list[Readings]:
        values, home, clock = series.values, backend_for(series.values), None
        # JAX's arrays on the CPU are read in place, which spares XLA a long compilation.
        if self.backend is None and home.is_fused and (view := home.host_view(values)) is not None:
            values = view
        if timeline is not None:
            rows, wall = (
                slice(None) if series.order is None else series.order,
                timeline.wall_clock(),
            )
            clock = Clock(timeline.instants()[rows], None if wall is None else wall[rows])
        if series.groups is None:
            return [Readings(values, clock)]
        edges = np.cumulative_sum(np.bincount(series.groups.numbers), include_initial=True).tolist()
        return [Readings(values[a:b], clock and clock.part(a, b)) for a, b in pairwise(edges)]

    def check(self) -> None:
        """Also refuse a loaded detector whose series and names do not match."""
        super().check()
        if self.__sklearn_is_fitted__():
            count = len(groups.names) if (groups := self._findings.groups) else 1
            require(len(self.model_.baselines) == count, "a series has no model")


def _end_to_end(judged: list[Judged]) -> Judged:
    return Judged(*map(backend_for(judged[0].scores).xp.concat, zip(*judged, strict=True)))
