"""Nearest distances: narrow rows measure every staged point, and wide ones are sifted."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.backends import backend_for
from xpod.kernels import nearest as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import rawkernel, unrolled, variable
from xpod.kernels.cuda.sifting import sift_in_parts
from xpod.kernels.cuda.tiles import Tile, for_staging, launch, tile_steps
from xpod.kernels.distances import shrunk_rows
from xpod.kernels.fusion import once_per_record
from xpod.kernels.nearest import PointSets
from xpod.kernels.scaling import Scaling
from xpod.kernels.sifting import Coarse, coarse


@checked_against(portable.sum_nearest)
def sum_nearest(X: Array, scaling: Scaling, sets: PointSets) -> Array:
    """Fused form of `kernels.nearest.sum_nearest`."""
    count, size, width = sets.points.shape
    if sets.is_wide:
        z, zeros, shrink = shrunk_rows(X, scaling)
        points, xp = sets.points.reshape(-1, width), backend_for(X).xp
        squares, _ = sift_in_parts(z, points, _coarse_points(sets), 1, count, count * size)
        return xp.sum(xp.sqrt(squares[..., 0]) * sets.weights, axis=1) * shrink + zeros
    layout = Tile.of(sets.points.dtype, width, shares_loads=True)
    sizes = np.int32(count * size), np.int32(size)
    return launch(_build(layout), layout, X, scaling, *sizes, *_arrange(sets, layout))


@once_per_record
def _coarse_points(sets: PointSets) -> Coarse:
    return coarse(sets.points.reshape(-1, sets.points.shape[2]))


@once_per_record
def _arrange(sets: PointSets, layout: Tile) -> tuple[Array, Array]:
    points = sets.points.reshape(-1, layout.width)
    return sets.weights.flatten(), for_staging(points, layout.staging(layout.width)[1])


@cache
def _build(layout: Tile) -> Any:
    steps = tile_steps(layout)
    slot_of, each = steps.slot_of, steps.each
    real, width, rows = layout.dtype.type, layout.width, layout.rows
    (chunk, stride), unroll, largest = layout.staging(width), unrolled(width), np.finfo(real).max

    @rawkernel
    def sum_nearest_points(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_points: Any,
        set_size: Any,
        weights: Array,
        points: Array,
        scores: Array,
    ) -> None:
        tile = jit.shared_memory(real, width * rows)
        staged = jit.shared_memory(real, chunk * stride, alignment=16)
        totals, shrinks = jit.shared_memory(real, rows), jit.shared_memory(real, rows)
        best = jit.shared_memory(real, rows)
        steps.load_rows(X, n_rows, units, tile, totals)
        steps.shrink_rows(tile, shrinks)
        for own in range(each):
            best[slot_of(own)] = largest
        member, left = variable(0), set_size
        for first in range(0, n_points, chunk):
            count = min(chunk, n_points - first)
            steps.stage(points, np.int64(first) * stride, count * stride, staged)
            for point in range(count):
                for own in jit.range(each, unroll=True):
                    slot, square = slot_of(own), variable(real(0))
                    for column in jit.range(width, unroll=unroll):
                        gap = tile[column * rows + slot] - staged[point * stride + column]
                        square += gap * gap
                    best[slot] = cupy.fmin(square, best[slot])
                left -= 1
                if left == 0:
                    for own in jit.range(each, unroll=True):
                        totals[slot_of(own)] += weights[member] * cupy.sqrt(best[slot_of(own)])
                        best[slot_of(own)] = largest
                    member, left = member + 1, set_size
        for own in range(each):
            totals[slot_of(own)] *= shrinks[slot_of(own)]
        steps.store_rows(totals, n_rows, scores)

    return sum_nearest_points
