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


def varying_column(
    table: HostArray, members: HostArray, node: HostArray, choices: HostArray
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.boxes.varying_column`."""
    dtype = table.dtype
    chosen, values = np.zeros(choices.shape, np.int32), np.empty(node.shape, dtype)
    places = readable(members, np.intp), readable(node, np.int32)
    _choose_columns(readable(table, dtype), *places, readable(choices, dtype), chosen, values)
    return chosen, values


@kernel
def _choose_columns(
    table: HostArray,
    members: HostArray,
    node: HostArray,
    choices: HostArray,
    chosen: HostArray,
    values: HostArray,
) -> None:
    """Compare a node's rows with its first until all columns vary, as two rows mostly show."""
    n_nodes, width = choices.shape[1], table.shape[1]
    first, n_varying = np.empty(n_nodes, np.intp), np.empty(n_nodes, np.intp)
    varies = np.empty((n_nodes, width), np.uint8)
    for tree in range(len(members)):
        first[:], n_varying[:], varies[:] = -1, 0, 0
        for entry in range(members.shape[1]):
            box, row = np.uint32(node[tree, entry]), np.uintp(members[tree, entry])
            if first[box] < 0:
                first[box] = row
            elif n_varying[box] < width:
                other, count = np.uintp(first[box]), np.int32(0)
                for column in range(width):
                    mark = varies[box, column] | (table[row, column] != table[other, column])
                    varies[box, column], count = mark, np.int32(count + mark)
                n_varying[box] = count
        for number in range(n_nodes):
            total = n_varying[number]
            rank = min(int(choices[tree, number] * table.dtype.type(total)), total - 1)
            found = rank if total == width else 0
            while 0 < total < width and (rank > 0 or not varies[number, found]):
                rank -= varies[number, found]
                found += 1
            chosen[tree, number] = found
        for entry in range(members.shape[1]):
            found = chosen[tree, np.uint32(node[tree, entry])]
            values[tree, entry] = table[np.uintp(members[tree, entry]), np.uint32(found)]
