"""Trees of any size whose cuts name their columns: each row steps from node to node.

All trees go down a level together, so that even one row has steps that need not wait for each
other. `at` (trees, rows) holds heap numbers, and a tile is (columns, rows) in flat memory.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import load_columns, tile_rows
from xpod.kernels.cpu.vectors import (
    lane_max,
    lane_min,
    lanes,
    load,
    multiply_add,
    registers,
    store,
    where,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.trees import Trees

_MOST_ROWS = 256  # in a tile
_MOST_PLACES = 2**15  # in `at`
_REGISTERS, _MANY_ROWS = 4, 16


@once_per_record
def arrange(trees: Trees) -> tuple[Any, ...]:
    """Return the kernel and its arguments."""
    assert trees.columns is not None
    dtype, columns = trees.leaves.dtype, readable(trees.columns, np.int32)
    normals = None if trees.normals is None else readable(trees.normals, dtype)
    offsets = readable(trees.offsets, dtype)
    return _descend, columns.reshape(-1), normals, offsets, padded(trees.leaves), trees.depth


@inlined
def _pass_top(
    tile: HostArray, columns: HostArray, offsets: HostArray, tree: int, at: HostArray
) -> None:
    """Move rows down in vector lanes while they are at a few nodes, whose cuts they all meet."""
    like, nodes, size = registers(tile, _REGISTERS), offsets.shape[1], at.shape[1]
    low = high = 1
    while low < nodes and high - low < lanes(registers(tile, 1)):
        least = most = load(at, tree * size, like)
        for row in range(0, size, lanes(like)):
            here = load(at, tree * size + row, like)
            child, node = here + here, low
            while node <= high:
                z = load(tile, columns[tree * nodes + node] * size + row, like)
                child = where((here == node) & (z > offsets[tree, node]), 2 * node + 1, child)
                node += 1
            store(at, tree * size + row, child)
            least, most = min(least, child) if row else child, max(most, child)
        low, high = lane_min(least), lane_max(most)


@inlined
def _step(
    tile: HostArray,
    size: int,
    row: int,
    columns: HostArray,
    normals: HostArray | None,
    offsets: HostArray,
    tree: int,
    at: HostArray,
) -> None:
    own, place = np.uintp(tree), np.uintp(row)
    node, projection = at[own, place], tile.dtype.type(0)
    cut = tree * offsets.shape[1] + node
    if normals is None:
        projection = tile[np.uintp(columns[np.uintp(cut)] * size + row)]
    else:
        for term in range(normals.shape[2]):
            z = tile[np.uintp(columns[np.uintp(cut * normals.shape[2] + term)] * size + row)]
            projection = multiply_add(z, normals[own, node, term], projection)
    at[own, place] = 2 * node + (projection > offsets[own, node])


@kernel
def _descend(
    X: HostArray,
    units: HostArray,
    columns: HostArray,
    normals: HostArray | None,
    offsets: HostArray,
    leaves: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    (n_trees, nodes), are_many = leaves.shape, len(X) >= _MANY_ROWS
    step = lanes(registers(X, _REGISTERS)) if are_many else lanes(registers(X, 1))
    size = tile_rows(X, X.shape[1], step, min(_MOST_ROWS, _MOST_PLACES // n_trees))
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    at = np.empty((n_trees, size if are_many else len(X)), np.uint32)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        at[:] = 1
        if normals is None and are_many:
            for tree in range(n_trees):
                _pass_top(tile, columns, offsets, tree, at)
        for level in range(depth):
            for row in range(0 if are_many else count):
                for tree in range(n_trees):
                    _step(tile, size, row, columns, normals, offsets, tree, at)
            for tree in range(n_trees if are_many else 0):
                if at[tree, 0] >> level == 1:  # else the rows have passed this level
                    for row in range(count):
                        _step(tile, size, row, columns, normals, offsets, tree, at)
        for row in range(count):
            total = totals[row]
            for tree in range(n_trees):
                total += leaves[tree, np.uintp(at[tree, row] - nodes)]
            scores[np.uintp(first + row)] = total
