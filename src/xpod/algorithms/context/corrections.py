"""Random regression trees that correct each column's guess, and give its error in that context.

All columns share one forest. A row of it is a cell: the first levels of a tree go by the
cell's column, and the rest are that column's own tree.
"""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array, HostArray
from xpod.algorithms.context.quantiles import bulk, upper
from xpod.backends import backend_for
from xpod.kernels.ensembles import Cost
from xpod.kernels.indexing import positions
from xpod.kernels.regression import FEWEST_IN_A_LEAF, grow_trees
from xpod.kernels.scaling import Scaling, no_scaling
from xpod.kernels.trees import NO_CUT, Trees, descend
from xpod.savable import check_floats, require, saved_as

SMALLEST_LEAF = 2 * FEWEST_IN_A_LEAF  # roughly, when both halves of the rows are counted
_DEEPEST = 9
_ALL_TREES = 1.3  # how much better all the trees predict than the half that judges a row
_CUTS_TRIED = 8
_SPREAD_WEIGHT = 2.0  # of the size of the errors, beside their mean, in choosing a cut
_GLOBAL_SHARE = 0.15  # of a cell's spread, which comes from the whole column


@saved_as("record.context_corrections")
class Corrections(NamedTuple):
    """The forest of all columns. Its first feature is the column's number."""

    scaling: Scaling
    trees: Trees  # a leaf's value is its share of the correction
    spreads: Array  # (trees, nodes) the same for the mean size of an error

    @property
    def cost(self) -> Cost:
        return self.trees.cost

    def of(self, features: list[Array]) -> tuple[Array, Array]:
        """Return the correction and the spread of each cell, from features (columns, rows)."""
        xp, shape = backend_for(features[0]).xp, features[0].shape
        column = xp.broadcast_to(positions(shape[0], features[0])[:, None], features[0].shape)
        cells = xp.reshape(xp.stack([column, *features], axis=-1), (-1, len(features) + 1))
        shift = descend(cells, self.scaling, self.trees)
        spread = descend(cells, self.scaling, self.trees._replace(leaves=self.spreads))
        return xp.reshape(shift, (shape[0], -1)), xp.reshape(spread, (shape[0], -1))

    def check_for(self, n_features: int) -> None:
        require(self.scaling.n_features == n_features + 1, "the trees have other features")
        self.trees.check_for(n_features + 1)
        check_floats("spreads", self.spreads, *self.trees.leaves.shape)
        require((self.spreads >= 0).all(), "a spread is negative")


class ColumnTrees(NamedTuple):
    """One column's trees, each field of the shape (trees, nodes)."""

    columns: HostArray
    offsets: HostArray
    shifts: HostArray
    spreads: HostArray


class Draws(NamedTuple):
    """The random part of the trees, which every column shares."""

    cuts: HostArray  # (2, trees, nodes, cuts, 2): for the trees of each half of the rows
    is_second: HostArray  # (rows,) which half a row is in


