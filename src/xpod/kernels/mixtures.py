"""Squared Mahalanobis distances from many centres, and the density of a mixture over them."""

import operator
from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.base import by_halves
from xpod.kernels.ensembles import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, require, saved_as

_NARROW = 32  # columns; beyond them, a matrix product does far more arithmetic than it reads


@saved_as("record.ellipsoids")
class Ellipsoids(NamedTuple):
    """A row's squared distance from each is ``|factor @ (z - centre)| ** 2``."""

    centres: Array  # (ellipsoids, columns)
    factors: Array  # (ellipsoids, columns, columns) lower triangular

    @property
    def cost(self) -> Cost:
        count, columns = self.centres.shape[-2:]
        work = count * (columns * (columns + 4) // 2 + 48)
        return Cost(work, 1, 2 * count * columns, gathers=False, has_cuda_form=columns <= _NARROW)

    def check_for(self, n_features: int) -> int:
        count, _ = check_floats("centres", self.centres, None, n_features)
        check_floats("factors", self.factors, count, n_features, n_features)
        require(not np.triu(self.factors, 1).any(), "the factors are not triangular")
        return count


@saved_as("record.mixture")
class Mixture(NamedTuple):
    """Gaussian components, or Student's t where `degrees` is given."""

    ellipsoids: Ellipsoids
    peaks: Array  # (components,) the logarithm of weight times density, at each centre
    degrees: Array | None  # () degrees of freedom: the fewer, the heavier the tails

    @property
    def cost(self) -> Cost:
        return self.ellipsoids.cost

    def falloff(self, squares: Array) -> Array:
        """Return how far a log density lies below its peak at these squared distances."""
        if self.degrees is None:
            return squares / 2
        xp, columns = backend_for(squares).xp, self.ellipsoids.centres.shape[-1]
        return (self.degrees + columns) / 2 * xp.log(1 + squares / self.degrees)

    def check_for(self, n_features: int) -> None:
        check_floats("peaks", self.peaks, self.ellipsoids.check_for(n_features))
        if self.degrees is not None:
            check_floats("degrees", self.degrees)
            require(self.degrees >= 1, "the degrees of freedom are below 1")


@primitive
def squared_lengths(X: Array, scaling: Scaling, ellipsoids: Ellipsoids) -> Array:
    """Return the squared distances as (ellipsoids, rows), held to the largest float."""
    backend = backend_for(X)
    xp = backend.xp
    z, zeros = rescale_rows(X, scaling)
    whitened = backend.matmul(z - ellipsoids.centres[:, None, :], ellipsoids.factors.mT)
    squares, largest = xp.sum(whitened * whitened, axis=2), float(xp.finfo(z.dtype).max)
    return xp.where(squares < largest, squares, largest) + zeros  # an overflow may give NaN


@primitive
def surprise(X: Array, scaling: Scaling, mixture: Mixture) -> Array:
    """Return ``-log(density)`` of each row."""
    falloff = mixture.falloff(squared_lengths(X, scaling, mixture.ellipsoids))
    return -log_sum_exp(mixture.peaks[:, None] - falloff)


def log_sum_exp(terms: Array) -> Array:
    """Return ``log(sum(exp(terms)))`` along the first axis, without overflow."""
    xp = backend_for(terms).xp
    highest = xp.max(terms, axis=0)
    return highest + xp.log(by_halves(operator.add, xp.exp(terms - highest), 0))
