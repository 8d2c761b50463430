"""Small trees with cuts through all columns. Rows sit in the lanes.

The cuts of a level are taken in groups that fill a register, with a register for each column.
One permutation then gives every row the term of its own cut.

A row's place is the number of its leaf, or is negative while it is at a cut: the tree's
groups, end to end, stand just below 0.
"""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, scratch
from xpod.kernels.cpu.heaps import live_nodes
from xpod.kernels.cpu.shuffles import CAN_PERMUTE, permute
from xpod.kernels.cpu.tiles import copy_out, load_columns
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    full,
    gather,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    registers,
    store,
    truncate,
    where,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.trees import Trees

_REGISTERS = 4
_WIDEST = 2**15 // (_REGISTERS * REGISTER_BYTES)  # so that rows stay in the first-level cache
_DEEPEST = 24  # so that float32 holds a place
_INDICES = np.empty(0, np.int32)


@once_per_record
def arrange(trees: Trees) -> tuple[Any, ...] | None:
    """Return the kernel and its arguments, or None if the trees are too large for it."""
    assert trees.normals is not None
    (n_trees, nodes, width), depth = trees.normals.shape, trees.depth
    if not (CAN_PERMUTE and width <= _WIDEST and 0 < depth <= _DEEPEST):
        return None
    size = REGISTER_BYTES // trees.leaves.itemsize
    tree, node = np.nonzero(live_nodes(trees.leaves))
    level = tree * depth + np.frexp(node)[1] - 1  # with all trees end to end
    counts = np.bincount(level, minlength=n_trees * depth)
    first_cuts = np.cumulative_sum(counts, include_initial=True)
    first_groups = np.cumulative_sum(-(-counts // size), include_initial=True)
    # A level of `trees_by_rows` takes about as long as two groups.
    if first_groups[-1] * (width + 4) > 2 * n_trees * depth * (width + size):
        return None

    slot = np.arange(len(node)) - first_cuts[level] + first_groups[level] * size
    starts, numbers = first_groups[::depth], np.arange(2 * nodes)
    first_leaves = (numbers << depth + 1 - np.frexp(numbers)[1]) - nodes
    places = np.tile(first_leaves, (n_trees, 1))
    places[tree, node] = slot - starts[tree + 1] * size
    terms = trees.normals[tree, node][:, np.argsort(np.arange(width) % size, stable=True)]
    ends = trees.offsets[tree, node], places[tree, 2 * node], places[tree, 2 * node + 1]
    tables = np.zeros((starts[-1], width + 3, size), trees.leaves.dtype)
    tables[slot // size, :, slot % size] = np.column_stack([terms, *ends])
    return _descend, padded(starts), padded(tables), padded(trees.leaves)


@inlined
def _next_places(tile: HostArray, row: int, tables: HostArray, group: int, place: Any) -> Any:
    """Return where rows would go if their place were in this group."""
    like, size = registers(tile, _REGISTERS), lanes(registers(tile, 1))
    width, at, projection = tables.shape[1] - 3, group * tables.shape[1] * size, like
    for lane in range(min(size, width)):  # terms are added in the order of `row_dots`
        part = load(tile, row * width + lane * lanes(like), like) * permute(tables, at, place)
        column, at = lane + size, at + size
        while column < width:
            z = load(tile, row * width + column * lanes(like), like)
            part = multiply_add(z, permute(tables, at, place), part)
            column, at = column + size, at + size
        projection = projection + part
    left, right = permute(tables, at + size, place), permute(tables, at + 2 * size, place)
    return truncate(where(projection > permute(tables, at, place), right, left))


@kernel
def _descend(
    X: HostArray,
    units: HostArray,
    starts: HostArray,
    tables: HostArray,
    leaves: HostArray,
    scores: HostArray,
) -> None:
    like, width = registers(X, _REGISTERS), X.shape[1]
    step, per_group = lanes(like), lanes(registers(X, 1))
    size = max(_WIDEST // (width + 2), 1) * step  # the tile is (steps, columns, rows of a step)
    tile, totals, places = scratch(size * width, X), scratch(size, X), scratch(size, _INDICES)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        for row in range(0, count, step):
            some = min(step, count - row)
            load_columns(X, first + row, some, units, tile[row * width :], step, totals[row:])
        for tree in range(len(leaves)):
            root = (starts[tree] - starts[tree + 1]) * per_group
            for row in range(0, count, step):
                store(places, row, full(lane_numbers(like), root))
            for group in range(starts[tree], starts[tree + 1]):
                end = (group + 1 - starts[tree + 1]) * per_group
                for row in range(0, count, step):
                    place = load(places, row, like)
                    moved = _next_places(tile, row, tables, group, place)
                    store(places, row, where(place < end, moved, place))
            for row in range(0, count, step):
                value = gather(leaves, tree * leaves.shape[1], load(places, row, like))
                store(totals, row, load(totals, row, like) + value)
        copy_out(totals, scores, first, count)
