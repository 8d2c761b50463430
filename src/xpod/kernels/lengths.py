"""The length of a row after a linear map."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import root, shrunk_rows
from xpod.kernels.ensembles import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.scaling import Scaling
from xpod.savable import check_floats, saved_as


@saved_as("record.axes")
class Axes(NamedTuple):
    """Directions to project on, none longer than 1."""

    directions: Array  # (axes, columns)

    @property
    def cost(self) -> Cost:
        axes, columns = self.directions.shape[-2:]
        return Cost(axes * (columns + 2), 1, axes, False, held=axes + columns, has_cuda_form=True)

    def check_for(self, n_features: int) -> None:
        check_floats("directions", self.directions, None, n_features)


@primitive
def projected_length(X: Array, scaling: Scaling, axes: Axes) -> Array:
    """Return, for each row, the Euclidean length of its projections."""
    backend = backend_for(X)
    z, zeros, shrink = shrunk_rows(X, scaling)
    projections = backend.matmul(z, axes.directions.T)
    return root(backend.xp.sum(projections * projections, axis=1)) * shrink + zeros
