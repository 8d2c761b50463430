"""The Extended Isolation Forest (Hariri, Carrasco Kind and Brunner, 2021)."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray, Seed
from xpod.algorithms.sampling import draw_samples, drawn, generator, sample_reader
from xpod.algorithms.scaling import draw_statistics, scaling_of
from xpod.backends import backend_for
from xpod.data.rows import Rows
from xpod.engine.checks import check_count, check_fittable, check_flag, check_model_size
from xpod.engine.executor import Executor
from xpod.engine.left_out import with_member_changes
from xpod.engine.model import Fit
from xpod.engine.padding import count_real
from xpod.engine.runners import runner_for
from xpod.engine.scorer import Scorer
from xpod.kernels.boxes import bounding_boxes, varying_column
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.kernels.trees import Trees, descend
from xpod.savable import check_integers, saved_as

# The offset of a node that is not cut: every row goes left, towards the same value.
NO_CUT = float(np.finfo(np.float32).max)
# A cut through rows that coincide is moved this far off them, relative to the size of its
# terms. Otherwise rounding would choose their side, differently in each kernel.
_CLEARANCE = 2.0**-14
# With this many rows for each sampled one, leaving a row out would not move its score.
_RARELY_SAMPLED = 16


@saved_as("record.forest")
class ForestModel(NamedTuple):
    """A fitted forest. A leaf above the depth limit is repeated down to it."""

    scaling: Scaling
    trees: Trees  # a leaf's value is its path length, over c(sample size)
    sizes: Array  # (trees, 2 * nodes) int32: the sampled rows in each node, in heap order

    @property
    def cost(self) -> Cost:
        return self.trees.cost

    def score(self, X: Array) -> Array:
        """Return ``2 ** (-E[h] / c(sample size))``."""
        total = descend(X, self.scaling, self.trees)
        return backend_for(total).xp.exp(total * (-math.log(2) / self.sizes.shape[0]))

    def check(self) -> None:
        self.trees.check_for(self.scaling.n_features)
        count, nodes = self.trees.leaves.shape
        check_integers("sizes", self.sizes, range(nodes + 1), count, 2 * nodes)


def average_path_length(n: Array) -> Array:
    """Return c(n), the mean depth of a failed search in a binary tree of n rows."""
    xp = backend_for(n).xp
    many = xp.maximum(n, 3.0)
    general = 2 * (xp.log(many - 1) + float(np.euler_gamma)) - 2 * (many - 1) / many
    return xp.where(n > 2, general, xp.astype(n == 2, n.dtype))


def fit(
    rows: Rows,
    executor: Executor,
    *,
    seed: Seed,
    n_estimators: int,
    max_samples: int,
    extension_level: int | None,
    standardize: bool,
) -> Fit[ForestModel]:
    """Grow all trees, a level at a time."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    n_trees = check_count("n_estimators", n_estimators)
    sample_size = min(check_count("max_samples", max_samples), n_rows)
    k = _terms_per_cut(extension_level, n_features)
    nodes = _count_nodes(sample_size)
    per_node = 3 + k + (k + 1) // 2 * (k < n_features)
    check_model_size(n_trees * nodes * per_node, "n_estimators, max_samples or extension_level")

    def draw(rng: np.random.Generator, n_real: int) -> tuple[HostArray | None, ...]:
        first = (
            draw_statistics(rng, n_real, rows.shape),
            draw_samples(rng, n_real, sample_size, n_trees),
        )
        cuts, columns = (n_trees, _count_nodes(min(sample_size, n_real)), k), None
        if 1 < k < n_features:
            columns = draw_samples(rng, n_features, k, n_trees * cuts[1])
            columns = columns.astype(np.int32).reshape(cuts)
        directions = (rng.random if k == 1 else rng.standard_normal)(cuts, np.float32)
        return *first, columns, directions, rng.random(cuts, np.float32)

    for_statistics, *draws = drawn(seed, rows, draw)
    scaling = scaling_of(
        rows, rows.take(for_statistics), standardize=check_flag("standardize", standardize)
    )
    read, gathered = sample_reader(rows, draws[0], lambda X: rescale(X, scaling))
    # Oblique cuts keep several arrays of all the sampled values.
    width = sample_size * (4 + (gathered if k == 1 else n_features + 3 * k))

    def grow(sampled: Array, *draws: Array) -> tuple[Array, ...]:
        return _grow(rows.n_real, *read(sampled), *draws)

    cuts, offsets, leaves, sizes, reached = runner_for(rows.fit_backend).map_members(
        grow, draws, width, executor.n_jobs
    )
    trees = Trees(cuts, None, offsets, leaves) if k == 1 else Trees(draws[1], cuts, offsets, leaves)
    model = ForestModel(scaling, trees, sizes)
    return Fit(model, partial(_training_scores, model, rows, executor, draws[0], reached))


