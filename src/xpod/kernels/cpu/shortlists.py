"""Each row's nearest points so far, which every neighbour search fills in the same way.

A search sifts points in low precision, with a margin for its rounding, and offers those that
pass a row's bar. They are measured here in the model's float, so all searches agree.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, readable
from xpod.kernels.cpu.vectors import lane_sum, lanes, load, multiply_add, registers
from xpod.kernels.distances import square_limit

SIFT_LIMIT = square_limit(float(np.finfo(np.float32).max))  # clipping only shortens a distance
ROUNDING = 2.0**-22  # twice float32's epsilon
_UNDERFLOW = 2.0**-100


class Shortlists(NamedTuple):
    """The state of a search."""

    z: HostArray  # (rows, columns)
    points: HostArray  # (points, columns)
    largest: float  # of the model's float
    squares: HostArray  # (rows, k) ascending
    found: HostArray  # (rows, k) int32
    margins: HostArray  # (rows,) float32: how much longer a search may see a distance
    bars: HostArray  # (rows,) float32: no point that belongs in the list looks farther, squared


def empty_shortlists(z: HostArray, points: HostArray, k: int) -> Shortlists:
    """Return lists that any point can enter."""
    given = readable(z, z.dtype), readable(points, z.dtype), np.finfo(z.dtype).max
    best = np.full((len(z), k), np.inf, z.dtype), np.zeros((len(z), k), np.int32)
    return Shortlists(
        *given, *best, np.zeros(len(z), np.float32), np.full(len(z), np.inf, np.float32)
    )


def narrowed(values: HostArray) -> HostArray:
    """Return float32 values whose squares are finite."""
    return readable(np.clip(values, -SIFT_LIMIT, SIFT_LIMIT), np.float32)


def narrowed_rows(lists: Shortlists) -> HostArray:
    """Return the rows in float32, and allow for that in their margins."""
    rows = narrowed(lists.z)
    lists.margins[:] = ROUNDING * np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows


@inlined
def _square(row: HostArray, point: HostArray) -> Any:
    sums = registers(row, 1)
    whole = len(row) // lanes(sums) * lanes(sums)
    for start in range(0, whole, lanes(sums)):
        gap = load(row, start, sums) - load(point, start, sums)
        sums = multiply_add(gap, gap, sums)
    total = lane_sum(sums) if whole else row[0] - row[0]
    for column in range(whole, len(row)):
        gap_here = row[np.uintp(column)] - point[np.uintp(column)]
        total += gap_here * gap_here
    return total


@inlined
def widened(lists: Shortlists, row: int, square: float) -> float:
    """Return the most that a squared distance may seem in a sift, or be if it seems so."""
    reach = (math.sqrt(square) + lists.margins[row]) * (1 + (lists.z.shape[1] + 4) * ROUNDING)
    return reach * reach + _UNDERFLOW  # type: ignore[no-any-return]


@inlined
def offer(lists: Shortlists, row: int, point: int) -> bool:
    """Put a point into a row's list if it belongs there, and return whether it did."""
    square = min(_square(lists.z[row], lists.points[point]), lists.largest)
    best, numbers = lists.squares[row], lists.found[row]
    place, one = np.uintp(len(best) - 1), np.uintp(1)
    if (best[place], numbers[place]) <= (square, point):
        return False
    while place > 0 and (best[place - one], numbers[place - one]) > (square, point):
        best[place], numbers[place] = best[place - one], numbers[place - one]
        place -= one
    best[place], numbers[place] = square, point
    lists.bars[row] = min(widened(lists, row, np.float64(best[-1])), lists.bars[row])
    return True
