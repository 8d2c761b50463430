"""Rows after a linear map."""

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.fusion import primitive
from xpod.kernels.lengths import Axes
from xpod.kernels.scaling import Scaling, rescale_rows


@primitive
def project(X: Array, scaling: Scaling, axes: Axes) -> Array:
    """Return the projections as (rows, axes), with NaN for a row that is not finite."""
    z, zeros = rescale_rows(X, scaling)
    return backend_for(X).matmul(z, axes.directions.T) + zeros[:, None]
