"""Tree descent. Cuts are stored term by term, so a warp's reads of a level lie together."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import trees as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.launching import (
    Tile,
    flat_copies,
    index_type,
    launch,
    rawkernel,
    row_steps,
    unrolled,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees


@checked_against(portable.descend)
def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Fused form of `kernels.trees.descend`."""
    arrays = _arrange(trees)
    terms = 1 if trees.normals is None else trees.normals.shape[2]
    kinds = trees.columns is not None, trees.normals is not None
    built = _build(Tile.of(scaling), trees.depth, terms, *kinds, index_type(*arrays))
    return launch(built, X, scaling, np.int32(trees.leaves.shape[0]), *arrays)


@once_per_record
def _arrange(trees: Trees) -> tuple[Array, ...]:
    unused = trees.offsets[:1, :1]
    columns, normals = (unused if cuts is None else cuts.transpose(0, 2, 1) for cuts in trees[:2])
    return flat_copies(columns, normals, trees.offsets, trees.leaves)


@cache
def _build(
    layout: Tile, depth: int, terms: int, has_columns: bool, has_normals: bool, index: Any
) -> Any:
    variable, own_row, load_row, _ = row_steps(layout)
    real, threads, is_shared = layout.dtype.type, layout.threads, layout.is_shared
    nodes, unroll = 2**depth, unrolled(terms)

    @rawkernel
    def descend_trees(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_trees: Any,
        columns: Array,
        normals: Array,
        offsets: Array,
        leaves: Array,
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108 (cupyx.jit folds only the statement)
            tile = jit.shared_memory(real, None)
        else:
            tile = spill
        base, total = load_row(X, n_rows, units, tile)
        for tree in range(n_trees):
            start, node = index(tree) * nodes, variable(np.int32(1))
            for _level in range(depth):
                projection = variable(real(0))
                for term in jit.range(terms, unroll=unroll):
                    at = start * terms + index(term) * nodes + node
                    if has_columns:
                        z = tile[base + columns[at] * threads]
                    else:
                        z = tile[base + term * threads]
                    if has_normals:
                        projection += z * normals[at]
                    else:
                        projection = z
                node = node + node + np.int32(projection > offsets[start + node])
            total += leaves[start + (node - nodes)]
            jit.syncthreads()  # a block reads one tree at a time, which stays in its cache
        if own_row() < n_rows:
            scores[own_row()] = total

    return descend_trees
