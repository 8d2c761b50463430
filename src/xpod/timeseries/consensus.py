"""The default detector of series."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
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
from xpod.engine.executor import Executor
from xpod.messages import listed
from xpod.savable import require, saved_as
from xpod.timeseries.base import SeriesDetector
from xpod.timeseries.groups import Groups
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
        with _beside_the_kernels(series.values, self._executor) as (values, executor, own):
            model, judged = self._fit_each(_each_series(series, values, series.timeline), executor)
            scores, causes = map(own, _end_to_end(judged))
        return model, scores, causes

    def _fit_each(self, each: list[Readings], executor: Executor) -> tuple[Fleet, list[Judged]]:
        return fleet.fit(each, executor, window=given_window(self.window), seed=self.random_state)

    def _judge_series(self, series: Series) -> tuple[Array, Array | None]:
        timeline = series.timeline and series.timeline.by_the_clock_of(self._findings.timeline)
        known = self._known(series.groups)
        with _beside_the_kernels(series.values, self._executor) as (values, executor, own):
            each = _each_series(series, values, timeline)
            found = self.model_.score([each[n] for n in known], [*known.values()], executor)
            judged = dict(zip(known, found, strict=True))
            if new := [n for n in range(len(each)) if n not in known]:
                judged |= zip(new, self._fit_each([each[n] for n in new], executor)[1], strict=True)
            scores, causes = map(own, _end_to_end([judged[n] for n in range(len(each))]))
        return scores, causes if self.model_.tells_causes else None

    def _known(self, groups: Groups | None) -> dict[int, int]:
        """Return the fit's number for each new series that it had, and warn of the others."""
        fitted = self._findings.groups
        if groups is None and fitted is None:
            return {0: 0}
        if groups is None or fitted is None:
            raise ValueError("by has changed since the fit. Fit again.")
        numbers = {key: number for number, key in enumerate(fitted.keys)}
        known = {own: numbers[key] for own, key in enumerate(groups.keys) if key in numbers}
        if new := [name for own, name in enumerate(groups.names) if own not in known]:
            message = f"The fit had no series {listed(new)}. Each is judged by its own steps."
            warnings.warn(message, stacklevel=5)
        return known

    def check(self) -> None:
        """Also refuse a loaded detector whose series and names do not match."""
        super().check()
        if self.__sklearn_is_fitted__():
            count = len(groups.names) if (groups := self._findings.groups) else 1
            require(len(self.model_.baselines) == count, "a series has no model")


@contextmanager
def _beside_the_kernels(
    values: Array, executor: Executor
) -> Iterator[tuple[Array, Executor, Callable[[Array], Array]]]:
    """Yield the values and an executor for them, and what takes a result out of the context.

    JAX and PyTorch lend their arrays to NumPy or CuPy, whose kernels are far quicker.
    """
    home = backend_for(values)
    if (lender := executor.backend_for(home).lender) is None:
        yield values, executor, lambda result: result
    elif lender.is_accelerator and lender == home.lender:
        with home.lent(values) as borrowed:
            yield borrowed, replace(executor, backend=lender), home.adopt
    else:
        yield home.to_host(values), replace(executor, backend=lender), lambda result: result


def _each_series(series: Series, values: Array, timeline: Timeline | None) -> list[Readings]:
    clock = None
    if timeline is not None:
        rows, wall = slice(None) if series.order is None else series.order, timeline.wall_clock()
        clock = Clock(timeline.instants()[rows], None if wall is None else wall[rows])
    if series.groups is None:
        return [Readings(values, clock)]
    edges = np.cumulative_sum(np.bincount(series.groups.numbers), include_initial=True).tolist()
    return [Readings(values[a:b], clock and clock.part(a, b)) for a, b in pairwise(edges)]


def _end_to_end(judged: list[Judged]) -> Judged:
    return Judged(*map(backend_for(judged[0].scores).xp.concat, zip(*judged, strict=True)))
