"""Grow isolation trees node by node. The rows of a node lie together in one list."""

import numpy as np

from xpod._typing import HostArray
from xpod.backends import HOST
from xpod.kernels.cpu.compiling import inlined, kernel, readable
from xpod.kernels.cpu.tiles import rescaled, units_of
from xpod.kernels.cpu.vectors import lowest_bit
from xpod.kernels.growing import Draws, Grown
from xpod.kernels.scaling import Scaling
from xpod.kernels.trees import NO_CUT


def grow_along_axes(
    X: HostArray, scaling: Scaling, members: HostArray, size: int, draws: Draws
) -> Grown:
    """Fused form of `kernels.growing.grow_along_axes`."""
    X, units, (trees, nodes, _) = readable(X, HOST.float_of(X)), units_of(scaling), draws[1].shape
    columns, offsets = np.zeros((trees, nodes), np.int32), np.full((trees, nodes), NO_CUT)
    sizes, reached = np.zeros((trees, 2 * nodes), np.int32), np.empty(members.shape, np.int32)
    given = (readable(draw[..., 0], draw.dtype) for draw in draws if draw is not None)
    work = np.empty((2, size), np.uint32), np.empty(size), np.empty((2, X.shape[1]), X.dtype)
    _grow(X, units, readable(members, np.intp), *given, *work, columns, offsets, sizes, reached)
    offsets[:, 0], reached[:, size:] = 0, reached[:, :1]
    return Grown(columns[..., None], offsets, sizes, reached)


def path_lengths(
    offsets: HostArray, sizes: HostArray, remaining: HostArray, left_out: int, stays_inside: bool
) -> HostArray:
    """Fused form of `kernels.growing.path_lengths`."""
    lengths = np.empty(offsets.shape)
    given = readable(offsets, float), readable(sizes, np.int32), readable(remaining, float)
    _walk(*given, left_out, stays_inside, lengths)
    return lengths


@inlined
def _in_units(x: float, units: HostArray, column: int) -> float:
    return rescaled(x, units[0, column], units[1, column], units[2, column], units[3, 0])  # type: ignore[no-any-return]


@inlined
def _varying_column(
    X: HostArray,
    units: HostArray,
    rows: HostArray,
    listed: HostArray,
    choice: float,
    box: HostArray,
) -> int:
    """Choose evenly among the columns that vary in the `listed` rows, or return -1."""
    width, count = X.shape[1], 0
    for column in range(width):
        box[0, column] = box[1, column] = X[rows[listed[0]], column]
    for entry in listed:
        row = np.uintp(rows[entry])
        for column in range(width):
            x, low, high = X[row, column], box[0, column], box[1, column]
            box[0, column], box[1, column] = x if x < low else low, x if x > high else high
    for column in range(width):
        varies = _in_units(box[1, column], units, column) > _in_units(box[0, column], units, column)
        box[0, column], count = varies, count + varies
    rank = min(int(choice * count), count - 1)
    for column in range(width):
        if box[0, column] and rank == 0:
            return column
        rank -= box[0, column] > 0
    return -1


@inlined
def _next_to_the_right(node: int, depth: int) -> tuple[int, int]:
    """Return the node after this one's subtree and its depth, which is -1 after the last."""
    climbed = lowest_bit(node + 1)
    return (node + 1) >> climbed, depth - climbed


@kernel
def _grow(
    X: HostArray,
    units: HostArray,
    members: HostArray,
    drawn: HostArray,
    choices: HostArray,
    fractions: HostArray,
    lists: HostArray,
    values: HostArray,
    box: HostArray,
    columns: HostArray,
    offsets: HostArray,
    sizes: HostArray,
    reached: HostArray,
) -> None:
    """Visit the nodes from left to right. A cut moves its rows to the other of the two `lists`."""
    size, nodes, limit, one = len(values), offsets.shape[1], units[3, 0], np.uintp(1)
    for tree in range(len(members)):
        rows, node, depth, start = members[tree], 1, 0, np.uintp(0)
        for entry in range(size):
            lists[0, entry] = entry
        sizes[tree, 1] = size
        while depth >= 0:
            count, order, moved = sizes[tree, node], lists[depth & 1], lists[~depth & 1]
            stop = start + np.uintp(count)
            column = np.intp(drawn[tree, node]) if count > 1 and 1 << depth < size else -1
            while column >= 0:  # twice at most
                low, high, place = np.inf, -np.inf, np.uintp(column)
                center, residual, factor = units[0, place], units[1, place], units[2, place]
                for at in range(start, stop):
                    x = X[np.uintp(rows[order[at]]), place]
                    values[at] = z = rescaled(x, center, residual, factor, limit)
                    low, high = z if z < low else low, z if z > high else high
                if high > low:
                    break
                choice = choices[tree, node]
                column = _varying_column(X, units, rows, order[start:stop], choice, box)
            if column >= 0:
                offset, left, right = low + fractions[tree, node] * (high - low), start, stop - one
                for at in range(start, stop):
                    moved[left] = moved[right] = order[at]
                    goes_right = np.uintp(values[at] > offset)
                    left, right = left + one - goes_right, right - goes_right
                columns[tree, node], offsets[tree, node] = column, offset
                node, depth = 2 * node, depth + 1
                sizes[tree, node], sizes[tree, node + 1] = left - start, stop - left
                continue
            leaf = node
            while leaf < nodes:
                leaf *= 2
                sizes[tree, leaf] = count
            for at in range(start, stop):
                reached[tree, order[at]] = leaf - nodes
            (node, depth), start = _next_to_the_right(node, depth), stop


@kernel
def _walk(
    offsets: HostArray,
    sizes: HostArray,
    remaining: HostArray,
    left_out: int,
    stays_inside: bool,
    lengths: HostArray,
) -> None:
    """Visit the nodes from left to right, and fill in the leaves below each end of a path."""
    nodes = offsets.shape[1]
    for tree in range(len(offsets)):
        node, depth, leaf = 1, 0, 0
        while leaf < nodes:
            others = max(sizes[tree, node] - left_out, 0)
            if node < nodes and others > 1 and offsets[tree, node] != NO_CUT:
                node, depth = 2 * node, depth + 1
                continue
            length = depth + remaining[others]
            if stays_inside and others == 0 and node > 1:
                count = sizes[tree, node >> 1] - left_out
                length = depth + remaining[count] / 2 - 1 / count
            for _ in range(nodes >> depth):
                lengths[tree, np.uintp(leaf)] = length
                leaf += 1
            node, depth = _next_to_the_right(node, depth)
