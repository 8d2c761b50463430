"""Euclidean distances to the nearest stored points.

Differences are taken directly. The faster-looking |a|^2 - 2ab + |b|^2 cancels near a
stored point and far from the origin, and on a GPU its matrix product may round to TF32.
"""

import math
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import holder
from xpod.backends.base import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take_own
from xpod.kernels.scaling import Scaling, rescale_rows

_COLUMNS_AT_ONCE = 16  # XLA fuses this many, and falls off a cliff at 64


class PointSets(NamedTuple):
    """Sets of points in a model's units."""

    points: Array  # (sets, points, columns)

    @property
    def cost(self) -> Cost:
        sets, points, columns = self.points.shape[-3:]
        return Cost(sets * points * (columns + 2), sets, points, gathers=False)


def square_limit(largest_float: float) -> float:
    """Return the size up to which a row's values can be squared and summed."""
    return math.sqrt(largest_float) * 2.0**-16


def _by_column(X: Array, scaling: Scaling) -> tuple[Array, Array, Array]:
    """Return the scaled rows as (columns, rows), their zeros, and how far each was shrunk.

    Seen from a row too large to square, every stored point is at the origin, so its
    distances shrink with it.
    """
    xp = holder(X).xp
    z, zeros = rescale_rows(X, scaling)
    reach = xp.max(xp.abs(z), axis=1)
    shrink = xp.maximum(reach * (1 / square_limit(xp.finfo(z.dtype).max)), 1.0)
    z = (z / shrink[:, None]).T
    return xp.reshape(xp.reshape(z, (-1,)), z.shape), zeros, shrink


def _squared_distances(points: Array, by_column: Array) -> Array:
    """Return (..., rows) for `points` (..., columns), adding one column at a time."""
    backend = holder(by_column)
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


def _root(squares: Array) -> Array:
    """Return a square root that is finite, with a gradient of 0 at 0."""
    xp = holder(squares).xp
    positive = squares > 0
    finite = xp.minimum(xp.where(positive, squares, 1.0), float(xp.finfo(squares.dtype).max))
    return xp.where(positive, xp.sqrt(finite), 0.0)


@primitive
def sum_nearest(X: Array, scaling: Scaling, sets: PointSets) -> Array:
    """Return, for each row, the sum over the sets of the distance to the nearest point."""
    backend = holder(X)
    by_column, zeros, shrink = _by_column(X, scaling)

    def nearest(points: Array) -> Array:
        return _root(backend.lowest(_squared_distances(points, by_column), axis=1))

    return backend.sum_members(nearest, zeros, sets, sets.cost) * shrink


@primitive
def neighbours(X: Array, scaling: Scaling, sets: PointSets, k: int) -> tuple[Array, Array]:
    """Return the distances and positions (rows, k) of the nearest points of the first set.

    The nearest comes first, and of equally near points the earlier.
    """
    backend = holder(X)
    xp = backend.xp
    by_column, zeros, shrink = _by_column(X, scaling)
    points = sets.points[0, ...]
    none_yet = xp.broadcast_to(xp.zeros_like(zeros)[:, None], (zeros.shape[0], k))
    largest = float(xp.finfo(zeros.dtype).max)

    def merge(best: tuple[Array, Array], tile: Array, numbers: Array) -> tuple[Array, Array]:
        fresh = xp.minimum(_squared_distances(tile, by_column).T, largest)
        squares = xp.concat([best[0], fresh], axis=1)
        found = xp.concat([best[1], xp.broadcast_to(numbers, fresh.shape)], axis=1)
        order = backend.smallest(squares, k)
        return take_own(squares, order), take_own(found, order)

    best = none_yet + xp.inf, xp.astype(none_yet, xp.int32)
    numbers = positions(points.shape[0], best[1])
    tile_size = max(k, backend.members_at_once(Cost(0, points.shape[0], 4, gathers=False)))
    squares, found = backend.fold(merge, best, (points, numbers), tile_size)
    return _root(squares) * shrink[:, None] + zeros[:, None], found
