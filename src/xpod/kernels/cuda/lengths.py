"""Projected lengths: narrow rows meet staged axes, and wide ones go through a matrix product."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import lengths as portable
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import rawkernel, variable
from xpod.kernels.cuda.tiles import Tile, for_staging, launch, tile_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.lengths import Axes
from xpod.kernels.scaling import Scaling

_MOST_COLUMNS = 64  # beyond them, a product does far more arithmetic than it reads


def projected_length(X: Array, scaling: Scaling, axes: Axes) -> Array:
    """Fused form of `kernels.lengths.projected_length`."""
    is_narrow = X.shape[1] <= _MOST_COLUMNS
    return (_project if is_narrow else portable.projected_length.__wrapped__)(X, scaling, axes)  # type: ignore[attr-defined]


@checked_against(portable.projected_length)
def _project(X: Array, scaling: Scaling, axes: Axes) -> Array:
    count, width = axes.directions.shape
    layout = Tile.of(axes.directions.dtype, width, shares_loads=True)
    return launch(_build(layout), layout, X, scaling, np.int32(count), _arrange(axes, layout))


@once_per_record
def _arrange(axes: Axes, layout: Tile) -> Array:
    return for_staging(axes.directions, layout.staging(layout.width)[1])


@cache
def _build(layout: Tile) -> Any:
    steps, real, width, rows = tile_steps(layout), layout.dtype.type, layout.width, layout.rows
    (chunk, stride), largest = layout.staging(width), np.finfo(real).max

    @rawkernel
    def project_rows(
        X: Array, n_rows: Any, units: Array, spill: Array, n_axes: Any, axes: Array, scores: Array
    ) -> None:
        tile = jit.shared_memory(real, width * rows)
        staged = jit.shared_memory(real, chunk * stride, alignment=16)
        totals, shrinks = jit.shared_memory(real, rows), jit.shared_memory(real, rows)
        steps.load_rows(X, n_rows, units, tile, totals)
        steps.shrink_rows(tile, shrinks)
        for first in range(0, n_axes, chunk):
            count = min(chunk, n_axes - first)
            steps.stage(axes, first * stride, count * stride, staged)
            for axis in range(count):
                for own in jit.range(steps.each, unroll=True):
                    slot, projection = steps.slot_of(own), variable(real(0))
                    for column in jit.range(width, unroll=True):
                        projection += tile[column * rows + slot] * staged[axis * stride + column]
                    totals[slot] += projection * projection
        for own in range(steps.each):
            slot = steps.slot_of(own)
            totals[slot] = cupy.sqrt(min(totals[slot], largest)) * shrinks[slot]
        steps.store_rows(totals, n_rows, scores)

    return project_rows
