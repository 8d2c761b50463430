"""Sift points in a balanced k-d tree whose leaves fill two vector registers."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.boxes import bounding_boxes
from xpod.kernels.cpu.compiling import inlined, kernel, padded
from xpod.kernels.cpu.shortlists import Shortlists, narrowed, narrowed_rows, offer
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    lane_bits,
    lanes,
    load,
    lowest_bit,
    multiply_add,
    registers,
)

LEAF_SIZE = REGISTER_BYTES // 2
_GLIMPSE = 32  # points that choose a node's column


def arrange(points: HostArray) -> tuple[Any, ...]:
    """Return the search and its layout of the points."""
    return search, *_grow(narrowed(points))


def search(lists: Shortlists, *tree: HostArray) -> int:
    """Fill the lists, and return how many points were sifted."""
    return int(_walk(lists, narrowed_rows(lists), *tree)) * LEAF_SIZE


def _grow(points: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Return boxes (nodes, 2, columns) in heap order, leaves and their points' positions.

    Leaves are (leaves, columns, LEAF_SIZE), filled up with NaN.
    """
    count, width = points.shape
    depth = ((count - 1) // LEAF_SIZE).bit_length()
    per_leaf = -(-count // 2**depth)
    order: HostArray = np.arange(per_leaf << depth)
    for level in range(depth):
        order = order.reshape(2**level, -1)
        # Places past the last point stand for the first points again, until the end.
        members, size = order % count, order.shape[1]
        glimpse = points[members[:, :: max(1, size // _GLIMPSE)].T]
        column = np.ptp(glimpse, axis=0).argmax(axis=1)
        halves = np.argpartition(points[members, column[:, None]], size // 2, axis=1)
        order = np.take_along_axis(order, halves, axis=1)

    order = order.reshape(-1, per_leaf)
    values = points[order % count]
    _, low, high = bounding_boxes(values, np.zeros(order.shape, np.int32), 1)
    boxes = np.zeros((2 << depth, 2, width), np.float32)
    boxes[2**depth :] = np.concat([low, high], axis=1)
    for level in reversed(range(depth)):
        left, right = (boxes[(2 << level) + side : 4 << level : 2] for side in (0, 1))
        boxes[1 << level : 2 << level, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[1 << level : 2 << level, 1] = np.maximum(left[:, 1], right[:, 1])
    values[order >= count] = np.nan
    leaves = np.full((len(order), width, LEAF_SIZE), np.nan, np.float32)
    leaves[..., :per_leaf] = values.mT
    return boxes, padded(leaves), order.astype(np.int32)


@inlined
def _gap_to_box(rows: HostArray, at: int, boxes: HostArray, node: int) -> Any:
    row, box, total = rows[at], boxes[node], np.float32(0)
    for column in range(len(row)):
        gap = max(box[0, column] - row[column], row[column] - box[1, column], np.float32(0))
        total += gap * gap
    return total


@kernel
def _walk(
    lists: Shortlists, rows: HostArray, boxes: HostArray, leaves: HostArray, numbers: HostArray
) -> int:
    """Search the tree, nearer child first, and return how many leaves were opened."""
    like, bars, width = registers(leaves, 2), lists.bars, rows.shape[1]
    waiting, gaps, opened = np.empty(64, np.intp), np.empty(64, np.float32), 0
    for row in range(len(rows)):
        waiting[0], gaps[0], depth = 1, 0, 1
        while depth:
            depth -= 1
            node = waiting[depth]
            if gaps[depth] > bars[row]:
                continue
            if node < len(leaves):
                left = _gap_to_box(rows, row, boxes, 2 * node)
                right = _gap_to_box(rows, row, boxes, 2 * node + 1)
                waiting[depth], gaps[depth] = 2 * node + (left <= right), max(left, right)
                waiting[depth + 1], gaps[depth + 1] = 2 * node + (left > right), min(left, right)
                depth += 2
                continue
            leaf, squares = node - len(leaves), like
            for column in range(width):
                gap = load(leaves, (leaf * width + column) * lanes(like), like) - rows[row, column]
                squares = multiply_add(gap, gap, squares)
            opened += 1
            bits = lane_bits(squares <= bars[row])
            while bits:
                offer(lists, row, numbers[leaf, lowest_bit(bits)])
                bits &= (bits - 1) & lane_bits(squares <= bars[row])
    return opened
