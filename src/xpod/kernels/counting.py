"""Count the rows of samples in the cells of their grids. `sampled` (grids, entries) indexes X."""

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.base import FLOAT64
from xpod.kernels.cells import cell_keys
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale


@primitive
def subspaces(
    X: Array, sampled: Array, priorities: Array, is_wanted: Array
) -> tuple[Array, Array, Array]:
    """Return each sample's first columns that vary, with their lowest and highest values.

    `priorities` (grids, columns) numbers the columns from 0. `is_wanted` (grids, axes) is true
    for as many first axes as need one. An axis that gets none has zeros.
    """
    xp, samples, n_features = backend_for(X).xp, take(X, sampled), X.shape[1]
    low, high = xp.min(samples, axis=1), xp.max(samples, axis=1)
    ranked = xp.argsort(xp.where(low != high, priorities, n_features), axis=1, stable=False)
    rank = xp.broadcast_to(positions(is_wanted.shape[1], ranked), is_wanted.shape)
    columns = xp.astype(take_own(ranked, xp.minimum(rank, n_features - 1)), xp.int32)
    low, high = take_own(low, columns), take_own(high, columns)
    is_used = is_wanted & (low != high)
    columns, low, high = (xp.where(is_used, a, xp.zeros_like(a)) for a in (columns, low, high))
    return columns, low, high


@primitive
def count_cells(
    X: Array, scaling: Scaling, sampled: Array, grids: tuple[Array, ...]
) -> tuple[Array, Array, Array]:
    """Return each sample's sorted keys, how many equal each, and the entry behind each.

    `grids` holds the columns, slopes, intercepts and radices of `kernels.cells.Grids`.
    """
    xp, columns = backend_for(X).xp, grids[0][..., None]
    values = take(xp.reshape(X, (-1,)), sampled[:, None, None, :] * X.shape[1] + columns)
    values = rescale(values, Scaling(*(take(field, columns) for field in scaling)))
    keys, order = sort_keys(cell_keys(values, *grids[1:]))
    return keys, _run_lengths(keys), order


@primitive
def fill_table(places: Array, values: Array, length: int) -> Array:
    """Return zeros, with `values` at the ascending `places`."""
    xp, cells = backend_for(places).xp, positions(length, places)
    entry = xp.minimum(xp.searchsorted(places, cells), places.shape[0] - 1)
    return xp.where(take(places, entry) == cells, take(values, entry), 0.0)


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Return the keys (grids, words, rows) sorted word by word, and the order that sorts them."""
    xp = backend_for(keys).xp
    words = digits = xp.unstack(keys, axis=1)
    if len(words) > 1 and backend_for(keys).widest_float is FLOAT64:  # one sort serves two words
        high, low = (xp.astype(word, xp.int64) for word in words[-2:])
        digits = *words[:-2], high * 2**32 + (low + 2**31)
    order = xp.argsort(digits[-1], axis=1, stable=False)
    for word in reversed(digits[:-1]):
        order = take_own(order, xp.argsort(take_own(word, order), axis=1, stable=True))
    return xp.stack([take_own(word, order) for word in words], axis=1), order


def _run_lengths(keys: Array) -> Array:
    """Return, for each of the sorted keys, how many are equal to it."""
    xp = backend_for(keys).xp
    count, _, size = keys.shape
    changes = xp.any(keys[..., 1:] != keys[..., :-1], axis=1)
    is_first = xp.concat([xp.ones_like(keys[:, 0, :1]), xp.astype(changes, xp.int32)], axis=1)
    run = xp.cumulative_sum(xp.reshape(is_first, (-1,)), dtype=xp.int32)
    lengths = xp.searchsorted(run, run, side="right") - xp.searchsorted(run, run)
    return xp.reshape(lengths, (count, size))
