"""Look cells up, with rows in vector lanes."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cells import Grids
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, run, tile_rows
from xpod.kernels.cpu.vectors import (
    floor,
    full,
    gather,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    registers,
    store,
    truncate,
    where,
    within,
)
from xpod.kernels.fusion import once_per_record
from xpod.kernels.scaling import Scaling

_REGISTERS = 8  # of rows, for each reading of an axis
_MOST_ROWS = 384  # in a tile; each grid's table is brought into the cache once for them


def look_up(X: HostArray, scaling: Scaling, grids: Grids) -> HostArray:
    """Fused form of `kernels.cells.look_up`."""
    return run(X, scaling, *_arrange(grids))


@once_per_record
def _arrange(grids: Grids) -> tuple[Any, ...]:
    """Return the kernel and its arguments."""
    dtype, cells = grids.values.dtype, grids.radices[:, 0].prod(axis=1)
    lines = np.stack([grids.slopes, grids.intercepts, grids.radices.astype(dtype)], axis=-1)
    axes = padded(np.stack([grids.columns, grids.radices], axis=-1)), padded(lines)
    starts, table = grids.table_starts, grids.table
    if starts is None or table is None or cells.max() > 2 ** np.finfo(dtype).nmant:
        return _search_keys, *axes, padded(grids.keys), padded(grids.values)
    return _read_table, *axes, padded(cells), padded(starts), readable(table, dtype)


@inlined
def _keys_after_one(
    tile: HostArray, size: int, row: int, axes: HostArray, lines: HostArray, grid: int
) -> Any:
    """Return keys with a 1 before their first digit. A row outside the grid loses that 1.

    They are summed as floats, which takes fewer instructions.
    """
    key = full(registers(tile, _REGISTERS), 1)
    for axis in range(axes.shape[2]):
        if axes[grid, 0, axis, 1] == 1:  # this axis and the later ones are not in use
            break
        z, radix = load(tile, axes[grid, 0, axis, 0] * size + row, key), lines[grid, 0, axis, 2]
        position = multiply_add(z, lines[grid, 0, axis, 0], lines[grid, 0, axis, 1])
        key = where(within(position, radix), multiply_add(key, radix, floor(position)), 0)
    return truncate(key)


@kernel
def _read_table(
    X: HostArray,
    units: HostArray,
    axes: HostArray,
    lines: HostArray,
    cells: HostArray,
    starts: HostArray,
    table: HostArray,
    scores: HostArray,
) -> None:
    one, step = registers(X, 1), lanes(registers(X, _REGISTERS))
    size = tile_rows(X, X.shape[1], step, _MOST_ROWS)
    tile, totals, places = scratch(size * X.shape[1], X), scratch(size, X), scratch(size, axes)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        # Values are read a grid late, so that waiting for them overlaps with the arithmetic.
        for grid in range(len(axes) + 1):
            for row in range(0, count, step):
                for at in range(row, min(row + step, count) if grid else 0, lanes(one)):
                    value = gather(table, 0, load(places, at, one))
                    store(totals, at, load(totals, at, one) + value)
                if grid < len(axes):
                    key = _keys_after_one(tile, size, row, axes, lines, grid) - cells[grid]
                    store(places, row, where(key < 0, 0, key + starts[grid]))
        copy_out(totals, scores, first, count)


@inlined
def _key(
    tile: HostArray, size: int, row: int, axes: HostArray, lines: HostArray, grid: int, word: int
) -> Any:
    like = registers(tile, _REGISTERS)
    key = full(lane_numbers(like), 0)
    for axis in range(axes.shape[2]):
        radix = axes[grid, word, axis, 1]
        if radix == 1:  # this axis and the later ones are not in use
            break
        z = load(tile, axes[grid, word, axis, 0] * size + row, like)
        position = multiply_add(z, lines[grid, word, axis, 0], lines[grid, word, axis, 1])
        # Once negative, a key stays so.
        key = where(
            within(position, lines[grid, word, axis, 2]), key * radix + truncate(position), -1
        )
    return key


@inlined
def _search(keys: HostArray, values: HostArray, grid: int, wanted: HostArray, like: Any) -> Any:
    _, words, entries = keys.shape
    entry, span = full(lane_numbers(like), 0), entries
    while span > 1:  # the last entry that is not after the wanted key
        half = span // 2
        trial, not_after = entry + half, like == 0
        for word in range(words - 1, -1, -1):
            stored = gather(keys, (grid * words + word) * entries, trial)
            key = load(wanted, word * lanes(like), like)
            not_after = (stored < key) | ((stored == key) & not_after)
        entry, span = where(not_after, trial, entry), span - half
    value = gather(values, grid * entries, entry)
    for word in range(words):
        stored = gather(keys, (grid * words + word) * entries, entry)
        value = where(stored == load(wanted, word * lanes(like), like), value, 0)
    return value


@kernel
def _search_keys(
    X: HostArray,
    units: HostArray,
    axes: HostArray,
    lines: HostArray,
    keys: HostArray,
    values: HostArray,
    scores: HostArray,
) -> None:
    like = registers(X, _REGISTERS)
    step, words = lanes(like), axes.shape[1]
    size = tile_rows(X, X.shape[1], step, _MOST_ROWS)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    wanted = scratch(words * step, axes)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for grid in range(len(axes)):
            for row in range(0, count, step):
                for word in range(words):
                    store(wanted, word * step, _key(tile, size, row, axes, lines, grid, word))
                value = _search(keys, values, grid, wanted, like)
                store(totals, row, load(totals, row, like) + value)
        copy_out(totals, scores, first, count)
