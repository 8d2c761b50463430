"""Choose the units that a model works in."""

import math

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.model import Model
from xpod.algorithms.sampling import draw_samples
from xpod.backends import holder
from xpod.backends.rows import Rows
from xpod.kernels.scaling import Scaling, centred

# Column statistics come from a sample, so that they cost the same at any row count
# and do not depend on the order in which blocks are added up.
_MOST_ROWS = 10_000
_MOST_VALUES = 2**20
_CENTRE_ROWS = 512


def fit_scaling(rows: Rows, rng: np.random.Generator, *, standardize: bool) -> Scaling:
    """Centre the columns, and divide each by its deviation or all by one power of two."""
    n_rows, n_features = rows.shape
    size = min(n_rows, _MOST_ROWS, max(_CENTRE_ROWS, _MOST_VALUES // n_features))
    sample = rows.take(rows.workplace.from_host(draw_samples(rng, n_rows, size, 1)[0]))
    xp = rows.workplace.xp

    centre = _centre(sample[:: -(-size // _CENTRE_ROWS), :])
    coarse = _nearest_float32(centre)
    scaling = Scaling(coarse, centre - coarse, xp.ones_like(centre))
    deviations = centred(sample, scaling)

    spread = _column_spread(deviations) if standardize else _common_spread(deviations)
    if standardize and size < n_rows and (rows.workplace.is_tracing or xp.any(spread == 0)):
        # A column may vary in rows that were not sampled. Count its farthest value once.
        farthest = xp.max(xp.abs(centred(rows.column_range(), scaling)), axis=0)
        spread = xp.where(spread > 0, spread, farthest / math.sqrt(size))
    is_usable = spread >= float(xp.finfo(spread.dtype).smallest_normal)
    return scaling._replace(factor=scaling.factor / xp.where(is_usable, spread, 1.0))


def shifted(scaling: Scaling, origin: HostArray) -> Scaling:
    """Return the units whose zero lies at `origin` in the given ones."""
    residual = scaling.residual + origin / scaling.factor
    coarse = _nearest_float32(scaling.center + residual)
    return Scaling(coarse, scaling.center - coarse + residual, scaling.factor)


def no_scaling(n_features: int) -> Scaling:
    """Return the units that leave rows as they are."""
    zeros = np.zeros(n_features)
    return Scaling(zeros, zeros, zeros + 1)


def unscaled(model: Model) -> Model:
    """Return the model for rows that are already in its units."""
    return model._replace(scaling=no_scaling(model.scaling.n_features))


def _nearest_float32(values: Array) -> Array:
    xp, limit = holder(values).xp, float(np.finfo(np.float32).max)
    return xp.astype(xp.astype(xp.clip(values, -limit, limit), xp.float32), values.dtype)


def _centre(sample: Array) -> Array:
    """Return the point nearest to zero within the bulk of each column.

    Subtracting it removes a large offset but, unlike the mean, keeps the digits of small
    values in a column that also has large ones.
    """
    backend = holder(sample)
    xp = backend.xp
    ordered = xp.sort(xp.astype(sample, getattr(xp, backend.widest_float.name)).T, stable=False)
    tail = ordered.shape[1] // 16
    return xp.minimum(xp.maximum(ordered[:, tail], 0.0), ordered[:, -1 - tail])


def _column_spread(deviations: Array) -> Array:
    xp = holder(deviations).xp
    peak = xp.max(xp.abs(deviations), axis=0)  # dividing by it keeps the squares in range
    return xp.std(deviations / xp.where(peak > 0, peak, 1.0), axis=0) * peak


def _common_spread(deviations: Array) -> Array:
    """Return a power of two near a typical row's size, or 1. Dividing by it is exact."""
    xp = holder(deviations).xp
    reach = xp.max(xp.abs(deviations), axis=1)
    counted = xp.sum(xp.astype(reach > 0, reach.dtype))
    exponents = xp.log2(xp.where(reach > 0, reach, 1.0))
    return 2.0 ** xp.floor(xp.sum(exponents) / xp.maximum(counted, 1.0))
