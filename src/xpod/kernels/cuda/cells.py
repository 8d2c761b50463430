"""Cell look-up, in the table where there is one and else by binary search."""

from functools import cache
from typing import Any

import numpy as np
from cupyx import jit

from xpod._typing import Array
from xpod.kernels import cells as portable
from xpod.kernels.cells import Grids
from xpod.kernels.cuda.checking import checked_against
from xpod.kernels.cuda.launching import (
    Tile,
    device_rawkernel,
    flat_copies,
    index_type,
    launch,
    rawkernel,
    row_steps,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling


@checked_against(portable.look_up)
def look_up(X: Array, scaling: Scaling, grids: Grids) -> Array:
    """Fused form of `kernels.cells.look_up`."""
    arrays, (count, words, axes) = _arrange(grids), grids.columns.shape
    has_table = grids.table is not None
    built = _build(Tile.of(scaling), words, axes, has_table, index_type(*arrays))
    return launch(built, X, scaling, np.int32(count), np.int32(grids.keys.shape[2]), *arrays)


@once_per_record
def _arrange(grids: Grids) -> tuple[Array, ...]:
    stored = (
        (grids.keys, grids.values) if grids.table is None else (grids.table_starts, grids.table)
    )
    return flat_copies(*grids[:4], *stored)


@cache
def _build(layout: Tile, words: int, axes: int, has_table: bool, index: Any) -> Any:
    variable, own_row, load_row, _ = row_steps(layout)
    real, threads, is_shared = layout.dtype.type, layout.threads, layout.is_shared

    @device_rawkernel
    def first_not_below(keys: Array, low: Any, high: Any, key: Any) -> Any:
        while low < high:
            middle = low + ((high - low) >> 1)
            if keys[middle] < key:
                low = middle + 1
            else:
                high = middle
        return low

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
        keys: Array,  # or the table's starts
        values: Array,  # or the table
        scores: Array,
    ) -> None:
        if is_shared:  # noqa: SIM108
            tile = jit.shared_memory(real, None)
        else:
            tile = spill
        base, total = load_row(X, n_rows, units, tile)
        for grid in range(n_grids):
            low, high = variable(index(0)), index(entries)  # the entries that match so far
            for word in range(words):
                key, is_inside = variable(np.int32(0)), variable(True)
                first = (index(grid) * words + word) * axes
                for axis in jit.range(axes, unroll=True):
                    radix = radices[first + axis]
                    if radix == 1:  # this axis and the later ones are not in use
                        break
                    z = tile[base + columns[first + axis] * threads]
                    position = z * slopes[first + axis] + intercepts[first + axis]
                    is_inside = is_inside and position >= 0 and position < real(radix)
                    key = key * radix + np.int32(position if is_inside else real(0))
                if has_table:
                    if is_inside:
                        total += values[keys[grid] + key]
                else:
                    key = key if is_inside else np.int32(-1)
                    start = (index(grid) * words + word) * entries
                    low = first_not_below(keys, start + low, start + high, key) - start
                    high = first_not_below(keys, start + low, start + high, key + 1) - start
            if not has_table:  # noqa: SIM102 (decided at compile time)
                if low < high:
                    total += values[index(grid) * entries + low]
        if own_row() < n_rows:
            scores[own_row()] = total

    return look_up_cells
