"""Projected lengths with rows in vector lanes. BLAS would round a row by its batch."""

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import kernel, readable, scratch
from xpod.kernels.cpu.distances import float_limits, shrink_far_rows
from xpod.kernels.cpu.tiles import copy_out, load_columns, run
from xpod.kernels.cpu.vectors import lanes, load, multiply_add, registers, sqrt, store
from xpod.kernels.lengths import Axes
from xpod.kernels.scaling import Scaling


def projected_length(X: HostArray, scaling: Scaling, axes: Axes) -> HostArray:
    """Fused form of `kernels.lengths.projected_length`."""
    dtype = axes.directions.dtype
    return run(X, scaling, _length, readable(axes.directions, dtype), float_limits(dtype)[1])


@kernel
def _length(
    X: HostArray, units: HostArray, directions: HostArray, per_limit: float, scores: HostArray
) -> None:
    like = registers(X, 4)
    size, (axes, width) = lanes(like), directions.shape
    tile, totals = scratch(size * width, X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        shrink, squares = shrink_far_rows(tile, width, per_limit), like
        for axis in range(0, axes, 2):
            pair = directions[axis], directions[min(axis + 1, axes - 1)]
            one = other = like
            for column in range(width):
                z = load(tile, column * size, like)
                one = multiply_add(z, pair[0][column], one)
                other = multiply_add(z, pair[1][column], other)
            squares = multiply_add(one, one, squares)
            if axis + 1 < axes:
                squares = multiply_add(other, other, squares)
        store(totals, 0, multiply_add(sqrt(squares), shrink, load(totals, 0, like)))
        copy_out(totals, scores, first, count)
