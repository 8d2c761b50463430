"""Nearest distances with rows in vector lanes, two stored points at a time."""

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import kernel, padded, scratch
from xpod.kernels.cpu.distances import float_limits, shrink_far_rows, two_squares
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
    return padded(sets.weights), padded(sets.points), *float_limits(sets.points.dtype)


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
    like = registers(X, 4)
    size = lanes(like)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        shrink = shrink_far_rows(tile, X.shape[1], per_limit)
        for member in range(points.shape[0]):
            best, own = full(like, largest), points[member]
            for point in range(0, points.shape[1], 2):
                one, other = two_squares(tile, own, point)
                best = min(min(one, other), best)
            store(totals, 0, multiply_add(sqrt(best), weights[member], load(totals, 0, like)))
        store(totals, 0, load(totals, 0, like) * shrink)
        copy_out(totals, scores, first, count)
