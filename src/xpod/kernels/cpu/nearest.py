"""Nearest distances with rows in vector lanes, four stored points at a time."""

from typing import Any

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import inlined, kernel, padded, scratch
from xpod.kernels.cpu.distances import FOUR_REGISTERS, float_limits, four_squares, shrink_far_rows
from xpod.kernels.cpu.tiles import copy_out, load_columns, run
from xpod.kernels.cpu.vectors import full, lanes, load, multiply_add, registers, sqrt, store
from xpod.kernels.fusion import once_per_record
from xpod.kernels.nearest import PointSets
from xpod.kernels.scaling import Scaling


def sum_nearest(X: HostArray, scaling: Scaling, sets: PointSets) -> HostArray:
    """Fused form of `kernels.nearest.sum_nearest`."""
    return run(X, scaling, _sum_nearest, *_arrange(sets))


@once_per_record
def _arrange(sets: PointSets) -> tuple[HostArray, HostArray, float, float]:
    points = sets.points.reshape(-1, sets.points.shape[2])
    return padded(sets.weights), padded(points), *float_limits(points.dtype)


@inlined
def _add_sets(
    tile: HostArray,
    row: int,
    size: int,
    weights: HostArray,
    points: HostArray,
    largest: float,
    total: Any,
) -> Any:
    """Add each set's term to the totals of some of a tile's rows. The sets lie end to end."""
    best, per_set, member = full(total, largest), len(points) // len(weights), 0
    for first in range(0, len(points), 4):
        squares = four_squares(tile, row, size, points, first)
        for which in range(4):
            best = min(squares[which], best)
            if first + which + 1 == (member + 1) * per_set and member < len(weights):
                total = multiply_add(sqrt(best), weights[member], total)
                best, member = full(total, largest), member + 1
    return total


@kernel
def _sum_nearest(
    X: HostArray,
    units: HostArray,
    weights: HostArray,
    points: HostArray,
    largest: float,
    per_limit: float,
    scores: HostArray,
) -> None:
    like, part = registers(X, 4), registers(X, FOUR_REGISTERS)
    size = lanes(like)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        shrink = shrink_far_rows(tile, X.shape[1], per_limit)
        for row in range(0, count, lanes(part)):
            total = load(totals, row, part)
            store(totals, row, _add_sets(tile, row, size, weights, points, largest, total))
        store(totals, 0, load(totals, 0, like) * shrink)
        copy_out(totals, scores, first, count)
