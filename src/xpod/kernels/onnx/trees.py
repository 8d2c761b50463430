"""Cuts along the axes as ONNX's own tree operator, which sums in float32 alone."""

from contextlib import suppress
from typing import Any

import ndonnx
import numpy as np
import spox.opset.ai.onnx.ml.v3 as ml

from xpod._typing import Array, HostArray
from xpod.kernels import trees as portable
from xpod.kernels.scaling import Scaling, rescale_rows
from xpod.kernels.trees import Trees


def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Fused form of `kernels.trees.descend`."""
    fields = None
    if trees.columns is not None and trees.normals is None and trees.leaves.dtype == ndonnx.float32:
        with suppress(ValueError):  # inside a loop over several forests, they are no constants
            fields = [each.unwrap_numpy() for each in (trees.columns, trees.offsets, trees.leaves)]
    if fields is None:
        return portable.descend.__wrapped__(X, scaling, trees)  # type: ignore[attr-defined]
    z, zeros = rescale_rows(X, scaling)
    sums = ml.tree_ensemble_regressor(z.unwrap_spox(), n_targets=1, **_attributes(*fields))
    return ndonnx.reshape(ndonnx.asarray(sums), zeros.shape) + zeros


def _attributes(columns: HostArray, offsets: HostArray, leaves: HostArray) -> dict[str, Any]:
    """List the nodes. One whose leaves all have the same value becomes a leaf itself."""
    nodes = leaves.shape[1]
    low, high = np.tile(leaves, (2, 1, 2))  # of the leaves below each node
    for at in range(nodes - 1, 0, -1):
        children = slice(2 * at, 2 * at + 2)
        low[:, at], high[:, at] = low[:, children].min(axis=1), high[:, children].max(axis=1)
    is_cut = low < high
    is_listed = is_cut[:, np.arange(2 * nodes) // 2]
    is_listed[:, :2] = False, True
    tree, node = np.nonzero(is_listed)
    number = is_listed.cumsum(axis=1) - 1
    cuts, left = is_cut[tree, node], 2 * node % (2 * nodes)
    arrays = {
        "nodes_treeids": tree,
        "nodes_nodeids": number[tree, node],
        "nodes_modes": np.where(cuts, "BRANCH_LEQ", "LEAF"),
        "nodes_featureids": columns[tree, node % nodes, 0] * cuts,
        "nodes_values": offsets[tree, node % nodes] * cuts,
        "nodes_truenodeids": number[tree, left] * cuts,
        "nodes_falsenodeids": number[tree, left + 1] * cuts,
        "target_treeids": tree[~cuts],
        "target_nodeids": number[tree, node][~cuts],
        "target_ids": 0 * tree[~cuts],
        "target_weights": low[tree, node][~cuts],
    }
    return {name: array.tolist() for name, array in arrays.items()}
