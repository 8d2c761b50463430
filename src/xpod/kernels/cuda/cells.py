"""Cell look-up, in the table where there is one and else by binary search."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import cells as portable
from xpod.kernels.cells import Grids
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.language import bisect, index_type, rawkernel
from xpod.kernels.cuda.tiles import Tile, launch, tile_steps
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling


@checked_against(portable.look_up)
def look_up(X: Array, scaling: Scaling, grids: Grids) -> Array:
    """Fused form of `kernels.cells.look_up`."""
    arrays, (count, words, axes) = _arrange(grids), grids.columns.shape
    has_table = grids.table is not None
    layout = Tile.of(grids.values.dtype, X.shape[1], shares_loads=has_table)
    built = _build(layout, words, axes, has_table, index_type(*arrays))
    sizes = np.int32(count), np.int32(grids.keys.shape[2])
    return launch(built, layout, X, scaling, *sizes, *arrays)


@once_per_record
def _arrange(grids: Grids) -> tuple[Array, ...]:
    stored: tuple[Array, Array] = (
        (grids.keys, grids.values) if grids.table is None else (grids.table_starts, grids.table)
    )
    return tuple(array.flatten() for array in (*grids[:4], *stored))


@cache
def _build(layout: Tile, words: int, axes: int, has_table: bool, index: Any) -> Any:
    steps = tile_steps(layout)
    slot_of, each = steps.slot_of, steps.each
    real, (width, _, rows, is_shared) = layout.dtype.type, layout[1:]

    @rawkernel
    def look_up_cells(
        X: Array,
        n_rows: Any,
        units: Array,
        spill: Array,
        n_grids: Any,
        entries: Any,
        columns: Array,
        slopes: Array,
        intercepts: Array,
        radices: Array,
        stored: Array,  # the keys, or the table's starts
        values: Array,  # or the table
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108 (cupyx.jit folds only the statement)
            tile = jit.shared_memory(real, width * rows)
        else:
            tile = spill
        totals = jit.shared_memory(real, rows)
        keys = jit.shared_memory(np.int32, rows)  # -1 once a row has fallen outside
        base = steps.load_rows(X, n_rows, units, tile, totals)
        for grid in range(n_grids):
            low, high = index(entries) * 0, index(entries)  # the entries that match so far
            for word in range(words):
                for own in jit.range(each, unroll=True):
                    keys[slot_of(own)] = 0
                first = (index(grid) * words + word) * axes
                for axis in jit.range(axes, unroll=True):
                    radix = radices[first + axis]
                    if radix == 1:  # this axis and the later ones are not in use
                        break
                    column = base + columns[first + axis] * rows
                    slope, intercept = slopes[first + axis], intercepts[first + axis]
                    for own in jit.range(each, unroll=True):
                        slot = slot_of(own)
                        key, position = keys[slot], tile[column + slot] * slope + intercept
                        is_inside = key >= 0 and position >= 0 and position < real(radix)
                        keys[slot] = key * radix + np.int32(position) if is_inside else -1
                if has_table:
                    for own in jit.range(each, unroll=True):
                        if keys[slot_of(own)] >= 0:
                            totals[slot_of(own)] += values[stored[grid] + keys[slot_of(own)]]
                else:
                    start, key = (index(grid) * words + word) * entries, keys[slot_of(0)]
                    low = bisect(stored, start + low, start + high, key, False) - start
                    high = bisect(stored, start + low, start + high, key, True) - start
            if not has_table:  # noqa: SIM102 (decided at compile time)
                if low < high:
                    totals[slot_of(0)] += values[index(grid) * entries + low]
        steps.store_rows(totals, n_rows, scores)

    return look_up_cells
