"""Count the rows of samples in the cells of their grids. `sampled` (grids, entries) indexes X."""

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.backends.base import FLOAT64
from xpod.kernels.cells import cell_keys
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale


@primitive
def sample_ranges(X: Array, sampled: Array) -> tuple[Array, Array]:
    """Return the lowest and the highest value (grids, columns) of each sample."""
    xp, samples = backend_for(X).xp, take(X, sampled)
    return xp.min(samples, axis=1), xp.max(samples, axis=1)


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
def fill_table(places: Array, values: Array, used: int, length: int) -> Array:
    """Return zeros, with `values` at the ascending `places`, which are all below `used`."""
    backend = backend_for(places)
    xp, cells = backend.xp, positions(used, places)
    entry = xp.minimum(xp.searchsorted(places, cells), places.shape[0] - 1)
    table = xp.where(take(places, entry) == cells, take(values, entry), 0.0)
    return xp.concat([table, xp.zeros(length - used, dtype=table.dtype, device=backend.device)])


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
