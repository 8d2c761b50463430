"""The first ball that covers a row, in each of many small sets of balls."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import squared_distances, transposed
from xpod.kernels.ensembles import Cost, sum_members
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import take_own
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, saved_as


@saved_as("record.balls")
class Balls(NamedTuple):
    """Sets of balls in a model's units."""

    squares: Array  # (sets, balls) of the radii
    values: Array  # (sets, balls + 1) the last for a row that none covers
    centres: Array  # (sets, balls, columns)

    @property
    def cost(self) -> Cost:
        sets, balls, columns = self.centres.shape[-3:]
        return Cost(sets * balls * (columns + 2), sets, balls, gathers=False, has_cuda_form=True)

    def check_for(self, n_features: int) -> None:
        sets, balls, _ = check_floats("centres", self.centres, None, None, n_features)
        check_floats("squares", self.squares, sets, balls)
        check_floats("values", self.values, sets, balls + 1)


@primitive
def sum_covering(X: Array, scaling: Scaling, balls: Balls) -> Array:
    """Return, for each row, the sum over the sets of the value of its first ball."""
    backend = backend_for(X)
    xp, size = backend.xp, balls.squares.shape[1]
    z, zeros = rescale_rows(X, scaling)
    by_column = transposed(z)
    numbers = xp.arange(size, dtype=xp.int32, device=backend.device)[:, None]

    def first_value(squares: Array, values: Array, centres: Array) -> Array:
        is_inside = squared_distances(centres, by_column) <= squares[..., None]
        return take_own(values, backend.lowest(xp.where(is_inside, numbers, size), axis=1))

    return sum_members(first_value, zeros, balls, balls.cost)
