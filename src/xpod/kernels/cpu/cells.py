"""Look cells up, with rows in vector lanes."""

from typing import Any

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cells import Grids
from xpod.kernels.cpu.compiling import inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, run, tile_rows
from xpod.kernels.cpu.vectors import (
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
    return run(X, scaling, _look_up, *_arrange(grids))


@once_per_record
def _arrange(grids: Grids) -> tuple[HostArray, ...]:
    dtype = grids.values.dtype
    axes = np.stack([grids.columns, grids.radices], axis=-1)
    lines = np.stack([grids.slopes, grids.intercepts, grids.radices.astype(dtype)], axis=-1)
    starts = np.empty(0, np.int32) if grids.table_starts is None else grids.table_starts
    table = np.empty(0, dtype) if grids.table is None else grids.table
    # The search's arrays are large, and go unread where there is a table.
    entries = 0 if table.size else None
    searched = padded(grids.keys[..., :entries]), padded(grids.values[:, :entries])
    return padded(axes), padded(lines), padded(starts), readable(table, dtype), *searched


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
def _look_up(
    X: HostArray,
    units: HostArray,
    axes: HostArray,
    lines: HostArray,
    starts: HostArray,
    table: HostArray,
    keys: HostArray,
    values: HostArray,
    scores: HostArray,
) -> None:
    like = registers(X, _REGISTERS)
    one, step, words = registers(X, 1), lanes(like), axes.shape[1]
    size = tile_rows(X, X.shape[1], step, _MOST_ROWS)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    wanted = scratch(max(size, words * step), axes)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        for grid in range(axes.shape[0]):
            if table.size:
                for row in range(0, count, step):
                    key = _key(tile, size, row, axes, lines, grid, 0)
                    store(wanted, row, where(key < 0, 0, key + starts[grid]))
                for row in range(0, count, lanes(one)):
                    value = gather(table, 0, load(wanted, row, one))
                    store(totals, row, load(totals, row, one) + value)
                continue
            for row in range(0, count, step):
                for word in range(words):
                    store(wanted, word * step, _key(tile, size, row, axes, lines, grid, word))
                value = _search(keys, values, grid, wanted, like)
                store(totals, row, load(totals, row, like) + value)
        copy_out(totals, scores, first, count)
