"""Tree descent with rows in vector lanes: no branches, and rows hide each other's latency."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, rescaled, run
from xpod.kernels.cpu.vectors import (
    HAS_PERMUTE,
    REGISTER_BYTES,
    full,
    gather,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    permute,
    registers,
    row_dots,
    store,
    where,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import Trees

_BATCH = 128  # rows that go down a tree together
_TILE_BYTES = 2**18  # rows that share one pass over the forest
_PERMUTED_REGISTERS = 8 if HAS_PERMUTE else 0


def descend(X: HostArray, scaling: Scaling, trees: Trees) -> HostArray:
    """Fused form of `kernels.trees.descend`."""
    chosen, *arrays = _arrange(trees)
    return run(chosen, X, scaling, *arrays, trees.depth)


@once_per_record
def _arrange(trees: Trees) -> tuple[Any, ...]:
    ends = padded(trees.offsets), padded(trees.leaves)
    if trees.columns is None:
        normals: Any = trees.normals
        per_register = REGISTER_BYTES // normals.itemsize
        width = -(-normals.shape[2] // per_register) * per_register
        return _descend_dense, padded(normals, width), *ends
    normals = np.empty((0, 0, 0), trees.leaves.dtype) if trees.normals is None else trees.normals
    return _descend_sparse, padded(trees.columns.mT), padded(normals.mT), *ends


@inlined
def _pick(table: HostArray, start: int, count: int, index: Any) -> Any:
    """Return ``table[start + index]``; a short table is shuffled in registers."""
    size = lanes(index)
    if count > _PERMUTED_REGISTERS * size:
        return gather(table, start, index)
    picked = permute(load(table, start, index), index)
    for part in range(size, count, size):
        picked = where(index >= part, permute(load(table, start + part, index), index), picked)
    return picked


@inlined
def _child(node: Any, projection: Any, offset: Any) -> Any:
    return where(projection > offset, node + node + 1, node + node)


@inlined
def _add_leaves(leaves: HostArray, tree: int, node: Any, totals: HostArray, row: int) -> None:
    nodes = leaves.shape[1]
    store(totals, row, load(totals, row, node) + _pick(leaves, tree * nodes, nodes, node))


@inlined
def _tile_rows(X: HostArray, width: int, step: int) -> int:
    return min(max(_TILE_BYTES // (width * X.itemsize * step), 1), -(-X.shape[0] // step)) * step


@kernel
def _descend_dense(
    X: HostArray,
    units: HostArray,
    normals: HostArray,
    offsets: HostArray,
    leaves: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    like = registers(X, 1)
    step, roots = lanes(like), full(lane_numbers(like), 0)
    n_trees, nodes, width = normals.shape
    size = _tile_rows(X, width, step)
    tile, totals, at = scratch(size * width, X), scratch(size, X), np.empty(_BATCH, np.int32)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        for row in range(size):
            source, is_finite = first + min(row, count - 1), True
            for column in range(X.shape[1]):
                x = X[source, column]
                is_finite &= x - x == 0
                tile[np.uintp(row * width + column)] = rescaled(
                    x, units[0, column], units[1, column], units[2, column], units[3, 0]
                )
            for column in range(X.shape[1], width):
                tile[row * width + column] = 0
            totals[row] = 0 if is_finite else np.nan
        for tree in range(n_trees):
            for batch in range(0, count, _BATCH):
                rows = min(_BATCH, count - batch)
                for row in range(0, rows, step):
                    store(at, row, roots)
                for level in range(depth):
                    start = tree * nodes + (1 << level)
                    for row in range(0, rows, step):
                        node = load(at, row, like)
                        projection = row_dots(
                            tile, (batch + row) * width, normals, start * width, at, row, width
                        )
                        offset = _pick(offsets, start, 1 << level, node)
                        store(at, row, _child(node, projection, offset))
                for row in range(0, rows, step):
                    _add_leaves(leaves, tree, load(at, row, like), totals, batch + row)
        copy_out(totals, scores, first, count)


@kernel
def _descend_sparse(
    X: HostArray,
    units: HostArray,
    columns: HostArray,
    normals: HostArray,
    offsets: HostArray,
    leaves: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    like = registers(X, 1)
    step, numbers = lanes(like), lane_numbers(like)
    n_trees, k, nodes = columns.shape
    size = min(_BATCH, _tile_rows(X, X.shape[1], step))
    tile, totals, at = scratch(size * X.shape[1], X), scratch(size, X), np.empty(size, np.int32)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for tree in range(n_trees):
            for row in range(0, count, step):
                store(at, row, full(numbers, 0))
            for level in range(depth):
                span = 1 << level
                for row in range(0, count, step):
                    node, projection = load(at, row, like), like
                    for term in range(k):
                        start = (tree * k + term) * nodes + span
                        z = gather(tile, row, _pick(columns, start, span, node) * size + numbers)
                        if normals.size:
                            z = multiply_add(z, _pick(normals, start, span, node), projection)
                        projection = z
                    offset = _pick(offsets, tree * nodes + span, span, node)
                    store(at, row, _child(node, projection, offset))
            for row in range(0, count, step):
                _add_leaves(leaves, tree, load(at, row, like), totals, row)
        copy_out(totals, scores, first, count)
