"""Nearest distances with rows in vector lanes, two stored points at a time."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, run
from xpod.kernels.cpu.vectors import (
    full,
    lane_bits,
    lanes,
    load,
    lowest_bit,
    multiply_add,
    registers,
    sqrt,
    store,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.nearest import PointSets, square_limit
from xpod.kernels.scaling import Scaling


def sum_nearest(X: HostArray, scaling: Scaling, sets: PointSets) -> HostArray:
    """Fused form of `kernels.nearest.sum_nearest`."""
    return run(X, scaling, _sum_nearest, *_arrange(sets))


def neighbours(
    X: HostArray, scaling: Scaling, sets: PointSets, k: int
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.nearest.neighbours`."""
    squares = np.full((X.shape[0], k), np.inf, sets.points.dtype)
    found = np.zeros(squares.shape, np.int32)
    shrink = run(X, scaling, _neighbours, *_arrange(sets), squares, found)
    return np.sqrt(squares) * shrink[:, None], found


@once_per_record
def _arrange(sets: PointSets) -> tuple[HostArray, float, float]:
    largest = float(np.finfo(sets.points.dtype).max)
    return padded(sets.points), largest, 1 / square_limit(largest)


@inlined
def _shrink_far_rows(tile: HostArray, width: int, per_limit: float) -> Any:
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
def _two_squares(tile: HostArray, points: HostArray, member: int, point: int) -> tuple[Any, Any]:
    """Return the squared distances to a point and to the next, or to itself if it is last."""
    like = registers(tile, 4)
    one, other = np.uintp(point), np.uintp(min(point + 1, points.shape[1] - 1))
    first = second = like
    for column in range(points.shape[2]):
        z = load(tile, column * lanes(like), like)
        gap = z - points[member, one, column]
        first = multiply_add(gap, gap, first)
        gap = z - points[member, other, column]
        second = multiply_add(gap, gap, second)
    return first, second


@kernel
def _sum_nearest(
    X: HostArray,
    units: HostArray,
    points: HostArray,
    largest: float,
    per_limit: float,
    scores: HostArray,
) -> None:
    like = registers(X, 4)
    size = lanes(like)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        shrink = _shrink_far_rows(tile, X.shape[1], per_limit)
        for member in range(points.shape[0]):
            best = full(like, largest)
            for point in range(0, points.shape[1], 2):
                one, other = _two_squares(tile, points, member, point)
                best = min(min(one, other), best)
            store(totals, 0, load(totals, 0, like) + sqrt(best))
        store(totals, 0, load(totals, 0, like) * shrink)
        copy_out(totals, scores, first, count)


@inlined
def _insert(squares: HostArray, found: HostArray, row: int, square: Any, point: int) -> Any:
    """Put a point into a row's sorted list, and return the list's new last square."""
    last = squares.shape[1] - 1
    place = last
    while place > 0 and squares[row, place - 1] > square:
        squares[row, place], found[row, place] = squares[row, place - 1], found[row, place - 1]
        place -= 1
    squares[row, place], found[row, place] = square, point
    return squares[row, last]


@kernel
def _neighbours(
    X: HostArray,
    units: HostArray,
    points: HostArray,
    largest: float,
    per_limit: float,
    squares: HostArray,
    found: HostArray,
    shrinks: HostArray,
) -> None:
    like = registers(X, 4)
    size = lanes(like)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    bars, fresh = scratch(size, X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        store(totals, 0, load(totals, 0, like) + _shrink_far_rows(tile, X.shape[1], per_limit))
        copy_out(totals, shrinks, first, count)
        for lane in range(size):  # a point must pass a row's bar to enter its list
            bars[lane] = np.inf if lane < count else 0
        for pair in range(0, points.shape[1], 2):
            one, other = _two_squares(tile, points, 0, pair)
            if not lane_bits(min(min(one, other), largest) < load(bars, 0, like)):
                continue
            for point in range(pair, min(pair + 2, points.shape[1])):
                store(fresh, 0, min(one if point == pair else other, largest))
                passed = lane_bits(load(fresh, 0, like) < load(bars, 0, like))
                while passed:
                    lane = lowest_bit(passed)
                    passed &= passed - 1
                    bars[lane] = _insert(squares, found, first + lane, fresh[lane], point)
