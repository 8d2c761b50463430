"""The k nearest of many stored points, found exactly and a tile at a time."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import finite, root, shrunk_columns, squared_distances
from xpod.kernels.ensembles import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take_own
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as

_TILE = 512  # stored points that are compared with a block of rows at once


@saved_as("record.reference")
class Reference(NamedTuple):
    """The points among which neighbours are sought, in a model's units."""

    points: Array  # (points, columns)

    def cost(self, k: int) -> Cost:
        points, columns = self.points.shape[-2:]
        visited = min(points, 16 * k * 2 ** min(columns, 24))  # by a search tree
        return Cost(visited * (columns + 2), 1, 2 * (k + min(points, _TILE)), False, held=2 * k)

    def check_for(self, n_features: int) -> int:
        return check_floats("points", self.points, None, n_features)[0]


@primitive
def neighbours(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    """Return the distances and positions (rows, k) of the nearest points. There must be k.

    The nearest comes first, and of equally near points the earlier.
    """
    backend = backend_for(X)
    xp = backend.xp
    by_column, zeros, shrink = shrunk_columns(X, scaling)
    none_yet = xp.broadcast_to(xp.zeros_like(zeros)[:, None], (zeros.shape[0], k))

    def merge(best: tuple[Array, Array], tile: Array, numbers: Array) -> tuple[Array, Array]:
        fresh = finite(squared_distances(tile, by_column).T)
        squares = xp.concat([best[0], fresh], axis=1)
        found = xp.concat([best[1], xp.broadcast_to(numbers, fresh.shape)], axis=1)
        order = backend.smallest(squares, k)
        return take_own(squares, order), take_own(found, order)

    best = none_yet + xp.inf, xp.astype(none_yet, xp.int32)
    numbers = positions(reference.points.shape[0], best[1])
    squares, found = backend.fold(merge, best, (reference.points, numbers), max(k, _TILE))
    return root(squares) * shrink[:, None] + zeros[:, None], found
