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
from xpod.kernels.ensembles import Cost
from xpod.kernels.growing import Draws, grow_along_axes, grow_obliquely, path_lengths
from xpod.kernels.indexing import take, take_own
from xpod.kernels.scaling import Scaling, rescale
from xpod.kernels.trees import Trees, descend
from xpod.savable import check_integers, saved_as

_LOG_HALF = -math.log(2)
# With this many rows for each sampled one, leaving a row out would not move its score.
_RARELY_SAMPLED = 16
_THREADED_TERMS = 2**13  # in a level of an oblique tree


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
        return backend_for(total).xp.exp(total * (_LOG_HALF / self.sizes.shape[0]))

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
    """Grow a tree on each sample."""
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
            draw_statistics(rng, n_real, rows.shape, is_rough=k == 1),
            draw_samples(rng, n_real, sample_size, n_trees),
        )
        cuts, columns = (n_trees, _count_nodes(min(sample_size, n_real)), k), None
        if k == 1:
            columns = rng.integers(n_features, size=cuts, dtype=np.int32)
        elif k < n_features:
            columns = draw_samples(rng, n_features, k, n_trees * cuts[1])
            columns = columns.astype(np.int32).reshape(cuts)
        directions = (rng.random if k == 1 else rng.standard_normal)(cuts, np.float32)
        return *first, columns, directions, rng.random(cuts, np.float32)

    for_statistics, *draws = drawn(seed, rows, draw)
    scaling = scaling_of(
        rows, rows.take(for_statistics), standardize=check_flag("standardize", standardize)
    )
    read, gathered = sample_reader(rows, draws[0])
    size = count_real(sample_size, rows.n_real)
    # Oblique cuts keep several arrays of all the sampled values.
    width = sample_size * (4 + (gathered if k == 1 else n_features + 3 * k))

    def grow(sampled: Array, *own: Array) -> tuple[Array, ...]:
        X, members = read(sampled)
        if k == 1:
            return grow_along_axes(X, scaling, members, size, Draws(*own))
        return grow_obliquely(rescale(take(X, members), scaling), size, Draws(*own))

    # Small oblique trees are many short NumPy calls, for which threads only wait on each other.
    n_jobs = 1 if k > 1 and sample_size * k < _THREADED_TERMS else executor.n_jobs
    cuts, offsets, sizes, reached = runner_for(rows.fit_backend).map_members(
        grow, draws, width, n_jobs
    )
    leaves = _relative_lengths(offsets, sizes, size, 0, stays_inside=False)
    trees = Trees(cuts, None, offsets, leaves) if k == 1 else Trees(draws[1], cuts, offsets, leaves)
    model = ForestModel(scaling, trees, sizes)
    return Fit(model, partial(_training_scores, model, rows, executor, draws[0], reached))


def sampled_rows(model: ForestModel, n_rows: int, sample_size: int, seed: int) -> HostArray:
    """Return the rows that each tree was grown on, by making the fit's first draws again."""
    rng, shape = generator(seed), (n_rows, model.scaling.n_features)
    draw_statistics(rng, n_rows, shape, is_rough=model.trees.normals is None)
    return draw_samples(rng, n_rows, sample_size, len(model.sizes))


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
    _, normals, offsets, leaves = model.trees
    changes = _relative_lengths(offsets, model.sizes, sample_size, 1, stays_inside=normals is None)
    changes -= leaves
    if rows.n_real is not None:
        changes = rows.fit_backend.xp.where(is_unmoved, 0.0, changes)

    def apply(scores: Array, change: Array) -> Array:
        return scores * 2.0 ** (-change / n_trees)

    return with_member_changes(model, rows, executor, sampled, take_own(changes, reached), apply)


def _relative_lengths(
    offsets: Array, sizes: Array, size: Array, left_out: int, *, stays_inside: bool
) -> Array:
    """Return `path_lengths` over c(rows), in trees of `size` rows less those `left_out`."""
    xp = backend_for(offsets).xp
    remaining = average_path_length(xp.arange(offsets.shape[1] + 2, dtype=offsets.dtype))
    lengths = path_lengths(offsets, sizes, remaining, left_out, stays_inside)
    lengths /= remaining[xp.maximum(size - left_out, 2)]
    lengths += xp.asarray(size == 1, dtype=lengths.dtype)  # one row: all score 0.5
    return lengths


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
