"""The k nearest of many stored points, found exactly and a tile at a time."""

from collections.abc import Callable
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import (
    finite,
    root,
    shrunk_rows,
    squared_distances,
    squares_to,
    transposed,
)
from xpod.kernels.ensembles import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take
from xpod.kernels.scaling import Scaling
from xpod.kernels.sifting import coarse, lowest_keys, settle
from xpod.savable import check_floats, saved_as

_TILE, _SIFTED_TILE = 512, 8192  # stored points that are compared with a block of rows at once
_SIFTED_COLUMNS = 8
_REDONE_ROWS = 32


@saved_as("record.reference")
class Reference(NamedTuple):
    """The points among which neighbours are sought, in a model's units."""

    points: Array  # (points, columns)

    def cost(self, k: int) -> Cost:
        points, columns = self.points.shape[-2:]
        visited = min(points, 16 * k * 2 ** min(columns, 24))  # by a search tree
        width = 2 * (k + min(points, _TILE)) + k * columns
        if self.is_sifted(k):
            width = min(points, _SIFTED_TILE) + _candidates(k) * columns
        work = visited * (columns + 2)
        return Cost(work, 1, width, False, 2 * (k + columns), has_cuda_form=True, searching=work)

    def is_sifted(self, k: int) -> bool:
        """Return whether a matrix product is the sooner way to the `k` nearest points."""
        points, columns = self.points.shape[-2:]
        return bool(columns >= _SIFTED_COLUMNS and points >= 4 * _candidates(k))

    def check_for(self, n_features: int) -> int:
        return check_floats("points", self.points, None, n_features)[0]


@primitive
def neighbours(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    """Return the distances and positions (rows, k) of the nearest points. There must be k.

    The nearest comes first, and of equally near points the earlier.
    """
    backend = backend_for(X)
    z, zeros, shrink = shrunk_rows(X, scaling)
    # A gradient passes through the last measurement alone, and so needs nothing of the search.
    searched = backend.detach(z), backend.detach(reference.points), k
    found = _sift(*searched, zeros == 0) if reference.is_sifted(k) else _scan(*searched)
    squares, found = _measure(z, reference.points, found, k)
    return root(squares) * shrink[:, None] + zeros[:, None], found


def _candidates(k: int) -> int:
    return 2 * k + 8


def _scan(z: Array, points: Array, k: int) -> Array:
    """Return the positions of the nearest points, having measured all."""
    by_column = transposed(z)

    def squares(tile: Array) -> Array:
        return finite(squared_distances(tile, by_column).T)

    return _lowest(squares, points, backend_for(z).smallest, z[:, :1], k, _TILE)[1]


def _sift(z: Array, points: Array, k: int, is_finite: Array) -> Array:
    """Return the same, having measured all only for rows whose candidates leave doubt."""
    rows, count = coarse(z), _candidates(k)

    def keys(tile: Array) -> Array:
        return rows.keys(coarse(tile))

    lowest, candidates = _lowest(keys, points, lowest_keys, rows.values[:, :1], count, _SIFTED_TILE)
    squares, found = _measure(z, points, candidates, k)
    # No other point has a key below that of the last candidate.
    is_open = (lowest[:, -1] <= rows.bars(squares[:, -1:])[:, 0]) & is_finite
    return settle(found, is_open, lambda some: _scan(take(z, some), points, k), _REDONE_ROWS)


def _lowest(
    values_of: Callable[[Array], Array],
    points: Array,
    choose: Callable[[Array, int], Array],
    like: Array,
    count: int,
    tile: int,
) -> tuple[Array, Array]:
    """Return each row's `count` lowest ``values_of(a tile of points)``, and their positions."""
    backend = backend_for(like)
    xp = backend.xp

    def merge(best: tuple[Array, Array], numbers: Array, some: Array) -> tuple[Array, Array]:
        values = values_of(some)
        chosen = choose(values, min(count, numbers.shape[0]))
        values = xp.concat([best[0], xp.take_along_axis(values, chosen, axis=1)], axis=1)
        found = xp.concat([best[1], xp.astype(chosen, xp.int32) + numbers[0]], axis=1)
        order = backend.smallest(values, count)
        return xp.take_along_axis(values, order, axis=1), xp.take_along_axis(found, order, axis=1)

    none_yet = xp.tile(xp.zeros_like(like), (1, count))
    best = none_yet + xp.inf, xp.astype(none_yet, xp.int32)
    return backend.fold(merge, best, (positions(points.shape[0], best[1]), points), tile)


def _measure(z: Array, points: Array, candidates: Array, k: int) -> tuple[Array, Array]:
    """Return the squared distances and the positions of each row's `k` nearest candidates."""
    backend = backend_for(z)
    xp = backend.xp
    candidates = xp.sort(candidates, axis=1, stable=False)  # so that the earlier wins a tie
    squares = squares_to(z, take(points, candidates))
    order = backend.smallest(backend.detach(squares), k)
    return xp.take_along_axis(squares, order, axis=1), xp.take_along_axis(candidates, order, axis=1)
