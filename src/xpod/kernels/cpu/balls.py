"""Covering balls with rows in vector lanes, two balls at a time."""

from xpod._typing import HostArray
from xpod.kernels.balls import Balls
from xpod.kernels.cpu.compiling import kernel, padded, scratch
from xpod.kernels.cpu.distances import two_squares
from xpod.kernels.cpu.tiles import copy_out, load_columns, run
from xpod.kernels.cpu.vectors import full, lanes, load, registers, store, where
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling


def sum_covering(X: HostArray, scaling: Scaling, balls: Balls) -> HostArray:
    """Fused form of `kernels.balls.sum_covering`."""
    return run(X, scaling, _sum_covering, *_arrange(balls))


@once_per_record
def _arrange(balls: Balls) -> list[HostArray]:
    """Reverse each set, so that a later ball overrules an earlier one."""
    return [padded(field[:, ::-1]) for field in balls]


@kernel
def _sum_covering(
    X: HostArray,
    units: HostArray,
    squares: HostArray,
    values: HostArray,
    centres: HostArray,
    scores: HostArray,
) -> None:
    like = registers(X, 4)
    size, (sets, balls) = lanes(like), squares.shape
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for member in range(sets):
            value, own = full(like, values[member, 0]), centres[member]
            for ball in range(0, balls, 2):
                one, other = two_squares(tile, own, ball)
                value = where(one <= squares[member, ball], values[member, ball + 1], value)
                if ball + 1 < balls:
                    inside = other <= squares[member, ball + 1]
                    value = where(inside, values[member, ball + 2], value)
            store(totals, 0, load(totals, 0, like) + value)
        copy_out(totals, scores, first, count)
