"""Descend complete binary trees, level by level."""

from typing import NamedTuple

import numpy as np

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels.ensembles import Cost, sum_members
from xpod.kernels.fusion import primitive
from xpod.kernels.indexing import positions, take
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.savable import check_floats, check_integers, require, saved_as

# The offset of a node that is not cut: every row goes left.
NO_CUT = float(np.finfo(np.float32).max)


@saved_as("record.trees")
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
        count, k = self.leaves.shape[-2], 1 if self.normals is None else self.normals.shape[-1]
        return Cost(count * (self.depth + 1) * (k + 24), count, k + 2, has_cuda_form=True)

    def check_for(self, n_features: int) -> None:
        """Refuse arrays that would lead a kernel out of bounds."""
        count, nodes = check_floats("leaves", self.leaves, None, None)
        require(nodes.bit_count() == 1, "the trees are not complete")
        check_floats("offsets", self.offsets, count, nodes)
        k = 1
        if self.normals is not None:
            k = check_floats("normals", self.normals, count, nodes, None)[2]
        if self.columns is None:
            require(self.normals is not None and k == n_features, "the cuts lack columns")
        else:
            check_integers("columns", self.columns, range(n_features), count, nodes, k)


@primitive
def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Return, for each row, the sum over the trees of the value of the leaf it reaches."""
    backend = backend_for(X)
    xp = backend.xp
    z, zeros = rescale_rows(X, scaling)

    def leaf_values(*arrays: Array) -> Array:
        count, nodes = arrays[-1].shape
        flat = Trees(*(None if a is None else xp.reshape(a, (-1, *a.shape[2:])) for a in arrays))
        starts = xp.arange(count, dtype=backend.index_dtype, device=backend.device) * nodes

        def child(node: Array) -> Array:  # numbered with all trees end to end
            right = _project(z, flat, node) > take(flat.offsets, node)
            return node + node - starts + xp.astype(right, node.dtype)

        roots = xp.ones_like(zeros, dtype=starts.dtype)[:, None] + starts
        return take(flat.leaves, backend.repeat(child, roots, trees.depth) - nodes).T

    return sum_members(leaf_values, zeros, trees, trees.cost)


def _project(z: Array, flat: Trees, node: Array) -> Array:
    """Project each row on the normal of its node in each tree: (rows, trees)."""
    backend = backend_for(z)
    xp = backend.xp
    if flat.columns is None:
        return backend.dot(take(flat.normals, node), z[:, None, :])
    row_starts = positions(z.shape[0], node)[:, None, None] * z.shape[1]
    columns = xp.astype(take(flat.columns, node), node.dtype, copy=False)
    values = take(xp.reshape(z, (-1,)), row_starts + columns)
    return values[..., 0] if flat.normals is None else backend.dot(take(flat.normals, node), values)
