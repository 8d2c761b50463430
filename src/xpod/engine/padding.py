"""Fit on some of the rows while every shape stays that of all of them, as JAX needs.

The real rows are moved to the front, and the others become copies of the first, which change no
range and no nearest distance. A sample that is larger than the real rows is then all the rows
in order. So in a table and in a sample alike, the entries from `n_real` on are padding.
"""

from typing import Any

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for, is_array, to_host
from xpod.data.rows import Rows
from xpod.kernels.indexing import take
from xpod.kernels.scaling import value_limit


def checked_mask(mask: Any, rows: Rows) -> Array:
    """Return a flag for each row, where a fit on them is made."""
    if rows.home.is_lazy:
        raise TypeError("mask= takes rows in memory. Select the rows of a Dask table instead.")
    if not (is_array(mask) and backend_for(mask).is_tracing):
        mask = rows.fit_backend.from_host(to_host(mask))
    if mask.dtype != np.bool_ or mask.shape != rows.shape[:1]:
        raise ValueError(
            f"mask must hold one boolean for each of the {rows.shape[0]} rows, got "
            f"{mask.dtype} of shape {mask.shape}."
        )
    if not rows.home.is_tracing and not mask.any():
        raise ValueError("mask leaves no row to fit on.")
    return mask


def padded(rows: Rows, mask: Array) -> Rows:
    """Return the rows where `mask` is true, filled up to their full number."""
    xp = rows.fit_backend.xp
    order, n_real = xp.argsort(~mask, stable=True), xp.maximum(xp.sum(mask, dtype=xp.int32), 1)
    if not rows.home.is_tracing:  # an error names a row by its own number
        rows.subset(np.where(mask, np.arange(len(mask)), order[0])).column_range()
    moved = rows.subset(filled(order, n_real, order[0]))
    moved.n_real = n_real
    return moved


def unpadded(values: Array, mask: Array) -> Array:
    """Return a value for each row in the first order, with NaN where `mask` is false."""
    backend = backend_for(values)
    xp, mask = backend.xp, backend.hold(mask)
    places = xp.cumulative_sum(xp.astype(xp.asarray(mask), xp.int32), dtype=xp.int32) - 1
    return xp.where(mask, take(values, xp.maximum(places, 0)), xp.nan)


def filled(values: Array, n_real: Array | None, fill: Any, axis: int = 0) -> Array:
    """Return `values` with `fill` in place of the padding along an axis."""
    if n_real is None:
        return values
    xp = backend_for(values).xp
    is_real = xp.arange(values.shape[axis]) < n_real
    return xp.where(xp.reshape(is_real, (-1, *[1] * (values.ndim - 1 - axis))), values, fill)


def count_real(size: int, n_real: Array | None) -> Array:
    """Return how many of `size` entries are real."""
    return size if n_real is None else backend_for(n_real).xp.minimum(n_real, size)


def out_of_reach(points: Array, n_real: Array | None, axis: int = 0) -> Array:
    """Return points in a model's units, with the padding farther from any row than the others."""
    return filled(points, n_real, value_limit(backend_for(points).xp.finfo(points.dtype).max), axis)
