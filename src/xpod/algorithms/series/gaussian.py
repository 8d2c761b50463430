"""A maximum-likelihood Gaussian, and how unlikely a point is under it."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.savable import check_floats, saved_as

# A direction without variance counts as having this share of the largest.
_VARIANCE_FLOOR = 1e-8
_LEAST_VARIANCE = 1e-12  # for points in units near 1


@saved_as("record.gaussian")
class Gaussian(NamedTuple):
    """One Gaussian, or several along leading axes."""

    mean: Array  # (..., 1, dimensions)
    whitening: Array  # (..., dimensions, dimensions)

    def distances(self, points: Array) -> Array:
        """Return the Mahalanobis distance of each of `points` (..., points, dimensions)."""
        backend = backend_for(points)
        white = backend.matmul(points - self.mean, self.whitening)
        return backend.xp.sqrt(backend.dot(white, white))

    def check_for(self, *leading: int, dimensions: int | None) -> int:
        dimensions = check_floats("mean", self.mean, *leading, 1, dimensions)[-1]
        check_floats("whitening", self.whitening, *leading, dimensions, dimensions)
        return dimensions


def fit_gaussian(points: Array) -> Gaussian:
    """Return the mean and covariance of `points` (..., points, dimensions)."""
    backend = backend_for(points)
    xp = backend.xp
    mean = xp.mean(points, axis=-2, keepdims=True)
    centred = points - mean
    variances, axes = xp.linalg.eigh(backend.matmul(centred.mT, centred) / points.shape[-2])
    floor = xp.maximum(_VARIANCE_FLOOR * variances[..., -1:], _LEAST_VARIANCE)
    return Gaussian(mean, axes / xp.sqrt(xp.maximum(variances, floor))[..., None, :])
