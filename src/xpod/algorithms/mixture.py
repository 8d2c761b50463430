"""Fit a mixture of Gaussians or Student's t by expectation-maximisation (Peel and McLachlan)."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.algorithms.clustering import k_means
from xpod.config import get_config
from xpod.kernels.mixtures import Ellipsoids, Mixture, log_sum_exp, squared_lengths, surprise
from xpod.kernels.scaling import no_scaling

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
_SEED_ROUNDS = 10  # of k-means; the mixture's own rounds do the rest
_ROUNDING = 1e-11  # of a second moment: a smaller ridge would leave a covariance singular
_VANISHED = 1e-6  # a component with fewer rows than this is dropped
_LOWEST_TERM = -100.0  # below its row's highest; lower ones would bring slow, subnormal floats
_FOLDS, _SETTLING_ROUNDS = 8, 20
_MOST_CHANGE, _MOST_AMPLIFIED = 10.0, 3.0  # so that a few rows, or chance, decide little


class _Settings(NamedTuple):
    ridge: float | HostArray
    degrees: float | None
    covariance_type: str
    tol: float


class FittedMixture(NamedTuple):
    """A mixture, and how it came from the rows `z`."""

    mixture: Mixture
    iterations: int
    likelihood: float  # the mean log density of the rows
    gain: float  # how much the last iteration raised that
    settings: _Settings
    z: HostArray
    shares: HostArray  # (components, rows) each row's part in each component
    pulls: HostArray  # the same, less for a row in the tails of Student's t

    def left_out_changes(self) -> HostArray:
        """Return how much each row's surprise would grow in a fit without it."""
        return self._direct_changes() * self._amplification()

    def _amplification(self) -> float:
        """Return how far a direct change grows as the other rows move between the components.

        It is measured on some rows that are taken out together.
        """
        is_out = np.arange(len(self.z)) % _FOLDS == 0
        if len(self.z) < 2 * _FOLDS or len(self.shares) == 1:
            return 1.0
        is_alive = self.shares[:, ~is_out].sum(axis=1) > _VANISHED
        shares, pulls = (each[is_alive][:, ~is_out] for each in (self.shares, self.pulls))
        refit = partial(_iterate, self.z[~is_out], shares, pulls, self.settings)
        fits = self, refit(0), refit(_SETTLING_ROUNDS)
        out, units = self.z[is_out], no_scaling(self.z.shape[1])
        before, *after = (surprise(out, units, each.mixture) for each in fits)
        changes = np.clip(np.array(after) - before, -_MOST_CHANGE, _MOST_CHANGE)
        direct, settled = changes.mean(axis=1)
        return float(np.clip(settled / direct, 1, _MOST_AMPLIFIED)) if direct > 0 else 1.0

    def _direct_changes(self) -> HostArray:
        """Return how much each row's surprise grows when it leaves the last maximisation."""
        mixture, (n_rows, width) = self.mixture, self.z.shape
        squares = squared_lengths(self.z, no_scaling(width), mixture.ellipsoids)
        counts = self.shares.sum(axis=1, keepdims=True)
        # The centre moves away from the row, and the covariance loses the row's direction.
        stretch = 1 / _rest(self.pulls / self.pulls.sum(axis=1, keepdims=True))
        if self.settings.covariance_type == "tied":
            growth = 1 / _rest(np.array(1 / n_rows))
            farther, log_kept = self._shared_without_rows(squares, self.pulls * stretch / n_rows)
        else:
            growth = 1 / _rest(self.shares / counts)
            farther, log_kept = self._own_without_rows(squares, self.pulls * stretch / counts)
        farther, log_volume = farther * stretch**2 / growth, log_kept + width * np.log(growth)
        weight = _rest(self.shares / counts) / _rest(np.array(1 / n_rows))
        terms = mixture.peaks[:, None] + np.log(weight) - log_volume / 2 - mixture.falloff(farther)
        if len(counts) > 1:  # a component of one row is gone without it
            terms[counts - self.shares < 0.5 * self.shares] = -np.inf
        before = log_sum_exp(mixture.peaks[:, None] - mixture.falloff(squares))
        return before - log_sum_exp(terms) if n_rows > len(counts) else np.zeros(n_rows)

    # These two follow Sherman and Morrison. A row's outer product is in a covariance with some
    # weight. They return the squared distances without it, and the log of the determinant's rest.

    def _own_without_rows(self, squares: HostArray, weights: HostArray) -> tuple[HostArray, ...]:
        (centres, factors), width = self.mixture.ellipsoids, self.z.shape[1]
        if self.settings.covariance_type != "diag":
            repeats = width if self.settings.covariance_type == "spherical" else 1
            kept = _rest(weights * squares / repeats)
            return squares / kept, repeats * np.log(kept)
        farther, log_kept = np.zeros((2, *squares.shape))
        for j in range(width):  # each column is a problem of its own
            part = ((self.z[:, j] - centres[:, j, None]) * factors[:, j, j, None]) ** 2
            kept = _rest(weights * part)
            farther, log_kept = farther + part / kept, log_kept + np.log(kept)
        return farther, log_kept

    def _shared_without_rows(self, squares: HostArray, weights: HostArray) -> tuple[HostArray, ...]:
        ellipsoids, own = self.mixture.ellipsoids, self.shares.argmax(axis=0)
        from_own, weight = squares[own, np.arange(len(own))], weights.sum(axis=0)
        apart = squared_lengths(ellipsoids.centres, no_scaling(self.z.shape[1]), ellipsoids)
        along, kept = (squares + from_own - apart[:, own]) / 2, _rest(weight * from_own)
        return squares + along**2 * weight / kept, np.log(kept)


