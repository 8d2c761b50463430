"""A balanced k-d tree whose leaves fill two vector registers."""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.boxes import bounding_boxes
from xpod.kernels.cpu.compiling import padded
from xpod.kernels.cpu.vectors import REGISTER_BYTES

LEAF_SIZE = REGISTER_BYTES // 2
_GLIMPSE = 32  # points that choose a node's column


def grow_search_tree(points: HostArray) -> tuple[HostArray, HostArray, HostArray]:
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
