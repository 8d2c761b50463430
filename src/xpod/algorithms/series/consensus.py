"""The default for series: two views of each window, at three scales."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from xpod._typing import HostArray, Seed
from xpod.algorithms import lesinn
from xpod.algorithms.sampling import draw_samples, generator
from xpod.algorithms.scaling import fit_scaling
from xpod.algorithms.series import autoregression
from xpod.algorithms.series.forecasts import ResidualModel, fit_residuals
from xpod.algorithms.series.period import PLAIN_WINDOW, find_period
from xpod.algorithms.series.units import fit_units
from xpod.algorithms.series.windows import (
    check_length,
    covering_means,
    moving_rms,
    moving_sums,
    streaming,
)
from xpod.backends import Backend
from xpod.data.rows import Rows
from xpod.engine.checks import check_count
from xpod.engine.executor import Executor
from xpod.engine.scorer import Scorer
from xpod.savable import check_floats, require, saved_as

_SUMMARIES = 4  # of each channel
_SUBSAMPLES, _SUBSAMPLE_SIZE = 100, 8
_STRETCHES = 16
_MOST_LAGS, _MOST_REGRESSORS, _STEPS_PER_REGRESSOR = 32, 256, 50
_FEWEST_WINDOWS = 16  # of the middle scale, side by side in a series
_LEAST_SPREAD = 1e-3  # both views are in units near 1, so anything less is no signal


@saved_as("record.consensus_scale")
class Scale(NamedTuple):
    """One window length, and what its two views usually score."""

    window: int
    summaries: lesinn.LeSiNNModel
    medians: HostArray  # (2,)
    spreads: HostArray  # (2,) from the median to the 90th percentile

    def vote(self, views: list[HostArray]) -> HostArray:
        first, second = (
            (view - median) / spread
            for view, median, spread in zip(views, self.medians, self.spreads, strict=True)
        )
        return (first + second) / 2  # type: ignore[no-any-return]

    def check_for(self, n_channels: int) -> None:
        check_count("window", self.window)
        width = self.summaries.scaling.n_features
        require(width == _SUMMARIES * n_channels, "the summaries are of other channels")
        check_floats("medians", self.medians, 2)
        check_floats("spreads", self.spreads, 2)
        require((self.spreads >= _LEAST_SPREAD).all(), "a spread is too small")


@saved_as("record.consensus")
class ConsensusModel(NamedTuple):
    """A linear forecaster, and the scales from the shortest to the longest."""

    forecast: ResidualModel
    scales: list[Scale]

    def score(self, values: HostArray, backend: Backend, n_jobs: int | None) -> HostArray:
        """Return the mean vote for each step."""
        longest = max(scale.window for scale in self.scales)
        check_length(values, longest, f"A window of {longest}")
        z, squares = (
            self.forecast.units.of(values),
            self.forecast.score(values, backend, n_jobs) ** 2,
        )
        total = np.zeros(len(z))
        for scale in self.scales:
            rarity = _rarity(scale.summaries, summarise(z, scale.window), backend, n_jobs)
            total += scale.vote(_views(rarity, squares, scale.window))
        return total / len(self.scales)

    def check_for(self, n_channels: int) -> None:
        require(isinstance(self.scales, list) and self.scales, "there are no scales")
        self.forecast.check_for(n_channels)
        for scale in self.scales:
            require(isinstance(scale, Scale), "a scale has a wrong type")
            scale.check_for(n_channels)


def middle_window(values: HostArray) -> int:
    """Return 100, or half a longer period so that the longest scale spans a whole one."""
    window = max(PLAIN_WINDOW, (find_period(values) or 0) // 2)
    return max(1, min(window, len(values) // _FEWEST_WINDOWS))


def fit(
    values: HostArray, window: int, seed: Seed, backend: Backend, n_jobs: int | None
) -> tuple[ConsensusModel, HostArray]:
    """Return a model with half, one and two times `window`, and the score of each step."""
    check_length(values, 2 * window + 1, f"A fit with windows of up to {2 * window}")
    n_steps, n_channels = values.shape
    rng, units = generator(seed), fit_units(values)
    z = units.of(values)

    regressors = min(_MOST_REGRESSORS, n_steps // _STEPS_PER_REGRESSOR)
    linear = autoregression.fit(z, max(1, min(_MOST_LAGS, window, regressors // n_channels)), rng)
    forecast, distances = fit_residuals(units, linear, linear.errors(z, backend, n_jobs), None)

    # Akaike's final prediction error: the steps that were fitted forecast better than new ones.
    fitted = min(linear.weights.shape[0] - n_channels / 2, n_steps / 2)
    squares = distances**2 * (n_steps + fitted) / (n_steps - fitted)

    scales, total = [], np.zeros(n_steps)
    for size in (max(1, window // 2), window, 2 * window):
        model, rarity = _fit_rarity(summarise(z, size), size, rng, backend, n_jobs)
        views = _views(rarity, squares, size)
        medians, highs = np.array([np.quantile(view, [0.5, 0.9]) for view in views]).T
        scales.append(Scale(size, model, medians, np.maximum(highs - medians, _LEAST_SPREAD)))
        total += scales[-1].vote(views)
    return ConsensusModel(forecast, scales), total / len(scales)


def summarise(z: HostArray, window: int) -> HostArray:
    """Return each window's mean, deviation, highest and lowest value in every channel.

    Unlike the values themselves, these do not change with where in a window something lies.
    """
    count = len(z) - window + 1
    whole = slice(window // 2, window // 2 + count)  # the filters are centred
    summaries = np.empty((count, z.shape[1], _SUMMARIES), z.dtype)
    for channel, summary in zip(z.T, summaries.transpose(1, 2, 0), strict=True):
        wide = channel.astype(np.float64)
        high, low = (ends(wide, window)[whole] for ends in (maximum_filter1d, minimum_filter1d))
        mean = np.clip(moving_sums(wide, window) / window, low, high)
        variance = np.where(high > low, moving_sums(wide * wide, window) / window - mean * mean, 0)
        for row, statistic in enumerate((mean, np.sqrt(np.maximum(variance, 0)), high, low)):
            summary[row] = statistic
    return summaries.reshape(count, -1)


def _fit_rarity(
    summaries: HostArray,
    window: int,
    rng: np.random.Generator,
    backend: Backend,
    n_jobs: int | None,
) -> tuple[lesinn.LeSiNNModel, HostArray]:
    """Fit LeSiNN, and score each stretch without the samples that overlap it.

    A window is much like one that it overlaps, and a new series would have no such help.
    """
    scaling = fit_scaling(Rows(summaries), rng, standardize=False)
    sampled = draw_samples(rng, len(summaries), min(_SUBSAMPLE_SIZE, len(summaries)), _SUBSAMPLES)
    model = lesinn.from_subsamples(summaries[sampled], scaling, standardize=False)
    parts, length = [], -(-len(summaries) // _STRETCHES)
    for start in range(0, len(summaries), length):
        is_near = (sampled > start - window) & (sampled < start + length + window - 1)
        stretch = summaries[start : start + length]
        parts.append(_rarity(_without(model, is_near), stretch, backend, n_jobs))
    return model, np.concat(parts)


def _rarity(
    model: lesinn.LeSiNNModel, summaries: HostArray, backend: Backend, n_jobs: int | None
) -> HostArray:
    return Scorer(model).score(Rows(summaries), Executor(streaming(backend), n_jobs))  # type: ignore[no-any-return]


def _without(model: lesinn.LeSiNNModel, is_near: HostArray) -> lesinn.LeSiNNModel:
    """Return the model with the marked samples replaced by copies of the others."""
    points = model.subsamples.points.copy()
    if not is_near.all():
        points[is_near] = np.resize(points[~is_near], points[is_near].shape)
    return model._replace(subsamples=model.subsamples._replace(points=points))


def _views(rarity: HostArray, squares: HostArray, window: int) -> list[HostArray]:
    """Return, for each step, how rare its windows' summaries are and how badly they forecast."""
    return [covering_means(view, window) for view in (rarity, moving_rms(squares, window))]
