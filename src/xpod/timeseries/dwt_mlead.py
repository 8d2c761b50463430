"""The DWT-MLEAD estimator."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

from xpod._typing import Array
from xpod.algorithms.series import dwt_mlead
from xpod.algorithms.series.units import Units, bounded, fit_units
from xpod.algorithms.series.windows import beside, check_length, on_backend
from xpod.backends import HOST, backend_for
from xpod.backends.base import FLOAT64
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.placement import to_device
from xpod.engine.thresholds import scores_only
from xpod.savable import require, saved_as
from xpod.timeseries.base import SeriesDetector

_HIGHEST_START = 40


@saved_as("series.wavelets")
class WaveletModel(NamedTuple):
    """What is likely at each level of the transform."""

    units: Units
    start_level: int
    levels: list[dwt_mlead.Level]

    def check_for(self, n_channels: int) -> None:
        self.units.check_for(n_channels)
        _check_start(self.start_level)
        require(isinstance(self.levels, list) and self.levels, "there are no levels")
        for level in self.levels:
            level.check_for(n_channels)
        windows = [level.window for level in self.levels]
        require(windows == sorted(windows, reverse=True), "the levels are out of order")


def _check_start(start_level: int) -> int:
    if check_count("start_level", start_level) > _HIGHEST_START:
        raise ValueError(f"start_level must be at most {_HIGHEST_START}, got {start_level}.")
    return int(start_level)


def _check_length(values: Array, start_level: int, window: int) -> None:
    check_length(values, window * 2**start_level, f"DWT-MLEAD from level {start_level}")


@saved_as("series.dwt_mlead")
@dataclass(eq=False, repr=False)
class DWTMLEADDetector(SeriesDetector):
    """DWT-MLEAD: a step is odd if it lies under unlikely wavelet coefficients at many scales.

    At each level of a Haar transform, a Gaussian is fitted to the sliding windows of the
    detail and of the approximation coefficients, and the least likely windows are events.
    A step's score is the number of events over it, or 0 if that is 1. It needs no window,
    and costs a few passes over the series. Channels are scored apart and added up, so it
    does not see a broken correlation.

    Scores are whole numbers, the same for each ``2 ** start_level`` steps. Since they tie,
    `contamination` is the most that is flagged. The training series is scored as in the paper.
    A new one is judged by Gaussians of the training series in every alignment, at the levels
    where that has enough windows, so the training series scores differently when taken as new.

    Parameters
    ----------
    start_level : int, default 3
        The finest level, whose coefficients each stand for ``2 ** start_level`` steps.
    quantile_epsilon : float in [0, 1], default 0.01
        The share of each level's training windows that are events.
    contamination, backend
        See `SeriesDetector`.

    References
    ----------
    M. Thill, W. Konen and T. Bäck, "Time Series Anomaly Detection with Discrete Wavelet
    Transforms and Maximum Likelihood Estimation", ITISE 2017.

    Examples
    --------
    >>> import numpy as np
    >>> from xpod.timeseries import DWTMLEADDetector
    >>> x = np.random.default_rng(0).normal(size=2048)
    >>> x[1200:1240] += 4
    >>> start, end, score = DWTMLEADDetector().fit(x).intervals()[0]
    >>> start <= 1200 and 1239 <= end
    True
    """

    start_level: int = 3
    quantile_epsilon: float = 0.01
    _: KW_ONLY
    contamination: Any = 0.1
    backend: str | None = None

    _record = WaveletModel

    def fit(self, X: Any, y: Any = None) -> Self:
        with scores_only():
            return super().fit(X, y)

    def set_contamination(self, contamination: Any) -> Self:
        with scores_only():
            return super().set_contamination(contamination)

    def _fit_steps(self, values: Array, executor: Executor) -> tuple[WaveletModel, Array]:
        start_level, epsilon = _check_start(self.start_level), self.quantile_epsilon
        if not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
            raise ValueError(f"quantile_epsilon must be in [0, 1], got {epsilon!r}.")
        _check_length(values, start_level, 2)
        units = fit_units(values)
        z = on_backend(units.of(values), executor)
        backend, settings = backend_for(z), {"start_level": start_level, "epsilon": float(epsilon)}
        scores = backend.compile(dwt_mlead.score_own, *settings)(z, **settings)
        levels = backend.compile(dwt_mlead.fit, *settings)(bounded(z), **settings)
        levels = [to_device(level, HOST, FLOAT64) for level in levels]
        return WaveletModel(units, start_level, levels), scores

    def _score_steps(self, values: Array, executor: Executor) -> Array:
        units, start_level, levels = self.model_
        _check_length(values, start_level, levels[0].window)
        z = on_backend(units.of(values), executor)
        score = backend_for(z).compile(dwt_mlead.score, "start_level")
        return score(z, [beside(level, z) for level in levels], start_level=start_level)