def _rest(share: HostArray) -> HostArray:
    return np.maximum(1 - share, 1e-12)  # type: ignore[no-any-return]


def fit_mixture(
    z: HostArray,
    rng: np.random.Generator,
    n_components: int,
    *,
    ridge: float | HostArray = 1e-6,
    degrees: float | None = None,
    covariance_type: str = "full",
    tol: float = 1e-3,
    max_iter: int = 100,
) -> FittedMixture:
    """Fit up to `n_components` to float64 rows near 1 in size, with no wild value.

    `ridge` is added to each column's variance. The iteration starts from k-means, and ends
    when the mean log density gains less than `tol`.
    """
    labels = k_means(z, rng, n_components, _SEED_ROUNDS)[1]
    shares = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
    return _iterate(z, shares, shares, _Settings(ridge, degrees, covariance_type, tol), max_iter)


def _iterate(
    z: HostArray, shares: HostArray, pulls: HostArray, settings: _Settings, max_iter: int
) -> FittedMixture:
    (ridge, degrees, covariance_type, tol), width = settings, z.shape[1]
    units, moments_under = no_scaling(width), moments_of(z, len(shares))
    likelihood, gain, iterations = -math.inf, math.inf, 0
    while True:
        counts, moments = shares.sum(axis=1), moments_under(pulls)
        mixture = _maximise(counts, moments, ridge, degrees, covariance_type)
        if abs(gain) < tol or iterations == max_iter:
            progress = iterations, likelihood, gain
            return FittedMixture(mixture, *progress, settings, z, shares, pulls)
        squares = squared_lengths(z, units, mixture.ellipsoids)
        shares, mean = _expect(mixture.peaks[:, None] - mixture.falloff(squares))
        likelihood, gain, iterations = mean, mean - likelihood, iterations + 1
        if not (is_alive := shares.sum(axis=1) > _VANISHED).all():
            shares, squares = shares[is_alive], squares[is_alive]
        pulls = shares if degrees is None else shares * (degrees + width) / (degrees + squares)


def _expect(terms: HostArray) -> tuple[HostArray, float]:
    """Turn log densities (components, rows) into shares. Return the mean log density too."""
    highest = terms.max(axis=0)
    terms -= highest
    np.exp(np.maximum(terms, _LOWEST_TERM, out=terms), out=terms)
    totals = terms.sum(axis=0)
    terms *= 1 / totals
    return terms, float(np.mean(highest + np.log(totals)))