def sampled_rows(shape: tuple[int, int], seed: int, n_trees: int, sample_size: int) -> HostArray:
    """Return the rows of each tree of a fit with this seed, by making its first draws again."""
    rng = generator(seed)
    draw_statistics(rng, shape[0], shape)
    return draw_samples(rng, shape[0], sample_size, n_trees)


def _training_scores(
    model: ForestModel, rows: Rows, executor: Executor, sampled: Array, reached: Array
) -> Array:
    """End each sampled row's path where it would have ended in a tree grown without it.

    `reached` is its leaf in each tree.
    """
    n_trees, sample_size = sampled.shape[0], count_real(sampled.shape[1], rows.n_real)
    n_rows = count_real(rows.shape[0], rows.n_real)
    is_unmoved = (sample_size <= 2) | (n_rows >= _RARELY_SAMPLED * sample_size)
    if rows.n_real is None and is_unmoved:
        return Scorer(model).score(rows, executor)
    xp, (_, normals, offsets, leaves) = rows.fit_backend.xp, model.trees
    others = xp.astype(xp.maximum(model.sizes - 1, 0), leaves.dtype)
    remaining = average_path_length(others)
    lengths = remaining[:, 1:2]
    is_open = lengths >= 0
    for level in range(model.trees.depth):
        here, below = slice(2**level, 2 ** (level + 1)), slice(2 ** (level + 1), 2 ** (level + 2))
        is_open = is_open & (others[:, here] > 1) & (offsets[:, here] < NO_CUT)
        deeper = level + 1 + remaining[:, below]
        if normals is None:
            # No cut along an axis falls outside the other rows. The row would have gone on
            # with the outermost of them, whose mean depth is a harmonic number.
            outermost = level + 1 + remaining[:, here] / 2 - 1 / xp.maximum(others[:, here], 1.0)
            deeper = xp.where(others[:, below] > 0, deeper, xp.repeat(outermost, 2, axis=1))
        is_open = xp.repeat(is_open, 2, axis=1)
        lengths = xp.where(is_open, deeper, xp.repeat(lengths, 2, axis=1))
    typical = average_path_length(xp.asarray(xp.maximum(sample_size - 1, 2), dtype=leaves.dtype))
    changes = xp.where(is_unmoved, 0.0, lengths / typical - leaves)

    def apply(scores: Array, change: Array) -> Array:
        return scores * 2.0 ** (-change / n_trees)

    return with_member_changes(model, rows, executor, sampled, take_own(changes, reached), apply)


def _count_nodes(sample_size: int) -> int:
    return 1 << (sample_size - 1).bit_length()


def _terms_per_cut(extension_level: int | None, n_features: int) -> int:
    if extension_level is None:
        return n_features
    if check_count("extension_level", extension_level, lowest=0) >= n_features:
        raise ValueError(
            f"extension_level must be below the number of columns (n_features={n_features}), "
            f"got {extension_level}. None uses them all."
        )
    return int(extension_level) + 1


class _Cuts(NamedTuple):
    """One level of a group of trees."""

    sizes: Array  # (trees, nodes)
    is_cut: Array  # (trees, nodes)
    terms: Array  # (trees, nodes, k): the normal, or the column of an axis-parallel cut
    offsets: Array  # (trees, nodes)
    projections: Array  # (trees, rows)


