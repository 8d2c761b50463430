"""The mean and covariance of all the rows, except those that hold a wild value."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.algorithms.scaling import scaling_of, shifted, statistics_sample
from xpod.algorithms.tame import drops_wild_rows, median_and_reach
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.padding import filled
from xpod.engine.placement import DeviceCopies
from xpod.kernels.scaling import Scaling, centred, rescale

_VALUES_AT_ONCE = 2**18
_FEWEST_ROWS = 1024


class Covariance(NamedTuple):
    """Units that are centred on the mean, and the covariance in them."""

    scaling: Scaling
    matrix: Array
    count: Any  # the rows behind it: an int, unless it is traced

    def principal_axes(self) -> tuple[Array, Array]:
        """Return the variances, the largest first, and the components as rows."""
        variances, components = backend_for(self.matrix).xp.linalg.eigh(self.matrix)
        return variances[::-1], components.T[::-1]


def fit_covariance(rows: Rows, *, standardize: bool) -> Covariance:
    """Read all the rows once."""
    xp, sample = rows.fit_backend.xp, statistics_sample(rows, 0)
    scaling = scaling_of(rows, sample, standardize=standardize)
    z = rescale(sample, scaling)
    median, reach = median_and_reach(z, rows.n_real)
    drops_rows = drops_wild_rows(xp.abs(z - median) > reach, rows.n_real)
    scaling = shifted(scaling, median)
    sums = _summed_moments(rows, _Units(scaling, reach, xp.asarray(drops_rows)))
    count = sums[0, 0] if rows.home.is_tracing else round(sums[0, 0])
    mean = sums[1] / count
    matrix, scaling = sums[2:] / count - xp.outer(mean, mean), shifted(scaling, mean)
    if standardize:
        variances = xp.diagonal(matrix)
        spread = xp.sqrt(xp.where(variances > 0, variances, 1.0))
        matrix = matrix / xp.outer(spread, spread)
        scaling = scaling._replace(factor=scaling.factor / spread)
    return Covariance(scaling, matrix * (count / xp.maximum(1, count - 1)), count)


class _Units(NamedTuple):
    scaling: Scaling
    reach: Array  # (columns,) beyond which a value is wild
    drops_rows: Array  # () whether a row with such a value is left out


def _summed_moments(rows: Rows, units: _Units) -> Array:
    moments = partial(_moments, DeviceCopies(units))
    if rows.home.is_tracing:
        return moments(rows.array, rows.n_real)
    real = rows if rows.n_real is None else rows.subset(np.arange(rows.n_real))
    sums = real.sum_blocks(moments, max(_FEWEST_ROWS, _VALUES_AT_ONCE // rows.shape[1]))
    if not np.isfinite(sums).all():
        raise rows.not_finite_error()
    return sums


def _moments(copies: DeviceCopies[_Units], block: Array, n_real: Array | None = None) -> Array:
    """Return the number of rows, above their sum, above the sum of their outer products."""
    backend = backend_for(block)
    xp, (scaling, reach, drops_rows) = backend.xp, copies.on(backend, backend.widest_float)
    z = centred(block, scaling)
    z *= scaling.factor
    is_wild, weights = xp.abs(z) > reach, xp.ones_like(z[:, :1])
    # Asking a GPU would make the host wait.
    if backend.is_accelerator or backend.is_tracing or xp.any(is_wild):
        is_dropped = filled(xp.any(is_wild, axis=1, keepdims=True) & drops_rows, n_real, True)
        is_wild, weights = is_wild | is_dropped, xp.astype(~is_dropped, z.dtype)
        if xp.isdtype(block.dtype, "real floating"):
            is_wild = is_wild & xp.isfinite(block)  # infinity is to show
        z = xp.where(is_wild, 0.0, z)
    sums = backend.matmul(weights.T, z), backend.matmul(z.T, z)
    return xp.concat([xp.zeros_like(z[:1, :]) + xp.sum(weights), *sums])
