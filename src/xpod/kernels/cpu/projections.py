"""Projections with rows in vector lanes. BLAS would round a row by its batch."""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import kernel, readable, scratch
from xpod.kernels.cpu.tiles import load_columns, run
from xpod.kernels.cpu.vectors import lanes, load, multiply_add, registers, store
from xpod.kernels.lengths import Axes
from xpod.kernels.scaling import Scaling


def project(X: HostArray, scaling: Scaling, axes: Axes) -> HostArray:
    """Fused form of `kernels.projections.project`."""
    directions = readable(axes.directions, axes.directions.dtype)
    projections = np.empty((len(X), len(directions)), directions.dtype)
    run(X, scaling, _project, directions, projections)
    return projections


@kernel
def _project(
    X: HostArray, units: HostArray, directions: HostArray, projections: HostArray, _: HostArray
) -> None:
    like = registers(X, 8)
    size, (axes, width) = lanes(like), directions.shape
    tile, zeros, totals = scratch(size * width, X), scratch(size, X), scratch(size, X)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, zeros)
        for axis in range(axes):
            total = load(zeros, 0, like)
            for column in range(width):
                z = load(tile, column * size, like)
                total = multiply_add(z, directions[axis, column], total)
            store(totals, 0, total)
            for row in range(count):
                projections[np.uintp(first + row), axis] = totals[row]
