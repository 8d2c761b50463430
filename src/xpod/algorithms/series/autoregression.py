"""Vector autoregressions of stacked series (steps, series, channels), by least squares."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.series.gaussian import Gaussian, fit_gaussian
from xpod.algorithms.series.units import bounded, medians
from xpod.algorithms.series.windows import padded
from xpod.backends import backend_for
from xpod.engine.checks import check_model_size
from xpod.kernels.indexing import positions, take_own
from xpod.savable import check_floats, require, saved_as

_RIDGE = 1e-6  # of a channel's variance


@saved_as("record.autoregressions")
class Autoregression(NamedTuple):
    """For each series, the map from a window to the forecast error of its last step."""

    weights: Array  # (series, (lags + 1) * channels, channels)
    gaussian: Gaussian  # of the errors, with the series as a leading axis
    typical: Array  # (series,) the median distance, for steps that have no forecast

    @property
    def lags(self) -> int:
        return int(self.weights.shape[1] // self.weights.shape[2] - 1)

    def squares(self, z: Array, is_padding: Array) -> Array:
        """Return each channel's part in the squared Mahalanobis distance of each step's error."""
        backend, lags, (n_steps, _, n_channels) = backend_for(z), self.lags, z.shape
        xp, past = backend.xp, backend.xp.moveaxis(padded(z, lags, 0), 0, 1)
        errors = -self.gaussian.mean
        for lag in range(lags + 1):
            weights = self.weights[:, lag * n_channels : (lag + 1) * n_channels, :]
            errors = errors + _product(past[:, lag : lag + n_steps, :], weights)
        white = _product(errors, self.gaussian.whitening)
        parts = xp.abs(errors * _product(white, self.gaussian.whitening.mT))
        shares = parts / xp.maximum(xp.sum(parts, axis=2, keepdims=True), 1e-30)
        squares = xp.moveaxis(shares * xp.sum(white * white, axis=2, keepdims=True), 1, 0)
        is_early = padded(is_padding, lags, 0, True)[:n_steps, :, None]
        return xp.where(is_early, self.typical[:, None] ** 2 / n_channels, squares)

    def in_sample(self, n_steps: int) -> "Autoregression":
        """Return it for the steps that it was fitted to, which forecast better than new ones.

        The factor is that of Akaike's final prediction error.
        """
        width, n_channels = self.weights.shape[1:]
        fitted = min(width - n_channels / 2, n_steps / 2)
        factor = ((n_steps + fitted) / (n_steps - fitted)) ** 0.5
        gaussian = self.gaussian._replace(whitening=self.gaussian.whitening * factor)
        return Autoregression(self.weights, gaussian, self.typical * factor)

    def check_for(self, n_series: int, n_channels: int) -> None:
        _, width, _ = check_floats("weights", self.weights, n_series, None, n_channels)
        require(width % n_channels == 0, "the weights are not for whole steps")
        self.gaussian.check_for(n_series, dimensions=n_channels)
        check_floats("typical", self.typical, n_series)


def _product(left: Array, right: Array) -> Array:
    return left * right if right.shape[-1] == 1 else backend_for(left).matmul(left, right)


def fit(z: Array, starts: HostArray, lags: int, is_drifting: HostArray) -> Autoregression:
    """Regress the last step of the windows at `starts` (series, windows) on the `lags` before.

    A channel that `is_drifting` (series, channels) is measured from its value a step earlier.
    """
    backend, (_, n_series, n_channels) = backend_for(z), z.shape
    xp, width = backend.xp, (lags + 1) * n_channels
    check_model_size(4 * n_series * width**2, "the number of channels")
    first, drifts = backend.from_host(starts), backend.from_host(is_drifting[:, None, None, :])
    windows = take_own(xp.moveaxis(z, 0, 1), first[..., None] + positions(lags + 1, first))
    windows = bounded(windows - xp.where(drifts, windows[:, :, -2:-1, :], 0.0))
    sample = xp.astype(
        xp.reshape(windows, (n_series, -1, width)), getattr(xp, backend.widest_float.name)
    )
    centred = sample - xp.mean(sample, axis=1, keepdims=True)
    covariance = backend.to_host(backend.matmul(centred.mT, centred)).astype(float) / len(starts.T)

    past = covariance[:, :-n_channels, :-n_channels] + _RIDGE * np.eye(lags * n_channels)
    slopes = np.linalg.solve(past, covariance[:, :-n_channels, -n_channels:])
    weights = np.concat([-slopes, np.tile(np.eye(n_channels), (n_series, 1, 1))], axis=1)
    errors = backend.to_host(backend.matmul(sample, backend.from_host(weights))).astype(float)
    gaussian = fit_gaussian(errors)
    by_lag = weights.reshape(n_series, lags + 1, n_channels, n_channels)
    by_lag[:, -2] -= by_lag.sum(axis=1) * is_drifting[..., None]
    return Autoregression(weights, gaussian, medians(gaussian.distances(errors).T))
