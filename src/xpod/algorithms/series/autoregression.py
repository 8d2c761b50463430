"""A vector autoregression, fitted by least squares."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.units import bounded
from xpod.algorithms.series.windows import score_windows, windows_of
from xpod.backends import Backend, backend_for
from xpod.engine.checks import check_model_size
from xpod.kernels.ensembles import Cost
from xpod.savable import check_floats, require, saved_as

_MOST_WINDOWS = 2**15
_RIDGE = 1e-6  # of a channel's variance


@saved_as("record.autoregression")
class Autoregression(NamedTuple):
    """The linear map from a window to the forecast error of its last step."""

    weights: Array  # ((lags + 1) * channels, channels)

    @property
    def context(self) -> int:
        return int(self.weights.shape[0] // self.weights.shape[1] - 1)

    @property
    def cost(self) -> Cost:
        width, channels = self.weights.shape
        return Cost(8 * width * channels, 1, width, gathers=False, held=width)

    def score(self, X: Array) -> Array:
        return backend_for(X).matmul(X, self.weights)

    def errors(self, z: HostArray, backend: Backend, n_jobs: int | None) -> HostArray:
        return score_windows(self, windows_of(z, self.context + 1), backend, n_jobs)

    def check_for(self, n_channels: int) -> None:
        width, _ = check_floats("weights", self.weights, None, n_channels)
        require(width % n_channels == 0, "the weights are not for whole steps")


def fit(z: HostArray, lags: int, rng: np.random.Generator) -> Autoregression:
    """Regress each step on the `lags` before it. The constant is left in the errors."""
    channels = z.shape[1]
    check_model_size(4 * ((lags + 1) * channels) ** 2, "the number of channels")
    windows = windows_of(z, lags + 1)
    chosen = np.sort(rng.choice(len(windows), min(len(windows), _MOST_WINDOWS), replace=False))
    sample = bounded(windows[chosen]).astype(np.float64, copy=False)
    sample -= sample.mean(axis=0)
    covariance = sample.T @ sample / len(sample)
    past = covariance[:-channels, :-channels] + _RIDGE * np.eye(lags * channels)
    slopes = np.linalg.solve(past, covariance[:-channels, -channels:])
    return Autoregression(np.concat([-slopes, np.eye(channels)]))
