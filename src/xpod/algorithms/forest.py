"""The Extended Isolation Forest (Hariri, Carrasco Kind and Brunner, 2021)."""

import math
from typing import NamedTuple

import numpy as np

from xpod._typing import Array, Seed
from xpod.algorithms.model import check_count, check_fittable, check_flag, check_model_size
from xpod.algorithms.sampling import draw_samples, generator, sample_reader
from xpod.algorithms.scaling import fit_scaling
from xpod.backends import holder
from xpod.backends.base import Cost
from xpod.backends.rows import Rows
from xpod.kernels.boxes import bounding_boxes, varying_column
from xpod.kernels.indexing import take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.kernels.trees import Trees, descend
from xpod.savable import check_integers, saved_as

# The offset of a node that is not cut: every row goes left, towards the same value.
NO_CUT = float(np.finfo(np.float32).max)
# A cut through rows that coincide is moved this far off them, relative to the size of its
# terms. Otherwise rounding would choose their side, differently in each kernel.
_CLEARANCE = 2.0**-14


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
        return holder(total).xp.exp(total * (-math.log(2) / self.sizes.shape[0]))

    def check(self) -> None:
        self.trees.check_for(self.scaling.n_features)
        count, nodes = self.trees.leaves.shape
        check_integers("sizes", self.sizes, range(nodes + 1), count, 2 * nodes)


def average_path_length(n: Array) -> Array:
    """Return c(n), the mean depth of a failed search in a binary tree of n rows."""
    xp = holder(n).xp
    many = xp.maximum(n, 3.0)
    general = 2 * (xp.log(many - 1) + float(np.euler_gamma)) - 2 * (many - 1) / many
    return xp.where(n > 2, general, xp.astype(n == 2, n.dtype))


def fit(
    rows: Rows,
    *,
    seed: Seed,
    n_estimators: int,
    max_samples: int,
    extension_level: int | None,
    standardize: bool,
    n_jobs: int | None = None,
) -> ForestModel:
    """Grow all trees, a level at a time."""
    check_fittable(rows)
    n_rows, n_features = rows.shape
    n_trees = check_count("n_estimators", n_estimators)
    sample_size = min(check_count("max_samples", max_samples), n_rows)
    k = _terms_per_cut(extension_level, n_features)
    nodes = 2 ** (sample_size - 1).bit_length()
    per_node = 3 + k + (k + 1) // 2 * (k < n_features)
    check_model_size(n_trees * nodes * per_node, "n_estimators, max_samples or extension_level")

    rng = generator(seed)
    scaling = fit_scaling(rows, rng, standardize=check_flag("standardize", standardize))
    sampled = draw_samples(rng, n_rows, sample_size, n_trees)
    columns = None
    if 1 < k < n_features:
        columns = draw_samples(rng, n_features, k, n_trees * nodes).astype(np.int32)
        columns = columns.reshape(n_trees, nodes, k)
    directions = (rng.random if k == 1 else rng.standard_normal)((n_trees, nodes, k), np.float32)
    fractions = rng.random((n_trees, nodes, k), np.float32)

    read, gathered = sample_reader(rows, sampled, lambda X: rescale(X, scaling))
    # Oblique cuts keep several arrays of all the sampled values.
    width = sample_size * (4 + (gathered if k == 1 else n_features + 3 * k))

    def grow(sampled: Array, *draws: Array) -> tuple[Array, ...]:
        return _grow(*read(sampled), *draws)

    place = rows.workplace
    draws = [
        None if draw is None else place.from_host(draw)
        for draw in (sampled, columns, directions, fractions)
    ]
    cuts, offsets, leaves, sizes = place.map_members(grow, draws, width, n_jobs)
    trees = Trees(cuts, None, offsets, leaves) if k == 1 else Trees(draws[1], cuts, offsets, leaves)
    return ForestModel(scaling, trees, sizes)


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
    table: Array, members: Array, columns: Array | None, directions: Array, fractions: Array
) -> tuple[Array, ...]:
    """Grow a tree on each sample of `table`, whose rows `members` (trees, rows) lists."""
    xp = holder(table).xp
    nodes, k = directions.shape[1:]
    depth = nodes.bit_length() - 1
    z = take(table[:, :1] if k == 1 else table, members)  # axis cuts read the table itself
    node = xp.zeros_like(z[..., 0], dtype=xp.int32)  # each row's place in the current level
    unused = xp.zeros_like(directions[:, :1, :], dtype=xp.int32 if k == 1 else z.dtype)
    lengths = xp.zeros_like(z[:, :1, 0])
    terms, offsets, sizes = [unused], [lengths], [node[:, :1]]
    is_real = lengths == 0  # false below a leaf

    for level in range(depth):
        here = slice(2**level, 2 ** (level + 1))
        draws = [xp.astype(draw[:, here, :], z.dtype) for draw in (directions, fractions)]
        if k == 1:
            cuts = _cut_along_axes(table, members, node, *draws)
        else:
            cuts = _cut_obliquely(_values_cut(z, node, columns, here), node, *draws)
        offset = xp.where(cuts.is_cut, cuts.offsets, NO_CUT)
        terms.append(cuts.terms)
        offsets.append(offset)
        sizes.append(cuts.sizes)
        ending_here = level + average_path_length(xp.astype(cuts.sizes, z.dtype))
        lengths = xp.repeat(xp.where(is_real, ending_here, lengths), 2, axis=1)
        is_real = xp.repeat(cuts.is_cut, 2, axis=1)
        node = 2 * node + xp.astype(cuts.projections > take_own(offset, node), xp.int32)

    sizes.append(bounding_boxes(z[..., :1], node, nodes)[0])
    ending_here = depth + average_path_length(xp.astype(sizes[-1], z.dtype))
    lengths = xp.where(is_real, ending_here, lengths)
    typical = float(average_path_length(np.float64(z.shape[1])))
    leaves = lengths / typical if typical else lengths + 1  # one row: all score 0.5
    return xp.concat(terms, axis=1), xp.concat(offsets, axis=1), leaves, xp.concat(sizes, axis=1)


def _values_cut(z: Array, node: Array, columns: Array | None, level: slice) -> Array:
    """Return each row's values in the columns that its node cuts."""
    if columns is None:
        return z
    return holder(z).xp.take_along_axis(z, take_own(columns[:, level, :], node), axis=2)


def _cut_obliquely(values: Array, node: Array, normals: Array, fractions: Array) -> _Cuts:
    xp, dot = holder(values).xp, holder(values).dot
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
