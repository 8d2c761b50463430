"""Look rows up in grids of which only the occupied cells are stored."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.distances import transposed
from xpod.kernels.ensembles import Cost, sum_members
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import take, take_own
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, check_integers, require, saved_as


@saved_as("record.grids")
class Grids(NamedTuple):
    """Grids over a few columns each, with a value for every occupied cell.

    Along an axis, a row lies in cell ``floor(z[column] * slope + intercept)``. A cell's key
    has these numbers as mixed-radix digits, in as many int32 words as it takes to be exact.
    An axis that is not in use has slope 0 and radix 1.
    """

    columns: Array  # (grids, words, axes) int32
    slopes: Array  # (grids, words, axes)
    intercepts: Array  # (grids, words, axes)
    radices: Array  # (grids, words, axes) int32: cells along the axis
    keys: Array  # (grids, words, entries) int32, sorted word by word
    table_starts: Array | None  # (grids,) int32
    table: Array | None  # a cell's value at table_starts + key; None if it would be too large
    values: Array  # (grids, entries) the value of each of the keys

    @property
    def cost(self) -> Cost:
        grids, words, axes = self.columns.shape[-3:]
        search = 0 if self.table is not None else 32 * self.keys.shape[-1].bit_length()
        work = grids * (words * (4 * axes + search) + 16)
        return Cost(work, grids, words * axes + 2, has_cuda_form=True)

    def check_for(self, n_features: int) -> None:
        """Refuse arrays that would lead a kernel out of bounds."""
        shape = check_integers("columns", self.columns, range(n_features), None, None, None)
        check_floats("slopes", self.slopes, *shape)
        check_floats("intercepts", self.intercepts, *shape)
        check_integers("radices", self.radices, range(1, 2**24), *shape)
        cells = self.radices.prod(axis=2, dtype=float)
        require(cells.max() < 2**31, "a grid has too many cells")
        _, entries = check_floats("values", self.values, shape[0], None)
        check_integers("keys", self.keys, range(-1, 2**31 - 1), *shape[:2], entries)
        if self.table is not None or self.table_starts is not None:
            (length,) = check_floats("table", self.table, None)
            check_integers("table_starts", self.table_starts, range(length), shape[0])
            fits = shape[1] == 1 and (self.table_starts + cells[:, 0]).max() <= min(length, 2**30)
            require(fits, "a grid passes the end of the table")


def cell_keys(values: Array, slopes: Array, intercepts: Array, radices: Array) -> Array:
    """Return the keys (grids, words, rows) of `values` (grids, words, axes, rows).

    A word is -1 for a row that lies outside the grid along one of its axes.
    """
    xp = backend_for(values).xp
    position = values * slopes[..., None] + intercepts[..., None]
    within = (position >= 0) & (position < xp.astype(radices, position.dtype)[..., None])
    digits = xp.astype(xp.where(within, position, 0.0), xp.int32)
    keys, inside = digits[:, :, 0, :], within[:, :, 0, :]
    for axis in range(1, radices.shape[2]):
        keys = keys * radices[:, :, axis, None] + digits[:, :, axis, :]
        inside = inside & within[:, :, axis, :]
    return xp.where(inside, keys, -1)


def count_keys_below(sorted_keys: Array, keys: Array) -> Array:
    """Return how many of a grid's `sorted_keys` come before each of its `keys`: (grids, rows)."""
    xp = backend_for(keys).xp
    entries = sorted_keys.shape[2]
    count = xp.zeros_like(keys[:, 0, :])
    for bit in reversed(range(entries.bit_length())):
        trial = xp.minimum(count + 2**bit, entries)
        before = xp.zeros_like(count, dtype=xp.bool)
        for word in reversed(range(keys.shape[1])):
            stored, wanted = take_own(sorted_keys[:, word, :], trial - 1), keys[:, word, :]
            before = (stored < wanted) | ((stored == wanted) & before)
        count = xp.where(before, trial, count)
    return count


def _search(sorted_keys: Array, values: Array, keys: Array) -> Array:
    xp = backend_for(keys).xp
    entry = xp.minimum(count_keys_below(sorted_keys, keys), sorted_keys.shape[2] - 1)
    found = take_own(values, entry)
    for word in range(keys.shape[1]):
        found = xp.where(take_own(sorted_keys[:, word, :], entry) == keys[:, word, :], found, 0.0)
    return found


@primitive
def look_up(X: Array, scaling: Scaling, grids: Grids) -> Array:
    """Return, for each row, the sum over the grids of its cell's value; an empty cell has 0."""
    backend = backend_for(X)
    xp = backend.xp
    z, zeros = rescale_rows(X, scaling)
    by_column = transposed(z)

    def cell_values(*arrays: Array) -> Array:
        group = Grids(*arrays)
        values = take(by_column, group.columns)
        keys = cell_keys(values, group.slopes, group.intercepts, group.radices)
        if group.table_starts is None:
            return _search(group.keys, group.values, keys)
        key = keys[:, 0, :]
        return take(grids.table, xp.where(key < 0, 0, key + group.table_starts[:, None]))

    return sum_members(cell_values, zeros, grids._replace(table=None), grids.cost)
