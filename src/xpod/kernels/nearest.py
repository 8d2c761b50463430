"""The distance to the nearest point of each of many small sets."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import root, shrunk_columns, squared_distances
from xpod.kernels.ensembles import Cost, sum_members
from xpod.kernels.fusion import primitive
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as


@saved_as("record.point_sets")
class PointSets(NamedTuple):
    """Sets of points in a model's units."""

    weights: Array  # (sets,)
    points: Array  # (sets, points, columns)

    @property
    def cost(self) -> Cost:
        sets, points, columns = self.points.shape[-3:]
        return Cost(sets * points * (columns + 2), sets, points, gathers=False)

    def check_for(self, n_features: int) -> None:
        sets, _, _ = check_floats("points", self.points, None, None, n_features)
        check_floats("weights", self.weights, sets)


@primitive
def sum_nearest(X: Array, scaling: Scaling, sets: PointSets) -> Array:
    """Return, for each row, the weighted sum over the sets of the distance to the nearest point."""
    backend = backend_for(X)
    by_column, zeros, shrink = shrunk_columns(X, scaling)

    def nearest(weights: Array, points: Array) -> Array:
        return weights[:, None] * root(backend.lowest(squared_distances(points, by_column), axis=1))

    return sum_members(nearest, zeros, sets, sets.cost) * shrink
