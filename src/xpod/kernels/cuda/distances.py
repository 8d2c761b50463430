"""Scale rows of any width in one pass. Neighbouring threads share a row."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import distances as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import (
    across_lanes,
    lanes_for,
    lower,
    plus,
    rawkernel,
    start,
    thread_number,
    variable,
)
from xpod.kernels.cuda.tiles import flat_rows, scaled_value, units_of
from xpod.kernels.scaling import Scaling


@checked_against(portable.shrunk_rows)
def shrunk_rows(X: Array, scaling: Scaling) -> tuple[Array, Array, Array]:
    """Fused form of `kernels.distances.shrunk_rows`."""
    return scaled_rows(X, scaling, portable.square_limit(np.finfo(scaling.factor.dtype).max))


def scaled_rows(X: Array, scaling: Scaling, limit: float) -> tuple[Array, Array, Array]:
    """Return `shrunk_rows`, where a row is shrunk to `limit`. No value is -0.0."""
    xp, dtype, (n_rows, width) = backend_for(X).xp, scaling.factor.dtype, X.shape
    z, zeros, shrinks = (xp.empty(size, dtype=dtype) for size in (X.size, n_rows, n_rows))
    rows, lanes = (flat_rows(X, dtype), np.int64(n_rows), np.int32(width)), lanes_for(width)
    built = _build(dtype.type, lanes)
    start(built, n_rows * lanes, *rows, units_of(scaling), dtype.type(1 / limit), z, zeros, shrinks)
    return z.reshape(X.shape), zeros, shrinks


@cache
def _build(real: Any, lanes: int) -> Any:
    scaled, total, lowest = (
        scaled_value(real),
        across_lanes(plus, lanes),
        across_lanes(lower, lanes),
    )

    @rawkernel
    def scale_rows(
        X: Array,
        n_rows: Any,
        width: Any,
        units: Array,
        per_limit: Any,
        rows: Array,
        zeros: Array,
        shrinks: Array,
    ) -> None:
        row, lane = thread_number() // lanes, np.int32(jit.threadIdx.x) % lanes
        end = width if row < n_rows else 0  # all threads must reach the shuffles
        zero, reach = variable(real(0)), variable(real(0))
        for column in range(lane, end, lanes):
            z, spoilt = scaled(X[row * width + column], units, column, width)
            zero, reach = zero + spoilt, max(reach, z, -z)
        zero, shrink = total(zero), max(-lowest(-reach) * per_limit, real(1))
        for column in range(lane, end, lanes):
            z, _ = scaled(X[row * width + column], units, column, width)
            rows[row * width + column] = z / shrink if z != 0 and zero == 0 else real(0)
        if lane == 0 and row < n_rows:
            zeros[row], shrinks[row] = zero, shrink if zero == 0 else real(1)

    return scale_rows
