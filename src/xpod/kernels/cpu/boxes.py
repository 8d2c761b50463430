"""Bounding boxes, and the columns that vary in them, in one pass over the rows."""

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


def varying_column(z: HostArray, node: HostArray, choices: HostArray) -> tuple[HostArray, ...]:
    """Fused form of `kernels.boxes.varying_column`."""
    n_varying, column = np.zeros((2, *choices.shape), np.int32)
    arrays = readable(z, z.dtype), readable(node, np.int32), readable(choices, z.dtype)
    values = _choose_columns(*arrays, n_varying, column)
    sizes, low, high = bounding_boxes(values, node, choices.shape[1])
    return sizes, n_varying, column, low, high


@kernel
def _choose_columns(
    z: HostArray, node: HostArray, choices: HostArray, n_varying: HostArray, chosen: HostArray
) -> HostArray:
    """Return each row's value in its node's column. Rows are compared until all columns vary."""
    n_nodes, width = choices.shape[1], z.shape[2]
    values = np.empty((z.shape[0], z.shape[1], 1), z.dtype)
    for tree in range(z.shape[0]):
        first, varies = np.full(n_nodes, -1), np.zeros((n_nodes, width), np.int32)
        for row in range(z.shape[1]):
            box = np.uint32(node[tree, row])
            if first[box] < 0:
                first[box] = row
            elif n_varying[tree, box, 0] < width:
                one, other, marks = z[tree, first[box]], z[tree, row], varies[box]
                for column in range(width):
                    marks[column] |= one[column] != other[column]
                n_varying[tree, box, 0] = marks.sum()
        for number in range(n_nodes):
            count = n_varying[tree, number, 0]
            left = min(int(choices[tree, number, 0] * z.dtype.type(count)), count - 1)
            for column in range(width if count else 0):
                left -= varies[number, column]
                if left < 0:
                    chosen[tree, number, 0] = column
                    break
        for row in range(z.shape[1]):
            values[tree, row, 0] = z[tree, row, chosen[tree, node[tree, row], 0]]
    return values
