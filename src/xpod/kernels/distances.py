"""Euclidean distances, as the primitives that need them compute them.

Differences are taken directly. The faster-looking |a|^2 - 2ab + |b|^2 cancels near a
stored point and far from the origin, so `kernels.sifting` uses it only to rule points out.
"""

import math

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.fusion import primitive
from xpod.kernels.scaling import Scaling, rescale_rows

_COLUMNS_AT_ONCE = 16  # XLA fuses this many, and falls off a cliff at 64


def square_limit(largest_float: float) -> float:
    """Return the size up to which a row's values can be squared and summed."""
    return math.sqrt(largest_float) * 2.0**-16


@primitive
def shrunk_rows(X: Array, scaling: Scaling) -> tuple[Array, Array, Array]:
    """Return the scaled rows, their zeros as in `rescale_rows`, and how far each was shrunk.

    Seen from a row too large to square, every stored point is at the origin, so its
    distances shrink with it.
    """
    xp = backend_for(X).xp
    z, zeros = rescale_rows(X, scaling)
    reach = xp.max(xp.abs(z), axis=1)
    shrink = xp.maximum(reach * (1 / square_limit(xp.finfo(z.dtype).max)), 1.0)
    return z / shrink[:, None], zeros, shrink


def transposed(z: Array) -> Array:
    """Return a matrix transposed, in memory too."""
    xp = backend_for(z).xp
    return xp.reshape(xp.reshape(z.T, (-1,)), (z.shape[1], -1))


def squares_to(z: Array, points: Array) -> Array:
    """Return the squared distances (rows, any) to each row's own `points` (rows, any, columns)."""
    gaps = points - z[:, None, :]
    return finite(backend_for(z).dot(gaps, gaps))


def squared_distances(points: Array, by_column: Array) -> Array:
    """Return (..., rows) for `points` (..., columns), adding one column at a time."""
    backend = backend_for(by_column)
    xp = backend.xp

    def add(total: Array, stored: Array, given: Array) -> Array:
        for column in range(given.shape[0]):
            gaps = stored[column, ..., None] - given[column, :]
            total = total + gaps * gaps
        return total

    zeros = xp.broadcast_to(
        xp.zeros_like(by_column[0, :]), (*points.shape[:-1], by_column.shape[1])
    )
    return backend.fold(add, zeros, (xp.moveaxis(points, -1, 0), by_column), _COLUMNS_AT_ONCE)


def finite(values: Array) -> Array:
    """Return values that may have overflowed, held to the largest float. NaN stays."""
    xp = backend_for(values).xp
    largest = float(xp.finfo(values.dtype).max)
    return xp.where(values > largest, largest, values)  # XLA's minimum may drop a NaN


def root(squares: Array) -> Array:
    """Return a square root that is finite, with a gradient of 0 at 0."""
    xp = backend_for(squares).xp
    positive = squares > 0
    return xp.where(positive, xp.sqrt(finite(xp.where(positive, squares, 1.0))), 0.0)