def moments_of(z: HostArray, n_components: int) -> Callable[[HostArray], HostArray]:
    """Return a function from weights to the weighted sums of the outer products of (1, z)."""
    by_column = np.concat([np.ones((1, len(z))), z.T])
    size = len(by_column)
    if size > 8 * n_components or 4 * size**2 * len(z) > get_config().working_bytes // 2:
        return lambda weights: np.array([(a := by_column * w) @ a.T for w in np.sqrt(weights)])
    # With the products made once, one matrix product serves all the components.
    products, places = np.empty((size * (size + 1) // 2, len(z))), np.empty((size, size), np.intp)
    for row in range(size):
        start = row * (row + 1) // 2
        np.multiply(by_column[: row + 1], by_column[row], out=products[start : start + row + 1])
        places[row, : row + 1] = places[: row + 1, row] = np.arange(start, start + row + 1)
    return lambda weights: (weights @ products.T)[:, places]


def _maximise(
    counts: HostArray,
    moments: HostArray,
    ridge: float | HostArray,
    degrees: float | None,
    covariance_type: str,
) -> Mixture:
    sums, squares = moments[:, 0, 1:], moments[:, 1:, 1:] / counts[:, None, None]
    centres, weights = sums / moments[:, 0, :1], counts / counts.sum()
    covariances = squares - centres[:, :, None] * (sums / counts[:, None])[:, None, :]
    sizes, identity = squares.diagonal(0, 1, 2), np.eye(centres.shape[1])
    if covariance_type == "tied":
        covariances[:], sizes = np.tensordot(weights, covariances, 1), sizes.max(axis=0)
    elif covariance_type == "diag":
        covariances *= identity
    elif covariance_type == "spherical":
        covariances = covariances.diagonal(0, 1, 2).mean(axis=1)[:, None, None] * identity
        sizes = sizes.max(axis=1, keepdims=True)
    return mixture_of(weights, centres, with_ridge(covariances, ridge, sizes), degrees)


def with_ridge(covariances: HostArray, ridge: float | HostArray, sizes: HostArray) -> HostArray:
    """Add to the variances at least what rounding may have taken from second moments `sizes`."""
    added = np.maximum(ridge, _ROUNDING * np.maximum(sizes, _ROUNDING))
    return covariances + added[..., None] * np.eye(covariances.shape[-1])


def mixture_of(
    weights: HostArray, centres: HostArray, covariances: HostArray, degrees: float | None = None
) -> Mixture:
    """Return the record of these components."""
    ellipsoids = ellipsoids_of(centres, covariances)
    peaks = np.log(weights) + _log_peaks(ellipsoids, degrees)
    return Mixture(ellipsoids, peaks, None if degrees is None else np.asarray(float(degrees)))


def weights_of(mixture: Mixture) -> HostArray:
    """Return the components' shares of the whole."""
    degrees = None if mixture.degrees is None else float(mixture.degrees)
    logs = mixture.peaks - _log_peaks(mixture.ellipsoids, degrees)
    return np.exp(logs - log_sum_exp(logs))  # type: ignore[no-any-return]


def ellipsoids_of(centres: HostArray, covariances: HostArray) -> Ellipsoids:
    """Return the ellipsoids of positive definite covariances."""
    from scipy.linalg.lapack import dtrtri

    inverses = [dtrtri(root, lower=True)[0] for root in np.linalg.cholesky(covariances)]
    return Ellipsoids(centres, np.array(inverses, order="C"))


def _log_peaks(ellipsoids: Ellipsoids, degrees: float | None) -> HostArray:
    """Return the log density of each component at its centre."""
    half = ellipsoids.centres.shape[1] / 2
    constant = -half * math.log(2 * math.pi)
    if degrees is not None:
        constant = math.lgamma(degrees / 2 + half) - math.lgamma(degrees / 2)
        constant -= half * math.log(degrees * math.pi)
    return constant + np.log(ellipsoids.factors.diagonal(0, 1, 2)).sum(axis=1)  # type: ignore[no-any-return]
