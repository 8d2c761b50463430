"""Tree descent. Cuts are stored term by term, so a warp's reads of a level lie together."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import trees as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import index_type, rawkernel, unrolled, variable
from xpod.kernels.cuda.tiles import Tile, launch, tile_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees


@checked_against(portable.descend)
def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Fused form of `kernels.trees.descend`."""
    arrays, layout = _arrange(trees), Tile.of(trees.leaves.dtype, X.shape[1])
    terms = 1 if trees.normals is None else trees.normals.shape[2]
    kinds = trees.columns is not None, trees.normals is not None
    built = _build(layout, trees.depth, terms, *kinds, index_type(*arrays))
    return launch(built, layout, X, scaling, np.int32(trees.leaves.shape[0]), *arrays)


@once_per_record
def _arrange(trees: Trees) -> tuple[Array, ...]:
    unused = trees.offsets[:1, :1]
    columns, normals = (unused if cuts is None else cuts.transpose(0, 2, 1) for cuts in trees[:2])
    return tuple(array.flatten() for array in (columns, normals, trees.offsets, trees.leaves))


@cache
def _build(
    layout: Tile, depth: int, terms: int, has_columns: bool, has_normals: bool, index: Any
) -> Any:
    steps, real, (width, _, rows, is_shared) = tile_steps(layout), layout.dtype.type, layout[1:]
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
            tile = jit.shared_memory(real, width * rows)
        else:
            tile = spill
        totals, slot = jit.shared_memory(real, rows), steps.slot_of(0)
        row = steps.load_rows(X, n_rows, units, tile, totals) + slot
        for tree in range(n_trees):
            start, node = index(tree) * nodes, variable(1)
            for _level in range(depth):
                projection = variable(real(0))
                for term in jit.range(terms, unroll=unroll):
                    at = start * terms + index(term) * nodes + node
                    if has_columns:  # noqa: SIM108
                        z = tile[row + columns[at] * rows]
                    else:
                        z = tile[row + term * rows]
                    if has_normals:
                        projection += z * normals[at]
                    else:
                        projection = z
                node = node + node + np.int32(projection > offsets[start + node])
            totals[slot] += leaves[start + (node - nodes)]
            jit.syncthreads()  # a block reads one tree at a time, which stays in its cache
        steps.store_rows(totals, n_rows, scores)

    return descend_trees