def _grow(
    n_real: Array | None,
    table: Array,
    members: Array,
    columns: Array | None,
    directions: Array,
    fractions: Array,
) -> tuple[Array, ...]:
    """Grow a tree on each sample of `table`, whose rows `members` (trees, rows) lists."""
    xp = backend_for(table).xp
    nodes, k = directions.shape[1:]
    depth = nodes.bit_length() - 1
    z = take(table[:, :1] if k == 1 else table, members)  # axis cuts read the table itself
    node = xp.zeros_like(z[..., 0], dtype=xp.int32)  # each row's place in the current level
    unused = xp.zeros_like(directions[:, :1, :], dtype=xp.int32 if k == 1 else z.dtype)
    lengths = xp.zeros_like(z[:, :1, 0])
    terms, offsets, sizes = [unused], [lengths], [node[:, :1]]
    is_real = lengths == 0  # false below a leaf
    size = count_real(z.shape[1], n_real)

    def without_padding(sizes: Array, node: Array) -> Array:  # which goes where the first row does
        is_there = positions(sizes.shape[1], node) == node[:, :1]
        return xp.astype(sizes - xp.where(is_there, z.shape[1] - size, 0), sizes.dtype)

    for level in range(depth):
        here = slice(2**level, 2 ** (level + 1))
        draws = [xp.astype(draw[:, here, :], z.dtype) for draw in (directions, fractions)]
        if k == 1:
            cuts = _cut_along_axes(table, members, node, *draws)
        else:
            cuts = _cut_obliquely(_values_cut(z, node, columns, here), node, *draws)
        if n_real is not None:  # a smaller sample also has a lower limit on the depth
            real = without_padding(cuts.sizes, node)
            cuts = cuts._replace(sizes=real, is_cut=cuts.is_cut & (real > 1) & (2**level < size))
        offset = xp.where(cuts.is_cut, cuts.offsets, NO_CUT)
        terms.append(cuts.terms)
        offsets.append(offset)
        sizes.append(cuts.sizes)
        ending_here = level + average_path_length(xp.astype(cuts.sizes, z.dtype))
        lengths = xp.repeat(xp.where(is_real, ending_here, lengths), 2, axis=1)
        is_real = xp.repeat(cuts.is_cut, 2, axis=1)
        node = 2 * node + xp.astype(cuts.projections > take_own(offset, node), xp.int32)

    sizes.append(without_padding(bounding_boxes(z[..., :1], node, nodes)[0], node))
    ending_here = depth + average_path_length(xp.astype(sizes[-1], z.dtype))
    lengths = xp.where(is_real, ending_here, lengths)
    typical = average_path_length(xp.asarray(xp.maximum(size, 2), dtype=z.dtype))
    leaves = xp.where(size > 1, lengths / typical, 1.0)  # one row: all score 0.5
    terms, offsets, sizes = (xp.concat(levels, axis=1) for levels in (terms, offsets, sizes))
    return terms, offsets, leaves, sizes, node


def _values_cut(z: Array, node: Array, columns: Array | None, level: slice) -> Array:
    """Return each row's values in the columns that its node cuts."""
    if columns is None:
        return z
    return backend_for(z).xp.take_along_axis(z, take_own(columns[:, level, :], node), axis=2)


def _cut_obliquely(values: Array, node: Array, normals: Array, fractions: Array) -> _Cuts:
    xp, dot = backend_for(values).xp, backend_for(values).dot
    sizes, low, high = bounding_boxes(values, node, normals.shape[1])
    point = low + fractions * (high - low)
    clearance = _CLEARANCE * dot(xp.abs(normals), xp.abs(point) + 1)
    offsets = dot(normals, point) + xp.where(xp.all(low == high, axis=2), clearance, 0.0)
    return _Cuts(sizes, sizes > 1, normals, offsets, dot(take_own(normals, node), values))


def _cut_along_axes(
    table: Array, members: Array, node: Array, choices: Array, fractions: Array
) -> _Cuts:
    column, values = varying_column(table, members, node, choices[..., 0])
    sizes, low, high = bounding_boxes(values[..., None], node, choices.shape[1])
    offsets = low + fractions * (high - low)
    return _Cuts(sizes, (high > low)[..., 0], column[..., None], offsets[..., 0], values)
