"""Covering balls. All threads read the same ball at once, so it comes as one load."""

from functools import cache
from typing import Any

from cupyx import jit

from xpod._typing import Array
from xpod.kernels import balls as portable
from xpod.kernels.balls import Balls
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import index_type, rawkernel, unrolled, variable
from xpod.kernels.cuda.tiles import Tile, launch, tile_steps
from xpod.kernels.scaling import Scaling


@checked_against(portable.sum_covering)
def sum_covering(X: Array, scaling: Scaling, balls: Balls) -> Array:
    """Fused form of `kernels.balls.sum_covering`."""
    layout, index = Tile.of(balls.centres.dtype, X.shape[1]), index_type(*balls)
    sizes, fields = map(index, balls.squares.shape), (field.ravel() for field in balls)
    return launch(_build(layout), layout, X, scaling, *sizes, *fields)


@cache
def _build(layout: Tile) -> Any:
    steps, real, width, rows = tile_steps(layout), layout.dtype.type, layout.width, layout.rows
    unroll, is_shared = unrolled(width), layout.is_shared

    @rawkernel
    def sum_covering_balls(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_sets: Any,
        set_size: Any,
        squares: Array,
        values: Array,
        centres: Array,
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108 (cupyx.jit folds only the statement)
            tile = jit.shared_memory(real, width * rows)
        else:
            tile = spill
        totals, slot = jit.shared_memory(real, rows), steps.slot_of(0)
        own = steps.load_rows(X, n_rows, units, tile, totals) + slot
        for member in range(n_sets):
            first = set_size
            for ball in range(set_size):
                at, square = member * set_size + ball, variable(real(0))
                for column in jit.range(width, unroll=unroll):
                    gap = tile[own + column * rows] - centres[at * width + column]
                    square += gap * gap
                first = min(first, ball) if square <= squares[at] else first
            totals[slot] += values[member * (set_size + 1) + first]
        steps.store_rows(totals, n_rows, scores)

    return sum_covering_balls
