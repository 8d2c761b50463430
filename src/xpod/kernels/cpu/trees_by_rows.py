"""Trees of any size with cuts through all columns: a dot product runs along a register.

`at` holds the heap number of each row's node.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, scratch
from xpod.kernels.cpu.shuffles import row_dots
from xpod.kernels.cpu.tiles import copy_out, load_rows, tile_rows
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    full,
    gather,
    lane_numbers,
    lanes,
    load,
    registers,
    store,
    where,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.trees import Trees

_MOST_ROWS = 4096  # in a tile; each tree is brought into the cache once for them
_BATCH, _BATCH_BYTES = 256, 2**14  # rows that go down a tree together, hiding each other's latency


@once_per_record
def arrange(trees: Trees) -> tuple[Any, ...]:
    """Return the kernel and its arguments."""
    assert trees.normals is not None
    step = REGISTER_BYTES // trees.leaves.itemsize
    normals = padded(trees.normals, -(-trees.normals.shape[2] // step) * step)
    return _descend, normals, padded(trees.offsets), padded(trees.leaves), trees.depth


@inlined
def _start_at_root(at: HostArray, rows: int, like: Any) -> None:
    for row in range(0, rows, lanes(like)):
        store(at, row, full(lane_numbers(like), 1))


@inlined
def _child(node: Any, projection: Any, offset: Any) -> Any:
    return where(projection > offset, node + node + 1, node + node)


@inlined
def _descend_batch(
    tile: HostArray,
    first: int,
    rows: int,
    width: int,
    normals: HostArray,
    offsets: HostArray,
    tree: int,
    depth: int,
    at: HostArray,
) -> None:
    like, start = registers(tile, 1), tree * offsets.shape[1]
    _start_at_root(at, rows, like)
    for _ in range(depth):
        for row in range(0, rows, lanes(like)):
            node, left = load(at, row, like), (first + row) * width
            projection = row_dots(tile, left, width, normals, start * width, at, row, width)
            store(at, row, _child(node, projection, gather(offsets, start, node)))


@inlined
def _descend_row(
    tile: HostArray, row: int, normals: HostArray, offsets: HostArray, depth: int, at: HostArray
) -> None:
    """Leave in `at` the leaf of one row in each tree, with trees in the lanes."""
    like = registers(tile, 1)
    n_trees, nodes, width = normals.shape
    _start_at_root(at, n_trees, like)
    for _ in range(depth):
        for tree in range(0, n_trees, lanes(like)):
            node = load(at, tree, like)
            place = min(lane_numbers(like) + tree, n_trees - 1) * nodes + node
            store(at, tree, place)
            projection = row_dots(tile, row * width, 0, normals, 0, at, tree, width)
            store(at, tree, _child(node, projection, gather(offsets, 0, place)))


@kernel
def _descend(
    X: HostArray,
    units: HostArray,
    normals: HostArray,
    offsets: HostArray,
    leaves: HostArray,
    depth: int,
    scores: HostArray,
) -> None:
    """Descend trees whose `normals` (trees, nodes, width) are padded to whole registers."""
    step = lanes(registers(X, 1))
    n_trees, nodes, width = normals.shape
    size = tile_rows(X, width, step, _MOST_ROWS)
    batch_size = min(_BATCH, max(2, _BATCH_BYTES // (width * X.itemsize * step)) * step)
    tile, totals = scratch(size * width, X), scratch(size, X)
    at = np.empty(max(_BATCH, n_trees + step), np.int32)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_rows(X, first, count, units, tile, width, totals)
        in_lanes = count // step * step
        for tree in range(n_trees):
            for batch in range(0, in_lanes, batch_size):
                rows = min(batch_size, in_lanes - batch)
                # A width known to the compiler saves the loops and most address arithmetic.
                if width == step:
                    _descend_batch(tile, batch, rows, step, normals, offsets, tree, depth, at)
                elif width == 2 * step:
                    _descend_batch(tile, batch, rows, 2 * step, normals, offsets, tree, depth, at)
                else:
                    _descend_batch(tile, batch, rows, width, normals, offsets, tree, depth, at)
                for row in range(rows):
                    totals[np.uintp(batch + row)] += leaves[tree, np.uintp(at[row] - nodes)]
        for row in range(in_lanes, count):
            _descend_row(tile, row, normals, offsets, depth, at)
            for tree in range(n_trees):
                totals[row] += leaves[tree, at[tree] - nodes]
        copy_out(totals, scores, first, count)
