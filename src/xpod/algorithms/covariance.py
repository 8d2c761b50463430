"""The mean and covariance of all the rows, except those that hold a wild value."""

from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.sampling import generator
from xpod.algorithms.scaling import scaling_of, shifted, statistics_sample
from xpod.backends import backend_for
from xpod.backends.base import FLOAT64
from xpod.data.rows import Rows
from xpod.engine.placement import DeviceCopies
from xpod.kernels.scaling import Scaling, centred, rescale

_VALUES_AT_ONCE = 2**18
_FEWEST_ROWS = 1024


class Covariance(NamedTuple):
    """Units that are centred on the mean, and the covariance in them."""

    scaling: Scaling
    matrix: HostArray
    count: int  # type: ignore[assignment]  # the rows behind it

    def principal_axes(self) -> tuple[HostArray, HostArray]:
        """Return the variances, the largest first, and the components as rows."""
        variances, components = np.linalg.eigh(self.matrix)
        return variances[::-1], components.T[::-1]


def fit_covariance(rows: Rows, *, standardize: bool) -> Covariance:
    """Read all the rows once."""
    sample = statistics_sample(rows, generator(0))
    scaling = scaling_of(rows, sample, standardize=standardize)
    z = rescale(sample, scaling)
    median = np.median(z[:: -(-len(z) // _FEWEST_ROWS)], axis=0)
    reach = robust_scale(z - median).reach
    scaling = shifted(scaling, median)
    # Where most rows hold a wild value, they must serve, with the median in its place.
    drops_rows = bool((np.abs(z - median) > reach).any(axis=1).mean() < 0.5)
    size = max(_FEWEST_ROWS, _VALUES_AT_ONCE // rows.shape[1])
    sums = rows.sum_blocks(
        partial(_moments, DeviceCopies(_Units(scaling, reach)), drops_rows), size
    )
    if not np.isfinite(sums).all():
        raise rows.not_finite_error()
    count = round(sums[0, 0])
    mean = sums[1] / count
    matrix, scaling = sums[2:] / count - np.outer(mean, mean), shifted(scaling, mean)
    if standardize:
        spread = np.sqrt(np.maximum(np.diag(matrix), 0))
        spread[spread == 0] = 1
        matrix /= np.outer(spread, spread)
        scaling = scaling._replace(factor=scaling.factor / spread)
    return Covariance(scaling, matrix * (count / max(1, count - 1)), count)


class _Units(NamedTuple):
    scaling: Scaling
    reach: Array  # (columns,) beyond which a value is wild


def _moments(copies: DeviceCopies[_Units], drops_rows: bool, block: Array) -> Array:
    """Return the number of rows, above their sum, above the sum of their outer products."""
    backend = backend_for(block)
    xp, (scaling, reach) = backend.xp, copies.on(backend, FLOAT64)
    z = centred(block, scaling)
    z *= scaling.factor
    is_wild, weights = xp.abs(z) > reach, xp.ones_like(z[:, :1])
    if backend.is_accelerator or xp.any(is_wild):  # asking a GPU would make the host wait
        if drops_rows:
            is_wild = xp.any(is_wild, axis=1, keepdims=True)
            weights = xp.astype(~is_wild, z.dtype)
        if xp.isdtype(block.dtype, "real floating"):
            is_wild = is_wild & xp.isfinite(block)  # infinity is to show
        z = xp.where(is_wild, 0.0, z)
    sums = backend.matmul(weights.T, z), backend.matmul(z.T, z)
    return xp.concat([xp.zeros_like(z[:1, :]) + xp.sum(weights), *sums])
