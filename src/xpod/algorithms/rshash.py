"""RSHash: counts in random grids on random subspaces (Sathe and Aggarwal, 2016)."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import draw_samples, drawn, generator, sample_reader
from xpod.algorithms.scaling import draw_statistics, scaling_of
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_fittable, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.engine.padding import count_real
from xpod.engine.runners import runner_for
from xpod.kernels.cells import Grids, look_up
from xpod.kernels.counting import count_cells, fill_table, subspaces
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import saved_as

_KEY_BITS = 30
_LARGEST_TABLE = 2**24
_KEPT_DRAWS = 16  # enough for the sizes that a growing window passes through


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
        return 0.0 - look_up(X, self.scaling, self.grids) / self.grids.values.shape[0]

    def check(self) -> None:
        self.grids.check_for(self.scaling.n_features)


class _Draws(NamedTuple):
    """The random part of each component. It does not depend on the values in the data."""

    sampled: HostArray  # (components, sample size)
    priorities: HostArray  # (components, columns): the lowest varying ones are the subspace
    widths: HostArray  # (components, 1): f
    shifts: HostArray  # (components, axes), as a share of f
    radices: HostArray  # (components, axes): 1 beyond the subspace's size r


class _Sizes(NamedTuple):
    components: int
    size: int  # of a sample
    words: int  # in a key
    axes: int  # in all words together
    capacity: int  # of the table of cells; 0 for none


def fit(
    rows: Rows, executor: Executor, *, seed: Seed, n_estimators: int, max_samples: int
) -> Fit[RSHashModel]:
    """Lay a random grid over each sample, and count its rows."""
    check_fittable(rows)
    sizes = _checked_sizes(rows.shape, n_estimators, max_samples)
    for_statistics, *fields = drawn(seed, rows, partial(_draw, rows.shape, sizes))
    scaling, draws = scaling_of(rows, rows.take(for_statistics), standardize=True), _Draws(*fields)
    read, gathered = sample_reader(rows, draws.sampled)

    def count_group(*group: Array) -> tuple[Array, ...]:
        return _count(*read(group[0]), scaling, sizes.words, _Draws(*group), rows.n_real)

    *grid, keys, values, sampled = runner_for(rows.fit_backend).map_members(
        count_group, draws, sizes.size * gathered + rows.shape[1], executor.n_jobs
    )
    capacity = sizes.capacity
    table = _spread(keys[:, 0, :], values, draws.radices, capacity) if capacity else (None, None)
    model = RSHashModel(scaling, Grids(*grid, keys, *table, values))  # type: ignore[call-arg]
    return Fit(model, partial(_training_scores, model, rows, executor, sampled))


def window_grids(
    X: HostArray, scaling: Scaling, *, seed: int, n_estimators: int, max_samples: int
) -> tuple[HostArray, tuple[HostArray, ...]] | None:
    """Return the samples and the grids that `fit` would lay, for a stream to count by itself.

    The grids are in the units of `scaling`. None means that they have too many cells for a table.
    """
    sizes = _checked_sizes(X.shape, n_estimators, max_samples)
    if not sizes.capacity:
        return None
    draws = _kept_draws(seed, X.shape, sizes)
    return draws.sampled, _grids(X, draws.sampled, scaling, sizes.words, draws)


@lru_cache(maxsize=_KEPT_DRAWS)
def _kept_draws(seed: int, shape: tuple[int, int], sizes: _Sizes) -> _Draws:
    """Return the draws of `fit`. They are the same at each refit on a full window."""
    draws = _Draws(*_draw(shape, sizes, generator(seed), shape[0])[1:])
    return draws._replace(sampled=draws.sampled.astype(np.int32))


def _checked_sizes(shape: tuple[int, int], n_estimators: int, max_samples: int) -> _Sizes:
    count = check_count("n_estimators", n_estimators)
    sizes = _sizes(count, min(check_count("max_samples", max_samples), shape[0]), shape[1])
    per_component = sizes.size * (2 + sizes.words) + shape[1]
    check_model_size(count * per_component + sizes.capacity, "n_estimators or max_samples")
    return sizes


def _sizes(count: int, size: int, n_features: int) -> _Sizes:
    most_axes = min(n_features, max(1, size.bit_length() - 1))
    # m axes have at most size * 2 ** m cells, so this many fit in one word.
    axes = min(most_axes, max(1, _KEY_BITS - (size - 1).bit_length()))
    words = -(-most_axes // axes)
    capacity = _table_capacity(count, size, most_axes) if words == 1 else 0
    return _Sizes(count, size, words, words * axes, capacity)


def _training_scores(model: RSHashModel, rows: Rows, executor: Executor, sampled: Array) -> Array:
    """Take each row out of the count of its own cell. `sampled` is the row behind each key."""
    xp, values = rows.fit_backend.xp, model.grids.values
    changes = values - xp.log2(xp.round(xp.exp(values * math.log(2)) - 1))
    # A grid without axes tells rows apart by nothing but the luck of being sampled.
    is_luck = sampled.shape[1] < count_real(rows.shape[0], rows.n_real)
    changes = xp.where(is_luck & (model.grids.radices[:, 0, :1] == 1), 0.0, changes)

    def apply(scores: Array, change: Array) -> Array:
        return xp.minimum(scores + change / values.shape[0], 0.0)

    return with_member_changes(model, rows, executor, sampled, changes, apply)


def _draw(
    shape: tuple[int, int], sizes: _Sizes, rng: np.random.Generator, n_real: int
) -> tuple[HostArray, ...]:
    """Return the positions for the column statistics, and then the fields of `_Draws`."""
    count, n_features = sizes.components, shape[1]
    for_statistics = draw_statistics(rng, n_real, shape, is_rough=True)
    real = _sizes(count, min(sizes.size, n_real), n_features)
    cells = _draw_cells(rng, real, n_features)
    while 0 < real.capacity <= np.prod(cells[-1], axis=1, dtype=np.int64).sum():
        cells = _draw_cells(rng, real, n_features)
    priorities = rng.permuted(np.tile(np.arange(n_features, dtype=np.int32), (count, 1)), axis=1)
    return for_statistics, draw_samples(rng, n_real, sizes.size, count), priorities, *cells


def _draw_cells(rng: np.random.Generator, sizes: _Sizes, n_features: int) -> tuple[HostArray, ...]:
    """Return the widths, shifts and radices."""
    count, size, axes = sizes.components, sizes.size, sizes.axes
    narrowest = min(1 / math.sqrt(size), 0.5)  # up to 4 rows, the paper's interval is empty
    widths = rng.uniform(narrowest, 1 - narrowest, (count, 1))
    limit = math.log2(size) / np.log2(np.maximum(2, 1 / widths))
    most = np.maximum(1, np.floor(limit))
    fewest = np.minimum(most, np.ceil(1 + limit / 2))
    subspace = fewest + np.floor(rng.random((count, 1)) * (most - fewest + 1))
    shifts = rng.random((count, axes))
    in_use = np.arange(axes) < np.minimum(subspace, n_features)
    return widths, shifts, np.where(in_use, np.floor(1 / widths + shifts) + 1, 1).astype(np.int32)


def _count(
    X: Array, members: Array, scaling: Scaling, words: int, draws: _Draws, n_real: Array | None
) -> tuple[Array, ...]:
    """Return the grids, their sorted keys, the value of each and the training row behind each.

    `members` is where X holds the sampled rows.
    """
    xp, size = backend_for(X).xp, members.shape[1]
    grid = _grids(X, members, scaling, words, draws)
    keys, counts, order = count_cells(X, scaling, members, grid)
    if n_real is not None:  # the padding lies in the cell of the first row
        first = xp.take_along_axis(keys, xp.argmin(order, axis=1)[:, None, None], axis=2)
        counts = counts - xp.where(
            xp.all(keys == first, axis=1), size - count_real(size, n_real), 0
        )
    values = xp.log2(1 + xp.astype(counts, grid[1].dtype))
    return *grid, keys, values, take_own(draws.sampled, order)


def _grids(
    X: Array, members: Array, scaling: Scaling, words: int, draws: _Draws
) -> tuple[Array, ...]:
    """Return the columns, slopes, intercepts and radices of a grid over each sample's range."""
    xp = backend_for(X).xp
    columns, low, high = subspaces(X, members, draws.priorities, draws.radices > 1)
    in_use, own = low != high, Scaling(*(take(field, columns) for field in scaling))
    low, high = rescale(low, own), rescale(high, own)
    tiny = float(xp.finfo(low.dtype).smallest_normal)
    slopes = xp.where(in_use, 1 / xp.maximum((high - low) * draws.widths, tiny), 0.0)
    intercepts = xp.where(in_use, draws.shifts - low * slopes, 0.0)
    grid = columns, slopes, intercepts, xp.where(in_use, draws.radices, 1)
    return tuple(xp.reshape(field, (columns.shape[0], words, -1)) for field in grid)


def _table_capacity(count: int, size: int, axes: int) -> int:
    """Return a table length that all but freak draws fit in, or 0 if that is too long.

    It depends on shapes alone, so that a refit gives arrays of the same shapes. A freak is
    drawn again.
    """
    capacity = count * math.ceil(size**1.2 + 8) + 4 * 3**axes
    return capacity if capacity <= _LARGEST_TABLE else 0


def _spread(keys: Array, values: Array, radices: Array, capacity: int) -> tuple[Array, Array]:
    """Lay every possible cell of every grid end to end. Entry 0 stands for cells outside."""
    xp = backend_for(keys).xp
    cells = xp.prod(radices, axis=1, dtype=xp.int32)
    starts = 1 + xp.cumulative_sum(cells, dtype=xp.int32) - cells
    places = xp.reshape(xp.maximum(keys, 0) + starts[:, None], (-1,))
    return starts, fill_table(places, xp.reshape(values, (-1,)), capacity)
