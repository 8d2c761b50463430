"""The distance to the nearest point of each of many small sets."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import root, shrunk_rows, squared_distances, squares_to, transposed
from xpod.kernels.ensembles import Cost, sum_members
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take
from xpod.kernels.scaling import Scaling
from xpod.kernels.sifting import Coarse, coarse, settle
from xpod.savable import check_floats, saved_as

_WIDE_COLUMNS = 96
# A sift gathers about three points of each set. A CPU scans many in that time, unless a gradient
# has to keep every difference.
_FEWEST_SIFTED, _FEWEST_SIFTED_ON_A_CPU = 4, 64
_FEW_POINTS = 3  # seldom do more pass a bar
_REDONE = 512  # points that are measured at once where a sift leaves doubt


@saved_as("record.point_sets")
class PointSets(NamedTuple):
    """Sets of points in a model's units."""

    weights: Array  # (sets,)
    points: Array  # (sets, points, columns)

    @property
    def cost(self) -> Cost:
        sets, points, columns = self.points.shape[-3:]
        cost = Cost(sets * points * (columns + 2), sets, points, False, has_cuda_form=True)
        if self.is_wide:
            held, searching = (
                sets * (points + 2) + 2 * columns,
                cost.work * (points >= _FEWEST_SIFTED),
            )
            return cost._replace(width=points + columns, held=held, searching=searching)
        return cost

    @property
    def is_wide(self) -> bool:
        return bool(self.points.shape[-1] >= _WIDE_COLUMNS)

    def check_for(self, n_features: int) -> None:
        sets, _, _ = check_floats("points", self.points, None, None, n_features)
        check_floats("weights", self.weights, sets)


@primitive
def sum_nearest(X: Array, scaling: Scaling, sets: PointSets) -> Array:
    """Return, for each row, the weighted sum over the sets of the distance to the nearest point."""
    z, zeros, shrink = shrunk_rows(X, scaling)
    backend = backend_for(X)
    scans_soon = not (backend.is_accelerator or backend.needs_gradient(X))
    fewest = _FEWEST_SIFTED_ON_A_CPU if scans_soon else _FEWEST_SIFTED
    is_sifted = sets.is_wide and sets.points.shape[1] >= fewest
    squares = partial(_sift, z, coarse(z)) if is_sifted else partial(_scan, transposed(z))

    def nearest(weights: Array, points: Array) -> Array:
        return weights[:, None] * root(squares(points))

    return sum_members(nearest, zeros, sets, sets.cost) * shrink


def _scan(by_column: Array, points: Array) -> Array:
    """Return the squared distances (sets, rows) to the nearest point, having measured all."""
    return backend_for(by_column).lowest(squared_distances(points, by_column), axis=1)


def _sift(z: Array, rows: Coarse, points: Array) -> Array:
    """Return the same, having measured the point with the lowest key and any that may beat it."""
    backend, (count, size, width) = backend_for(z), points.shape
    xp, points = backend.xp, backend.xp.reshape(points, (-1, width))
    fixed_z, fixed_points = backend.detach(z), backend.detach(points)
    keys = xp.reshape(rows.keys(coarse(points)), (-1, count, size))
    found = xp.astype(xp.argmin(keys, axis=2), xp.int32)
    found = found + positions(count, found) * size
    bars = rows.bars(squares_to(fixed_z, take(fixed_points, found)))
    passed = xp.reshape(xp.sum(xp.astype(keys <= bars[..., None], xp.int32), axis=2), (-1,))

    def measure(most: int, pairs: Array) -> Array:  # of a row and a set
        lowest = backend.smallest(take(xp.reshape(keys, (-1, size)), pairs), most)
        candidates = xp.astype(lowest, xp.int32) + (pairs % count * size)[:, None]
        squares = squares_to(take(fixed_z, pairs // count), take(fixed_points, candidates))
        return xp.take_along_axis(candidates, xp.argmin(squares, axis=1, keepdims=True), axis=1)

    found = xp.reshape(found, (-1, 1))
    for fewer, most in pairwise((1, _FEW_POINTS, size)):
        is_open = (passed > fewer) & (passed <= most)
        found = settle(found, is_open, partial(measure, most), max(1, _REDONE // most))
    return squares_to(z, take(points, xp.reshape(found, (-1, count)))).T
