"""RSHash: counts in random grids on random subspaces (Sathe and Aggarwal, 2016)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.model import LeftOut, arrays_of, check_count, check_fittable, check_model_size
from xpod.algorithms.sampling import draw_samples, generator
from xpod.algorithms.scaling import fit_scaling
from xpod.backends import HOST, holder
from xpod.backends.base import Cost
from xpod.backends.rows import Rows
from xpod.kernels.cells import Grids, cell_keys, look_up
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import saved_as

_KEY_BITS = 30
_LARGEST_TABLE = 2**24
# A table within both bounds is read once for all components, not sample by sample.
_SMALL_TABLE_SAMPLES, _SMALL_TABLE_VALUES = 16, 2**21


@saved_as("record.rshash")
class RSHashModel(NamedTuple):
    """Fitted RSHash components."""

    scaling: Scaling
    grids: Grids  # a cell's value is log2(1 + count)

    @property
    def cost(self) -> Cost:
        return self.grids.cost

    def score(self, X: Array) -> Array:
        """Return the negated mean of ``log2(1 + count)``."""
        return _negated_mean(look_up(X, self.scaling, self.grids), self.grids.values.shape[0])

    def row_scorer(self) -> Callable[[bytes], float] | None:
        """Return `score` for one row of packed, finite float64, where a kernel is made for that."""
        is_narrow = any(array.dtype.char == "f" for array in arrays_of(self))
        if is_narrow or self.grids.table is None or not HOST.is_fused:
            return None
        from xpod.kernels.cpu.cells import row_look_up

        total, count = row_look_up(self.scaling, self.grids), self.grids.values.shape[0]
        return lambda row: _negated_mean(total(row), count)

    def check(self) -> None:
        self.grids.check_for(self.scaling.n_features)


def _negated_mean(total: Array, count: int) -> Array:
    return 0.0 - total / count


class _Draws(NamedTuple):
    """The random part of each component. It does not depend on the values in the data."""

    sampled: HostArray  # (components, sample size)
    priorities: HostArray  # (components, columns): the lowest varying ones are the subspace
    widths: HostArray  # (components, 1): f
    shifts: HostArray  # (components, axes), as a share of f
    radices: HostArray  # (components, axes): 1 beyond the subspace's size r


def fit(
    rows: Rows, *, seed: Seed, n_estimators: int, max_samples: int, n_jobs: int | None = None
) -> tuple[RSHashModel, Array]:
    """Return the model, and the sampled row behind each of its keys."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    count = check_count("n_estimators", n_estimators)
    size = min(check_count("max_samples", max_samples), n_rows)
    most_axes = min(n_features, max(1, size.bit_length() - 1))
    # m axes have at most size * 2 ** m cells, so this many fit in one word.
    axes = min(most_axes, max(1, _KEY_BITS - (size - 1).bit_length()))
    words = -(-most_axes // axes)
    capacity = _table_capacity(count, size, most_axes) if words == 1 else 0
    per_component = size * (2 + words) + n_features
    check_model_size(count * per_component + capacity, "n_estimators or max_samples")

    rng = generator(seed)
    scaling = fit_scaling(rows, rng, standardize=True)
    draws = _draw(rng, rows.shape, count, size, words * axes)
    rows.expect(draws.sampled)

    is_small = n_rows <= min(_SMALL_TABLE_SAMPLES * size, _SMALL_TABLE_VALUES // n_features)
    if is_small and capacity and rows.workplace is HOST and HOST.is_fused:
        grids, sampled = _count_small_table(rows, scaling, draws, capacity)
        return RSHashModel(scaling, grids), sampled

    place = rows.workplace
    *grid, keys, values, sampled = place.map_members(
        lambda *part: _count_samples(rows, scaling, words, _Draws(*part)),
        [place.from_host(draw) for draw in draws],
        size * n_features,
        n_jobs,
    )
    table = _spread(keys[:, 0, :], values, draws.radices, capacity) if capacity else (None, None)
    return RSHashModel(scaling, Grids(*grid, keys, *table, values)), sampled  # type: ignore[call-arg]


def leave_out(model: RSHashModel, sampled: HostArray, n_rows: int) -> LeftOut:
    """Take each sampled row out of the count of its own cell."""
    values = model.grids.values
    change = np.exp2(values)  # in place from here on: fresh memory costs more than the sums
    change -= 1
    np.subtract(values, np.log2(np.rint(change, out=change), out=change), out=change)
    if sampled.shape[1] < n_rows:
        # A grid without axes tells rows apart by nothing but the luck of being sampled.
        change[model.grids.radices[:, 0, 0] == 1] = 0
    which = sampled.ravel()
    if n_rows <= len(which):  # no need to sort; rows that were not sampled rise by 0
        rows = np.arange(n_rows)
    else:
        rows, which = np.unique(which, return_inverse=True)
    rise = np.bincount(which, change.ravel(), len(rows)) / len(values)
    return LeftOut(rows, lambda scores: np.minimum(scores + rise, 0))


def _draw(
    rng: np.random.Generator, shape: tuple[int, int], count: int, size: int, axes: int
) -> _Draws:
    n_rows, n_features = shape
    narrowest = min(1 / math.sqrt(size), 0.5)  # up to 4 rows, the paper's interval is empty
    widths = rng.uniform(narrowest, 1 - narrowest, (count, 1))
    limit = math.log2(size) / np.log2(np.maximum(2, 1 / widths))
    most = np.maximum(1, np.floor(limit))
    fewest = np.minimum(most, np.ceil(1 + limit / 2))
    subspace = fewest + np.floor(rng.random((count, 1)) * (most - fewest + 1))
    shifts = rng.random((count, axes))
    in_use = np.arange(axes) < np.minimum(subspace, n_features)
    radices = np.where(in_use, np.floor(1 / widths + shifts) + 1, 1).astype(np.int32)
    priorities = rng.permuted(np.tile(np.arange(n_features, dtype=np.int32), (count, 1)), axis=1)
    return _Draws(draw_samples(rng, n_rows, size, count), priorities, widths, shifts, radices)


def _count_samples(rows: Rows, scaling: Scaling, words: int, draws: _Draws) -> tuple[Array, ...]:
    """Return the grids, their samples' sorted keys, the value of each and the row behind each."""
    samples = rows.take(draws.sampled)
    xp = holder(samples).xp
    count, size, _ = samples.shape
    varies = xp.any(samples != samples[:, :1, :], axis=1)
    columns = _subspaces(varies, draws)
    values = xp.take_along_axis(samples.mT, columns[..., None], axis=1)
    values = rescale(values, Scaling(*(take(field, columns)[..., None] for field in scaling)))
    grid = _lay_grids(columns, varies, xp.min(values, axis=2), xp.max(values, axis=2), words, draws)
    keys, order = _sort_keys(cell_keys(xp.reshape(values, (count, words, -1, size)), *grid[1:]))
    counts = xp.astype(_run_lengths(keys), values.dtype)
    return *grid, keys, _cell_value(counts), take_own(draws.sampled, order)


def _cell_value(counts: Array) -> Array:
    return holder(counts).xp.log2(1 + counts)


def _count_small_table(
    rows: Rows, scaling: Scaling, draws: _Draws, capacity: int
) -> tuple[Grids, HostArray]:
    """Do as `_count_samples` and `_spread`, with their loops fused. Streams refit such tables."""
    from xpod.kernels.cpu.cells import count_cells, sample_ranges

    z = rescale(rows.take(np.arange(rows.shape[0])), scaling)
    low, high = sample_ranges(z, draws.sampled)
    varies = low < high
    columns = _subspaces(varies, draws)
    grid = _lay_grids(columns, varies, take_own(low, columns), take_own(high, columns), 1, draws)
    starts, end = _table_starts(draws.radices)
    table, value_of_count = np.zeros(max(capacity, end)), _cell_value(np.arange(len(z) + 1.0))
    keys, values, sampled = count_cells(
        np.ascontiguousarray(z.T), draws.sampled, *grid, starts, table, value_of_count
    )
    return Grids(*grid, keys, starts, table, values), sampled  # type: ignore[call-arg]


def _subspaces(varies: Array, draws: _Draws) -> Array:
    """Return the column along each axis of each grid."""
    xp, n_features, radices = holder(varies).xp, varies.shape[1], draws.radices
    ranked = xp.argsort(xp.where(varies, draws.priorities, n_features), axis=1, stable=True)
    rank = xp.broadcast_to(positions(radices.shape[1], radices), radices.shape)
    return xp.astype(take_own(ranked, xp.minimum(rank, n_features - 1)), xp.int32)


def _lay_grids(
    columns: Array, varies: Array, low: Array, high: Array, words: int, draws: _Draws
) -> tuple[Array, ...]:
    """Return the columns, slopes, intercepts and radices of grids from `low` to `high`."""
    xp = holder(low).xp
    in_use = (draws.radices > 1) & take_own(varies, columns)
    tiny = float(xp.finfo(low.dtype).smallest_normal)
    slopes = xp.where(in_use, 1 / xp.maximum((high - low) * draws.widths, tiny), 0.0)
    intercepts = xp.where(in_use, draws.shifts - low * slopes, 0.0)
    grid = columns, slopes, intercepts, xp.where(in_use, draws.radices, 1)
    return tuple(xp.reshape(field, (columns.shape[0], words, -1)) for field in grid)


def _sort_keys(keys: Array) -> tuple[Array, Array]:
    """Return the keys (grids, words, rows) sorted word by word, and the order that sorts them."""
    xp = holder(keys).xp
    words = xp.unstack(keys, axis=1)
    order = xp.argsort(words[-1], axis=1, stable=False)
    for word in reversed(words[:-1]):
        order = take_own(order, xp.argsort(take_own(word, order), axis=1, stable=True))
    return xp.stack([take_own(word, order) for word in words], axis=1), order


def _run_lengths(keys: Array) -> Array:
    """Return, for each of the sorted keys, how many are equal to it."""
    xp = holder(keys).xp
    count, _, size = keys.shape
    changes = xp.any(keys[..., 1:] != keys[..., :-1], axis=1)
    is_first = xp.concat([xp.ones_like(keys[:, 0, :1]), xp.astype(changes, xp.int32)], axis=1)
    run = xp.cumulative_sum(xp.reshape(is_first, (-1,)), dtype=xp.int32)
    lengths = xp.searchsorted(run, run, side="right") - xp.searchsorted(run, run)
    return xp.reshape(lengths, (count, size))


def _table_capacity(count: int, size: int, axes: int) -> int:
    """Return a table length that all but freak draws fit in, or 0 if that is too long.

    It depends on shapes alone, so that a refit gives arrays of the same shapes.
    """
    capacity = count * math.ceil(size**1.2 + 8) + 4 * 3**axes
    return capacity if capacity <= _LARGEST_TABLE else 0


def _table_starts(radices: HostArray) -> tuple[HostArray, int]:
    """Return where each grid's cells start in the table, and where the last grid's end."""
    ends = 1 + np.cumsum(np.prod(radices, axis=1, dtype=np.int64))
    return np.concat([[1], ends[:-1]]).astype(np.int32), int(ends[-1])


def _spread(keys: Array, values: Array, radices: HostArray, capacity: int) -> tuple[Array, Array]:
    """Lay every possible cell of every grid end to end. Entry 0 stands for cells outside."""
    backend = holder(keys)
    xp = backend.xp
    host_starts, end = _table_starts(radices)
    starts = backend.from_host(host_starts)
    occupied = xp.reshape(xp.maximum(keys, 0) + starts[:, None], (-1,))
    cells = positions(end, occupied)
    entry = xp.minimum(xp.searchsorted(occupied, cells), occupied.shape[0] - 1)
    table = xp.where(take(occupied, entry) == cells, take(xp.reshape(values, (-1,)), entry), 0.0)
    spare = xp.zeros(max(0, capacity - table.shape[0]), dtype=table.dtype, device=backend.device)
    return starts, xp.concat([table, spare])
