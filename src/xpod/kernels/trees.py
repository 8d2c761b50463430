"""Descend complete binary trees, level by level."""

from typing import NamedTuple

from xpod._typing import Array
from xpod.backends import holder
from xpod.backends.base import Cost
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take, take_own
from xpod.kernels.scaling import Scaling, rescale_rows


class Trees(NamedTuple):
    """Trees of one depth in heap order: the root is node 1, and node i has 2i and 2i + 1.

    A row goes right where ``z[columns] @ normals > offsets``. With ``nodes = 2 ** depth``,
    it ends at node ``nodes + leaf``.
    """

    columns: Array | None  # (trees, nodes, k) int32; None if every cut uses every column
    normals: Array | None  # (trees, nodes, k); None if k = 1 and the normal is 1
    offsets: Array  # (trees, nodes)
    leaves: Array  # (trees, nodes) the value of each leaf

    @property
    def depth(self) -> int:
        return int(self.leaves.shape[-1]).bit_length() - 1

    @property
    def cost(self) -> Cost:
        k = 1 if self.normals is None else self.normals.shape[-1]
        return Cost(self.leaves.shape[-2] * (self.depth + 1) * (k + 24), k + 2)


@primitive
def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Return, for each row, the sum over the trees of the value of the leaf it reaches."""
    backend = holder(X)
    xp = backend.xp
    z, zeros = rescale_rows(X, scaling)
    root = xp.ones_like(zeros, dtype=backend.index_dtype)

    def leaf_values(*arrays: Array) -> Array:
        group = Trees(*arrays)
        node = xp.broadcast_to(root, (group.leaves.shape[0], root.shape[0]))
        for _ in range(group.depth):
            right = _project(z, group, node) > take_own(group.offsets, node)
            node = 2 * node + xp.astype(right, node.dtype)
        return take_own(group.leaves, node - group.leaves.shape[1])

    return backend.sum_members(leaf_values, zeros, trees, trees.cost.width)


def _project(z: Array, trees: Trees, node: Array) -> Array:
    """Project each row on the normal of its node in each tree: (trees, rows)."""
    xp, dot = holder(z).xp, holder(z).dot
    if trees.columns is None:
        return dot(take_own(trees.normals, node), z)
    row_starts = positions(z.shape[0], node)[:, None] * z.shape[1]
    columns = xp.astype(take_own(trees.columns, node), node.dtype, copy=False)
    values = take(xp.reshape(z, (-1,)), row_starts + columns)
    if trees.normals is None:
        return values[..., 0]
    return dot(take_own(trees.normals, node), values)
