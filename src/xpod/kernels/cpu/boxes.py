"""Bounding boxes in one pass over the rows."""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import kernel, readable


def bounding_boxes(
    values: HostArray, node: HostArray, n_nodes: int
) -> tuple[HostArray, HostArray, HostArray]:
    """Fused form of `kernels.boxes.bounding_boxes`."""
    trees, _, k = values.shape
    sizes = np.zeros((trees, n_nodes), np.int32)
    low, high = np.zeros((2, trees, n_nodes, k), values.dtype)
    _grow_boxes(readable(values, values.dtype), readable(node, np.int32), sizes, low, high)
    return sizes, low, high


@kernel
def _grow_boxes(
    values: HostArray, node: HostArray, sizes: HostArray, low: HostArray, high: HostArray
) -> None:
    for tree in range(values.shape[0]):
        for row in range(values.shape[1]):
            box = np.uint32(node[tree, row])
            is_first = sizes[tree, box] == 0
            sizes[tree, box] += 1
            for column in range(values.shape[2]):
                value = values[tree, row, column]
                lowest, highest = low[tree, box, column], high[tree, box, column]
                low[tree, box, column] = value if is_first | (value < lowest) else lowest
                high[tree, box, column] = value if is_first | (value > highest) else highest
