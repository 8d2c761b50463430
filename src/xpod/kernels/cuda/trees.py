"""Tree descent. Cuts are stored term by term, so a warp's reads of a level lie together."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import trees as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import device_rawkernel, index_type, rawkernel, unrolled, variable
from xpod.kernels.cuda.tiles import Tile, launch, tile_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees

_MOST_STAGED = 4  # trees that a thread descends at once, in shared memory
_IN_STEP = 25  # other trees, after which a block's threads meet, so that they share their cache


class _Shape(NamedTuple):
    """A tree is a run of columns, and a run of offsets, leaves and normals."""

    nodes: int
    column_terms: int
    normal_terms: int


@checked_against(portable.descend)
def descend(X: Array, scaling: Scaling, trees: Trees) -> Array:
    """Fused form of `kernels.trees.descend`."""
    # Where every cut reads every column, a thread keeps several rows in registers.
    layout = Tile.of(trees.leaves.dtype, X.shape[1], shares_loads=trees.columns is None)
    terms = (0 if cuts is None else cuts.shape[2] for cuts in (trees.columns, trees.normals))
    (count, nodes), arrays = trees.leaves.shape, _arrange(trees)
    built = _build(layout, _Shape(nodes, *terms), index_type(*arrays))
    return launch(built, layout, X, scaling, np.int32(count), *arrays)


@once_per_record
def _arrange(trees: Trees) -> tuple[Array, Array]:
    """Return the trees' runs end to end. Empty trees follow, to fill a last group."""
    xp, count = backend_for(trees.leaves).xp, trees.leaves.shape[0]

    def joined(*parts: Array) -> Array:
        runs = xp.concat([part.reshape(count, -1) for part in parts], axis=1)
        return xp.concat([runs, xp.zeros((_MOST_STAGED, runs.shape[1]), dtype=runs.dtype)]).ravel()

    columns, normals = ([] if cuts is None else [cuts.transpose(0, 2, 1)] for cuts in trees[:2])
    reals = joined(trees.offsets, trees.leaves, *normals)
    return joined(*columns) if columns else xp.zeros(1, dtype=xp.int32), reals


@cache
def _leaf_value(layout: Tile, shape: _Shape) -> Any:
    """Return the device function for the value of the leaf that a row reaches in one tree."""
    real, rows, (nodes, column_terms, normal_terms) = layout.dtype.type, layout.rows, shape
    depth, terms = nodes.bit_length() - 1, max(1, normal_terms)
    has_columns, has_normals, unroll = column_terms > 0, normal_terms > 0, unrolled(terms)

    @device_rawkernel
    def leaf_value(tile: Any, row: Any, columns: Any, reals: Any, tree: Any) -> Any:
        node, first = variable(1), tree * (2 + normal_terms) * nodes
        for _level in jit.range(depth, unroll=True):
            projection = variable(real(0))
            for term in jit.range(terms, unroll=unroll):
                if has_columns:
                    z = tile[row + columns[(tree * terms + term) * nodes + node] * rows]
                else:
                    z = tile[row + term * rows]
                if has_normals:
                    projection += z * reals[first + (2 + term) * nodes + node]
                else:
                    projection = z
            node = node + node + np.int32(projection > reals[first + node])
        return reals[first + node]

    return leaf_value


@cache
def _build(layout: Tile, shape: _Shape, index: Any) -> Any:
    steps, real, (width, _, rows, is_shared) = tile_steps(layout), layout.dtype.type, layout[1:]
    n_columns, n_reals = shape.nodes * shape.column_terms, shape.nodes * (2 + shape.normal_terms)
    fitting = layout.spare_bytes // (4 * n_columns + layout.dtype.itemsize * n_reals)
    is_staged, each = bool(n_columns and fitting), steps.each
    group = min(fitting, _MOST_STAGED) if is_staged else _IN_STEP
    leaf_value = _leaf_value(layout, shape)

    @rawkernel
    def descend_trees(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_trees: Any,
        columns: Array,
        reals: Array,
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108 (cupyx.jit folds only the statement)
            tile = jit.shared_memory(real, width * rows)
        else:
            tile = spill
        if is_staged:
            own_columns = jit.shared_memory(np.int32, group * n_columns)
            own_reals = jit.shared_memory(real, group * n_reals)
        totals = jit.shared_memory(real, rows)
        base = steps.load_rows(X, n_rows, units, tile, totals)
        for first in range(0, n_trees, group):
            jit.syncthreads()
            if is_staged:
                steps.copy(columns, index(first) * n_columns, group * n_columns, own_columns)
                steps.copy(reals, index(first) * n_reals, group * n_reals, own_reals)
                jit.syncthreads()
                slot = steps.slot_of(0)
                for tree in jit.range(group, unroll=True):
                    totals[slot] += leaf_value(tile, base + slot, own_columns, own_reals, tree)
            else:
                for tree in range(first, min(first + group, n_trees)):
                    for own in jit.range(each, unroll=True):
                        slot = steps.slot_of(own)
                        totals[slot] += leaf_value(tile, base + slot, columns, reals, index(tree))
        steps.store_rows(totals, n_rows, scores)

    return descend_trees