def draw(rng: np.random.Generator, n_trees: int, n_rows: int) -> Draws:
    """Draw for `n_trees`, rounded up to an even number."""
    depth = min(_DEEPEST, (n_rows // SMALLEST_LEAF).bit_length() + 1)
    cuts = rng.random((2, -(-n_trees // 2), 2**depth, _CUTS_TRIED, 2))
    return Draws(cuts, rng.permutation(n_rows) % 2 == 1)


def grow(
    features: HostArray, errors: HostArray, draws: Draws
) -> tuple[ColumnTrees, HostArray, HostArray]:
    """Return trees on `features` (features, rows), and each row's left-out shift and spread.

    Each half of the rows chooses the cuts of half of the trees, and is judged by the others.
    A row that had a say in the cuts would fit better than a new one.
    """
    drawn_in = np.clip(errors, *bulk(errors, 0.01))
    # Rounded as a float32 backend will see them, so that no cut falls between equal values.
    narrow = np.clip(features, -NO_CUT / 4, NO_CUT / 4).astype(np.float32)
    varying = np.flatnonzero(narrow.min(axis=1) < narrow.max(axis=1))
    varying = varying if len(varying) else np.zeros(1, int)
    targets = np.stack([drawn_in, _SPREAD_WEIGHT * np.abs(drawn_in)], axis=1)
    halves = ~draws.is_second, draws.is_second
    grown = [
        grow_trees(narrow[varying].compress(half, axis=1), targets[half], cuts)
        for half, cuts in zip(halves, draws.cuts, strict=True)
    ]
    columns, offsets = map(np.concat, zip(*grown, strict=True))
    columns, n_leaves = varying[columns].astype(np.int32), offsets.shape[1]
    rows = np.ascontiguousarray(narrow.T, float)
    reached = np.stack([_leaves(rows, *tree) for tree in zip(columns, offsets, strict=True)])

    shifts, own_shift = _leaf_means(reached, draws.is_second, drawn_in, n_leaves, prior=1.0)
    sizes = np.abs(errors - own_shift)
    sizes = np.minimum(sizes, upper(sizes, 0.03))
    usual, local = sizes.mean(), 1 - _GLOBAL_SHARE
    spreads, own_spread = _leaf_means(reached, draws.is_second, sizes - usual, n_leaves, prior=0.3)
    trees = ColumnTrees(columns, offsets, shifts, np.maximum(usual + local * spreads, 0))
    return trees, own_shift, usual + local * own_spread


def _leaves(rows: HostArray, columns: HostArray, offsets: HostArray) -> HostArray:
    """Return the leaf that each row reaches in one tree."""
    tree = Trees(columns[None, :, None], None, offsets[None], np.arange(float(len(offsets)))[None])
    return descend(rows, no_scaling(rows.shape[1]), tree).astype(int)  # type: ignore[no-any-return]


def _leaf_means(
    reached: HostArray, is_second: HostArray, values: HostArray, n_leaves: int, prior: float
) -> tuple[HostArray, HostArray]:
    """Return each leaf's mean with `prior` rows of 0, and each row's mean without itself.

    Both count only as far as they predict rows that were left out, so noise counts for nothing.
    """
    means, left_out = np.empty((len(reached), n_leaves)), np.empty(reached.shape)
    for tree, leaf in enumerate(reached):
        sums, counts = (np.bincount(leaf, each, n_leaves) for each in (values, None))
        means[tree] = sums / (counts + prior)
        left_out[tree] = (sums[leaf] - values) / (counts[leaf] + (prior - 1))
    of_first, of_second = left_out.reshape(2, -1, len(values)).mean(axis=1)
    own = np.where(is_second, of_first, of_second)
    agreement = (own - own.mean()) * (values - values.mean())
    sure = agreement.mean() - agreement.std() / np.sqrt(len(values))
    trust = min(_ALL_TREES * sure / own.var(), 1) if sure > 0 else 0
    others = (values.sum() - values) / max(len(values) - 1, 1)
    return trust * means + (1 - trust) * values.mean(), trust * own + (1 - trust) * others


def join(grown: list[ColumnTrees], n_features: int) -> Corrections:
    """Hang the trees of all columns under levels that choose the column."""
    (n_trees, nodes), width = grown[0].offsets.shape, 2 ** (len(grown) - 1).bit_length()
    padded = [*grown, *grown[-1:] * (width - len(grown))]
    own = ColumnTrees(*(np.stack(field, axis=1) for field in zip(*padded, strict=True)))
    columns = np.zeros((n_trees, width * nodes), np.int32)
    offsets = np.zeros(columns.shape)
    for node in range(1, width):
        span = width >> node.bit_length() - 1  # columns below this node
        offsets[:, node] = node * span - width + span // 2 - 0.5
    for first in (1 << level for level in range(nodes.bit_length() - 1)):
        level, here = slice(first, 2 * first), slice(width * first, 2 * width * first)
        columns[:, here] = own.columns[..., level].reshape(n_trees, -1) + 1
        offsets[:, here] = own.offsets[..., level].reshape(n_trees, -1)
    shifts, spreads = (leaves.reshape(n_trees, -1) / n_trees for leaves in own[2:])
    trees = Trees(columns[..., None], None, offsets, shifts)
    return Corrections(no_scaling(n_features + 1), trees, spreads)
