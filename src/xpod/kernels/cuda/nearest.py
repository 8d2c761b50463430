"""Nearest distances. A warp reads each stored point once for all its rows."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import nearest as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.distances import square_step
from xpod.kernels.cuda.launching import Tile, flat_copies, index_type, launch, rawkernel, row_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.nearest import PointSets
from xpod.kernels.scaling import Scaling


@checked_against(portable.sum_nearest)
def sum_nearest(X: Array, scaling: Scaling, sets: PointSets) -> Array:
    """Fused form of `kernels.nearest.sum_nearest`."""
    built = _build(Tile.of(scaling), index_type(sets.points))
    return launch(built, X, scaling, *map(np.int32, sets.points.shape[:2]), *_arrange(sets))


@once_per_record
def _arrange(sets: PointSets) -> tuple[Array, ...]:
    return flat_copies(*sets)


@cache
def _build(layout: Tile, index: Any) -> Any:
    variable, own_row, load_row, shrink_row = row_steps(layout)
    real, width, is_shared = layout.dtype.type, layout.width, layout.is_shared
    squared_distance, largest = square_step(layout), np.finfo(real).max

    @rawkernel
    def sum_nearest_points(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_sets: Any,
        n_points: Any,
        weights: Array,
        points: Array,
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108
            tile = jit.shared_memory(real, None)
        else:
            tile = spill
        base, total = load_row(X, n_rows, units, tile)
        shrink = shrink_row(tile, base)
        for member in range(n_sets):
            best = variable(largest)
            for point in range(n_points):
                start = (index(member) * n_points + point) * width
                square = squared_distance(tile, base, points, start)
                best = square if square < best else best
            total += weights[member] * cupy.sqrt(best)
        if own_row() < n_rows:
            scores[own_row()] = total * shrink

    return sum_nearest_points
