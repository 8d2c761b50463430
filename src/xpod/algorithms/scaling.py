"""Choose the units that a model works in."""

import math

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.robust import robust_scale
from xpod.algorithms.sampling import draw_samples, drawn
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.padding import count_real, filled
from xpod.kernels.distances import transposed
from xpod.kernels.indexing import take
from xpod.kernels.scaling import Scaling, centred

# Column statistics come from a sample, so that they cost the same at any row count
# and do not depend on the order in which blocks are added up.
_MOST_ROWS = 10_000
_MOST_VALUES = 2**20
_CENTRE_ROWS = 512
_ROUGHNESS = 6  # in a wide table, rough statistics take this many times fewer rows
_CACHED_VALUES = 2**15


def fit_scaling(rows: Rows, seed: Seed, *, standardize: bool) -> Scaling:
    """Centre the columns, and divide each by its robust scale or all by one power of two."""
    return scaling_of(rows, statistics_sample(rows, seed), standardize=standardize)


def statistics_sample(rows: Rows, seed: Seed) -> Array:
    """Return the rows that column statistics come from."""
    return rows.take(statistics_positions(rows, seed))


def statistics_positions(rows: Rows, seed: Seed) -> Array:
    """Return the positions of those rows."""
    if _statistics_size(rows.shape) == rows.shape[0]:  # a traced fit then needs no draws
        return rows.fit_backend.from_host(np.arange(rows.shape[0]))
    return drawn(seed, rows, lambda rng, n_real: (draw_statistics(rng, n_real, rows.shape),))[0]


def draw_statistics(
    rng: np.random.Generator, n_real: int, shape: tuple[int, int], *, is_rough: bool = False
) -> HostArray:
    """Draw those positions, for a table of `shape` with `n_real` rows that count.

    `is_rough` takes fewer rows. That is enough for a model whose scores do not depend on units.
    """
    return draw_samples(rng, n_real, _statistics_size(shape, is_rough), 1)[0]  # type: ignore[no-any-return]


def _statistics_size(shape: tuple[int, int], is_rough: bool = False) -> int:
    enough = max(_CENTRE_ROWS, _MOST_VALUES // shape[1])
    return min(shape[0], _MOST_ROWS, enough // _ROUGHNESS if is_rough else enough)


def scaling_of(rows: Rows, sample: Array, *, standardize: bool) -> Scaling:
    """Return the units of `fit_scaling` from the `statistics_sample` of `rows`."""
    backend, size = rows.fit_backend, sample.shape[0]
    xp = backend.xp
    # A few columns at a time stay in the cache.
    step = sample.shape[1] if backend.is_tracing else -(-_CACHED_VALUES // size)
    parts = [
        _column_statistics(sample[:, start : start + step], rows.n_real, standardize)
        for start in range(0, sample.shape[1], step)
    ]
    *fields, spread = (xp.concat(part) for part in zip(*parts, strict=True))
    scaling = Scaling(*fields)
    if not standardize:
        spread = _common_spread(xp.max(spread, axis=0))
    if standardize and size < rows.shape[0] and (backend.is_tracing or xp.any(spread == 0)):
        # A column may vary in rows that were not sampled. Count its farthest value once.
        farthest = xp.max(xp.abs(centred(rows.column_range(), scaling)), axis=0)
        spread = xp.where(spread > 0, spread, farthest / math.sqrt(size))
    is_usable = spread >= float(xp.finfo(spread.dtype).smallest_normal)
    return scaling._replace(factor=scaling.factor / xp.where(is_usable, spread, 1.0))


def _column_statistics(sample: Array, n_real: Array | None, standardize: bool) -> tuple[Array, ...]:
    """Return the fields of a centring `Scaling`, and the columns' spreads or the rows' reach."""
    xp = backend_for(sample).xp
    centre, median = _centre(*spaced_and_sorted(sample, _CENTRE_ROWS, n_real))
    sample = transposed(sample).T  # each column is contiguous in memory
    coarse = _nearest_float32(centre)
    scaling = Scaling(coarse, centre - coarse, xp.ones_like(centre))
    deviations = centred(sample, scaling)
    if not standardize:
        return *scaling, xp.max(xp.abs(filled(deviations, n_real, 0.0)), axis=1)[None, :]
    deviations -= median - centre
    return *scaling, robust_scale(deviations, n_real).spread


def shifted(scaling: Scaling, origin: Array) -> Scaling:
    """Return the units whose zero lies at `origin` in the given ones."""
    residual = scaling.residual + origin / scaling.factor
    coarse = _nearest_float32(scaling.center + residual)
    return Scaling(coarse, scaling.center - coarse + residual, scaling.factor)


def in_powers_of_two(scaling: Scaling) -> Scaling:
    """Round each factor down to a power of two, by which float32 too multiplies exactly."""
    return scaling._replace(factor=np.ldexp(0.5, np.frexp(scaling.factor)[1]))


def _nearest_float32(values: Array) -> Array:
    xp, limit = backend_for(values).xp, float(np.finfo(np.float32).max)
    return xp.astype(xp.astype(xp.clip(values, -limit, limit), xp.float32), values.dtype)


def spaced_and_sorted(sample: Array, most: int, n_real: Array | None) -> tuple[Array, Array]:
    """Return up to `most` evenly spaced rows as sorted columns, and how many of them are real."""
    backend, size = backend_for(sample), count_real(sample.shape[0], n_real)
    xp, step = backend.xp, -(-size // most)
    count = -(-size // step)
    places = xp.arange(count if n_real is None else min(sample.shape[0], most)) * step
    some = take(sample, xp.minimum(places, size - 1))
    some = xp.astype(some, getattr(xp, backend.float_of(some).name), copy=False)
    ordered = xp.sort(filled(some, None if n_real is None else count, xp.inf).T, stable=False)
    return xp.astype(ordered, getattr(xp, backend.widest_float.name), copy=False), count


def _centre(ordered: Array, count: Array) -> tuple[Array, Array]:
    """Return the point nearest to zero within the bulk of each column, and the median.

    Subtracting that point removes a large offset but, unlike the mean, keeps the digits of
    small values in a column that also has large ones.
    """
    xp, tail = backend_for(ordered).xp, count // 16
    centre = xp.minimum(xp.maximum(ordered[:, tail], 0.0), ordered[:, count - 1 - tail])
    return centre, ordered[:, count // 2]


def _common_spread(reach: Array) -> Array:
    """Return a power of two near a typical row's size, or 1. Dividing by it is exact."""
    xp = backend_for(reach).xp
    counted = xp.sum(xp.astype(reach > 0, reach.dtype))
    exponents = xp.log2(xp.where(reach > 0, reach, 1.0))
    return 2.0 ** xp.floor(xp.sum(exponents) / xp.maximum(counted, 1.0))
