"""Steps that the distance kernels share. A tile is (columns, lanes) in flat memory."""

from typing import Any

import numpy as np

from xpod._typing import DType, HostArray
from xpod.kernels.cpu.compiling import inlined
from xpod.kernels.cpu.vectors import (
    REGISTER_BYTES,
    lane_bits,
    lanes,
    load,
    multiply_add,
    registers,
    store,
)
from xpod.kernels.distances import square_limit

FOUR_REGISTERS = 4 if REGISTER_BYTES == 64 else 2  # four such sums take half of all there are


def float_limits(dtype: DType) -> tuple[float, float]:
    """Return the largest float, and the reciprocal of the size above which a row is shrunk."""
    largest = float(np.finfo(dtype).max)
    return largest, 1 / square_limit(largest)


@inlined
def shrink_far_rows(tile: HostArray, width: int, per_limit: float) -> Any:
    """Shrink a tile's rows as `kernels.distances.shrunk_rows` does, and return by how much."""
    like = registers(tile, 4)
    reach = like
    for column in range(width):
        z = load(tile, column * lanes(like), like)
        reach = max(max(z, like - z), reach)
    shrink = max(reach * per_limit, 1)
    if lane_bits(shrink > 1):
        for column in range(width):
            store(tile, column * lanes(like), load(tile, column * lanes(like), like) / shrink)
    return shrink


@inlined
def two_squares(tile: HostArray, points: HostArray, point: int) -> tuple[Any, Any]:
    """Return a tile's squared distances to a point and to the next, or to itself if it is last."""
    like = registers(tile, 4)
    one, other = np.uintp(point), np.uintp(min(point + 1, points.shape[0] - 1))
    first = second = like
    for column in range(points.shape[1]):
        z = load(tile, column * lanes(like), like)
        gap = z - points[one, column]
        first = multiply_add(gap, gap, first)
        gap = z - points[other, column]
        second = multiply_add(gap, gap, second)
    return first, second


@inlined
def four_squares(tile: HostArray, start: int, step: int, points: HostArray, first: int) -> Any:
    """Return the squared distances to four points, of which the last stands for any beyond it.

    They are those of `FOUR_REGISTERS` of the tile's lanes from `start`. Columns are `step` apart.
    """
    i, j, k, m = four_from(first, len(points))
    a = b = c = d = registers(tile, FOUR_REGISTERS)
    for column in range(points.shape[1]):
        z = load(tile, start + column * step, a)
        gaps = z - points[i, column], z - points[j, column]
        a, b = multiply_add(gaps[0], gaps[0], a), multiply_add(gaps[1], gaps[1], b)
        gaps = z - points[k, column], z - points[m, column]
        c, d = multiply_add(gaps[0], gaps[0], c), multiply_add(gaps[1], gaps[1], d)
    return a, b, c, d


@inlined
def four_from(first: int, count: int) -> Any:
    """Return four positions from `first` on, none past the last of `count`."""
    at, last = np.uintp(first), np.uintp(count - 1)
    return at, min(at + np.uintp(1), last), min(at + np.uintp(2), last), min(at + np.uintp(3), last)
