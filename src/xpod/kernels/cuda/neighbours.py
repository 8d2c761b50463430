"""Exact neighbours by a scan. Lists are stored rank by rank, so a warp's writes lie together."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import neighbours as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.distances import square_step
from xpod.kernels.cuda.launching import Tile, index_type, launch, rawkernel, row_steps
from xpod.kernels.neighbours import Reference
from xpod.kernels.scaling import Scaling


@checked_against(portable.neighbours)
def neighbours(X: Array, scaling: Scaling, reference: Reference, k: int) -> tuple[Array, Array]:
    """Fused form of `kernels.neighbours.neighbours`."""
    xp, points = backend_for(X).xp, reference.points
    squares = xp.full(k * X.shape[0], xp.inf, dtype=points.dtype)
    found = xp.zeros(squares.shape, dtype=xp.int32)
    built = _build(Tile.of(scaling), index_type(points))
    sizes = np.int32(points.shape[0]), np.int64(k)
    shrink = launch(built, X, scaling, *sizes, points.reshape(-1), squares, found)
    return (xp.sqrt(squares.reshape(k, -1)) * shrink).T, found.reshape(k, -1).T


@cache
def _build(layout: Tile, index: Any) -> Any:
    _, own_row, load_row, shrink_row = row_steps(layout)
    real, width, is_shared = layout.dtype.type, layout.width, layout.is_shared
    squared_distance = square_step(layout)

    @rawkernel
    def find_neighbours(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_points: Any,
        k: Any,
        points: Array,
        squares: Array,
        found: Array,
        shrinks: Array,
    ) -> None:
        row = own_row()
        if row >= n_rows:
            return
        if is_shared:  # noqa: SIM108
            tile = jit.shared_memory(real, None)
        else:
            tile = spill
        base, zero = load_row(X, n_rows, units, tile)
        shrinks[row] = shrink_row(tile, base) + zero
        last = (k - 1) * n_rows + row
        bar = squares[last]
        for point in range(n_points):
            square = squared_distance(tile, base, points, index(point) * width)
            if square < bar:
                place = last
                while place > row:
                    if squares[place - n_rows] <= square:
                        break
                    squares[place] = squares[place - n_rows]
                    found[place] = found[place - n_rows]
                    place -= n_rows
                squares[place] = square
                found[place] = point
                bar = squares[last]

    return find_neighbours
