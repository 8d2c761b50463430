"""Exact neighbours, through a search tree where it prunes well and else by a scan.

Either way, points are sifted in float32 vector lanes with a margin for its rounding. The
few that pass are measured in the model's float, so both ways find the same neighbours.
"""

import math
from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import borrowing, kernel, padded, readable
from xpod.kernels.cpu.search_tree import LEAF_SIZE, grow_search_tree
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    lane_bits,
    lane_sum,
    lanes,
    load,
    lowest_bit,
    multiply_add,
    registers,
)
from xpod.kernels.distances import shrunk_columns, square_limit
from xpod.kernels.fusion import once_per_record
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling

_SIFT_LIMIT = square_limit(float(np.finfo(np.float32).max))
_ROUNDING = 2.0**-22  # twice float32's epsilon
_UNDERFLOW = 2.0**-100
_TILE_REGISTERS = 4 if REGISTER_BYTES == 64 else 2  # four rows' sums take half of all there are
_TILE = _TILE_REGISTERS * REGISTER_BYTES // 4
_ROWS_BYTES = 2**18  # of rows that are scanned together
_PROBES, _PROBED_NEIGHBOURS = 12, 10
# The tree is used if a search opens no more than this share of its leaves.
_WORTHWHILE_SHARE = 0.04


def neighbours(
    X: HostArray, scaling: Scaling, reference: Reference, k: int
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.neighbours.neighbours`."""
    by_column, zeros, shrink = shrunk_columns(X, scaling)
    squares, found, _ = _search(by_column.T, reference.points, k, *_arrange(reference))
    return np.sqrt(squares) * shrink[:, None] + zeros[:, None], found


def _narrowed(values: HostArray) -> HostArray:
    """Return float32 values whose squares are finite. Clipping only shortens a distance."""
    return readable(np.clip(values, -_SIFT_LIMIT, _SIFT_LIMIT), np.float32)


def _search(
    z: HostArray, points: HostArray, k: int, search: Any, *layout: HostArray
) -> tuple[HostArray, HostArray, int]:
    narrow, squares = _narrowed(z), np.full((len(z), k), np.inf, z.dtype)
    margins = _ROUNDING * np.sqrt(np.einsum("ij,ij->i", narrow, narrow))
    found, bars = np.zeros(squares.shape, np.int32), np.full(len(z), np.inf, np.float32)
    state = readable(z, z.dtype), readable(points, z.dtype), margins, squares, found, bars
    return squares, found, search(narrow, *layout, state)


@once_per_record
def _arrange(reference: Reference) -> tuple[Any, ...]:
    """Return the kernel that suits the points, and its layout of them."""
    points, narrow = reference.points, _narrowed(reference.points)
    count, width = points.shape
    if count * _WORTHWHILE_SHARE > LEAF_SIZE * 4:
        tree = _walk, *grow_search_tree(narrow)
        opened = _search(points[:: count // _PROBES][:_PROBES], points, _PROBED_NEIGHBOURS, *tree)
        if opened[2] * LEAF_SIZE <= _WORTHWHILE_SHARE * count * _PROBES:
            return tree
    filled = np.pad(narrow, ((0, -count % _TILE), (0, 0)), constant_values=np.nan)
    return _scan, padded(filled.reshape(-1, _TILE, width).mT)


@borrowing
def _square(row: HostArray, point: HostArray) -> Any:
    sums = registers(row, 1)
    whole = len(row) // lanes(sums) * lanes(sums)
    for start in range(0, whole, lanes(sums)):
        gap = load(row, start, sums) - load(point, start, sums)
        sums = multiply_add(gap, gap, sums)
    total = lane_sum(sums) if whole else row[0] - row[0]
    for column in range(whole, len(row)):
        total += (row[np.uintp(column)] - point[np.uintp(column)]) ** 2
    return min(total, np.finfo(row.dtype).max)


@borrowing
def _offer(state: Any, row: int, point: int) -> None:
    """Put a point into a row's sorted list if it belongs there, and lower the row's bar."""
    z, points, margins, squares, found, bars = state
    square, best, numbers = _square(z[row], points[point]), squares[row], found[row]
    place, one = np.uintp(len(best) - 1), np.uintp(1)
    if (best[place], numbers[place]) <= (square, point):
        return
    while place > 0 and (best[place - one], numbers[place - one]) > (square, point):
        best[place], numbers[place] = best[place - one], numbers[place - one]
        place -= one
    best[place], numbers[place] = square, point
    # No point within the list's last distance can look farther than this in float32.
    reach = (math.sqrt(best[-1]) + margins[row]) * (1 + (z.shape[1] + 4) * _ROUNDING)
    bars[row] = reach * reach + _UNDERFLOW


@borrowing
def _sift_four(tile: HostArray, rows: HostArray, first: int, bars: HostArray) -> Any:
    """Return, for each of four rows, a bit for each point of the tile that passes its bar."""
    like, last = registers(tile, _TILE_REGISTERS), len(rows) - 1
    i, j, k, m = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a = b = c = d = like
    for column in range(rows.shape[1]):
        stored = load(tile, column * _TILE, like)
        gap = stored - rows[np.uintp(i), column]
        a = multiply_add(gap, gap, a)
        gap = stored - rows[np.uintp(j), column]
        b = multiply_add(gap, gap, b)
        gap = stored - rows[np.uintp(k), column]
        c = multiply_add(gap, gap, c)
        gap = stored - rows[np.uintp(m), column]
        d = multiply_add(gap, gap, d)
    passed = a <= bars[i], b <= bars[j], c <= bars[k], d <= bars[m]
    return lane_bits(passed[0]), lane_bits(passed[1]), lane_bits(passed[2]), lane_bits(passed[3])


@borrowing
def _scan_tile(tiles: HostArray, tile: int, rows: HostArray, span: Any, state: Any) -> None:
    for row in range(span[0], span[1], 4):
        passed = _sift_four(tiles[tile], rows, row, state[-1])
        if passed[0] | passed[1] | passed[2] | passed[3]:
            for which in range(min(4, span[1] - row)):
                bits = passed[which]
                while bits:
                    _offer(state, row + which, tile * _TILE + lowest_bit(bits))
                    bits &= bits - 1


@kernel
def _scan(rows: HostArray, tiles: HostArray, state: Any) -> int:
    """Compare every row with `tiles` (tiles, columns, points), which is filled up with NaN."""
    step = max(1, _ROWS_BYTES // (16 * rows.shape[1])) * 4
    for first in range(0, len(rows), step):
        for tile in range(len(tiles)):
            _scan_tile(tiles, tile, rows, (first, min(first + step, len(rows))), state)
    return 0


@borrowing
def _gap_to_box(rows: HostArray, at: int, boxes: HostArray, node: int) -> Any:
    row, box, total = rows[at], boxes[node], np.float32(0)
    for column in range(len(row)):
        gap = max(box[0, column] - row[column], row[column] - box[1, column], np.float32(0))
        total += gap * gap
    return total


@kernel
def _walk(
    rows: HostArray, boxes: HostArray, leaves: HostArray, numbers: HostArray, state: Any
) -> int:
    """Search the tree, nearer child first, and return how many leaves were opened."""
    like, bars, width = registers(leaves, 2), state[-1], rows.shape[1]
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
                _offer(state, row, numbers[leaf, lowest_bit(bits)])
                bits &= (bits - 1) & lane_bits(squares <= bars[row])
    return opened
