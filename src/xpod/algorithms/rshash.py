"""RSHash: counts in random grids on random subspaces (Sathe and Aggarwal, 2016)."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.model import LeftOut, check_count, check_fittable, check_model_size
from xpod.algorithms.sampling import draw_samples, generator
from xpod.algorithms.scaling import fit_scaling
from xpod.backends import holder
from xpod.backends.base import Cost
from xpod.backends.rows import Rows
from xpod.kernels.cells import Grids, cell_keys, look_up
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.savable import saved_as

_KEY_BITS = 30
_LARGEST_TABLE = 2**24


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

    def count_cells(sampled: Array, *grid_draws: Array) -> tuple[Array, ...]:
        grid, values = _lay_grids(rows.take(sampled), scaling, words, *grid_draws)
        keys, order = _sort_keys(cell_keys(values, *grid[1:]))
        counts = xp.astype(_run_lengths(keys), values.dtype)
        return *grid, keys, xp.log2(1 + counts), take_own(sampled, order)

    place = rows.workplace
    xp = place.xp
    *grid, keys, values, sampled = place.map_members(
        count_cells, [place.from_host(draw) for draw in draws], size * n_features, n_jobs
    )
    table = _spread(keys[:, 0, :], values, draws.radices, capacity) if capacity else (None, None)
    return RSHashModel(scaling, Grids(*grid, keys, *table, values)), sampled  # type: ignore[call-arg]


def leave_out(model: RSHashModel, sampled: HostArray, n_rows: int) -> LeftOut:
    """Take each sampled row out of the count of its own cell."""
    values = model.grids.values
    change = values - np.log2(np.rint(np.exp2(values)) - 1)
    if sampled.shape[1] < n_rows:
        # A grid without axes tells rows apart by nothing but the luck of being sampled.
        change[model.grids.radices[:, 0, 0] == 1] = 0
    rows, which = np.unique(sampled.ravel(), return_inverse=True)
    rise = np.bincount(which, change.ravel()) / len(values)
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


def _lay_grids(
    samples: Array,
    scaling: Scaling,
    words: int,
    priorities: Array,
    widths: Array,
    shifts: Array,
    radices: Array,
) -> tuple[tuple[Array, ...], Array]:
    """Return the grids' columns, slopes, intercepts and radices, and the samples along them."""
    xp = holder(samples).xp
    count, size, n_features = samples.shape
    varies = xp.any(samples != samples[:, :1, :], axis=1)
    ranked = xp.argsort(xp.where(varies, priorities, n_features), axis=1, stable=True)
    rank = xp.broadcast_to(positions(radices.shape[1], radices), radices.shape)
    columns = xp.astype(take_own(ranked, xp.minimum(rank, n_features - 1)), xp.int32)

    values = xp.take_along_axis(samples.mT, columns[..., None], axis=1)
    values = rescale(values, Scaling(*(take(field, columns)[..., None] for field in scaling)))
    low, high = xp.min(values, axis=2), xp.max(values, axis=2)
    in_use = (radices > 1) & take_own(varies, columns)
    tiny = float(xp.finfo(values.dtype).smallest_normal)
    slopes = xp.where(in_use, 1 / xp.maximum((high - low) * widths, tiny), 0.0)
    intercepts = xp.where(in_use, shifts - low * slopes, 0.0)
    grid = columns, slopes, intercepts, xp.where(in_use, radices, 1)
    return (
        tuple(xp.reshape(field, (count, words, -1)) for field in grid),
        xp.reshape(values, (count, words, -1, size)),
    )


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


def _spread(keys: Array, values: Array, radices: HostArray, capacity: int) -> tuple[Array, Array]:
    """Lay every possible cell of every grid end to end. Entry 0 stands for cells outside."""
    backend = holder(keys)
    xp = backend.xp
    ends = 1 + np.cumsum(np.prod(radices, axis=1, dtype=np.int64))
    starts = backend.from_host(np.concat([[1], ends[:-1]]).astype(np.int32))
    occupied = xp.reshape(xp.maximum(keys, 0) + starts[:, None], (-1,))
    cells = positions(int(ends[-1]), occupied)
    entry = xp.minimum(xp.searchsorted(occupied, cells), occupied.shape[0] - 1)
    table = xp.where(take(occupied, entry) == cells, take(xp.reshape(values, (-1,)), entry), 0.0)
    spare = xp.zeros(max(0, capacity - table.shape[0]), dtype=table.dtype, device=backend.device)
    return starts, xp.concat([table, spare])
