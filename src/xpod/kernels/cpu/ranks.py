"""Search sorted columns through a B-tree whose nodes are as long as a cache line.

A level holds the last value of each line of the level below, and the lowest is the column
itself. Many rows go down a level together, so that they wait for memory together.
"""

import numpy as np

from xpod._typing import HostArray
from xpod.kernels.cpu.compiling import CACHE_LINE, inlined, kernel, padded, readable, scratch
from xpod.kernels.cpu.tiles import copy_out, load_columns, run, tile_rows
from xpod.kernels.cpu.vectors import REGISTER_BYTES, count_true, lanes, load, prefetch, registers
from xpod.kernels.fusion import once_per_record
from xpod.kernels.ranks import SortedColumns
from xpod.kernels.scaling import Scaling

_MOST_ROWS = 256
_LINE_REGISTERS = CACHE_LINE // REGISTER_BYTES


def count_tails(
    X: HostArray, scaling: Scaling, columns: SortedColumns
) -> tuple[HostArray, HostArray]:
    """Fused form of `kernels.ranks.count_tails`."""
    values, entries = columns.values, columns.values.shape[1]
    if (missing := CACHE_LINE // values.itemsize - entries) > 0:
        values = np.concat([values, np.full((len(values), missing), np.nan, values.dtype)], axis=1)
    at_most, at_least = np.empty((2, *X.shape[::-1]), values.dtype)
    tree = readable(values, values.dtype), *_upper_levels(columns)
    run(X, scaling, _count_tails, *tree, entries, at_most, at_least)
    return at_most, at_least


@once_per_record
def _upper_levels(columns: SortedColumns) -> tuple[HostArray, HostArray]:
    """Return the levels side by side from the top, each filled up with NaN, and their starts."""
    level, line = columns.values, CACHE_LINE // columns.values.itemsize
    levels: list[HostArray] = []
    while level.shape[1] >= line:
        level = level[:, line - 1 :: line]
        levels.insert(0, level)
    starts = np.cumsum([0, *((level.shape[1] // line + 1) * line for level in levels)])
    joined = np.full((len(level), starts[-1]), np.nan, level.dtype)
    for start, level in zip(starts, levels, strict=False):
        joined[:, start : start + level.shape[1]] = level
    return padded(joined), padded(starts[:-1])


@inlined
def _find_lines(
    z: HostArray,
    or_equal: bool,
    values: HostArray,
    upper: HostArray,
    starts: HostArray,
    at: HostArray,
) -> None:
    """Leave in `at` the start of the line of `values` where those below each `z` end."""
    line = registers(z, _LINE_REGISTERS)
    for row in range(len(z)):
        at[row] = 0
    for level in range(len(starts)):
        below, start = (upper, starts[level + 1]) if level + 1 < len(starts) else (values, 0)
        for row in range(len(z)):
            marks = load(upper, starts[level] + at[row], line)
            passed = count_true(marks <= z[row] if or_equal else marks < z[row])
            at[row] = (at[row] + passed) * lanes(line)
            prefetch(below, start + at[row])
            prefetch(below, start + at[row] + lanes(line) - 1)  # `values` may start anywhere


@kernel
def _count_tails(
    X: HostArray,
    units: HostArray,
    values: HostArray,
    upper: HostArray,
    starts: HostArray,
    entries: int,
    at_most: HostArray,
    at_least: HostArray,
    zeros: HostArray,
) -> None:
    line = registers(X, _LINE_REGISTERS)
    last = values.shape[1] - lanes(line)  # the last line overlaps the one before
    size = tile_rows(X, X.shape[1], lanes(registers(X, 1)), _MOST_ROWS)
    tile, totals = scratch(size * X.shape[1], X), scratch(size, X)
    at, rows = scratch(size, starts), scratch(size, starts)
    for first in range(0, X.shape[0], size):
        count = min(size, X.shape[0] - first)
        load_columns(X, first, count, units, tile, size, totals)
        copy_out(totals, zeros, first, count)
        for column in range(X.shape[1]):
            stored, z = values[column], tile[column * size : column * size + count]
            _find_lines(z, False, stored, upper[column], starts, at)
            tied = 0
            for row in range(count):
                start, place = min(at[row], last), np.uintp(first + row)
                found = load(stored, start, line)
                below, up_to = (
                    start + count_true(found < z[row]),
                    start + count_true(found <= z[row]),
                )
                at_least[column, place] = entries - below + totals[row]
                at_most[column, place] = up_to + totals[row]
                # Copies of a value that ends its line may go on, so it is sought again.
                z[tied], rows[tied] = z[row], row
                tied += up_to == start + lanes(line)
            _find_lines(z[:tied], True, stored, upper[column], starts, at)
            for again in range(tied):
                start, row = min(at[again], last), rows[again]
                up_to = start + count_true(load(stored, start, line) <= z[again])
                at_most[column, first + row] = up_to + totals[row]
